"""Times the examples as users run them, from their files to a saved model. scripts/bench runs this."""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from own_runs import pinned_options

# Fashion-MNIST is read from its packed files. The others first write the data that they then read.
COMMANDS = [
    ["fashion_mnist_cpu"],
    ["fashion_mnist_cpu", "--dtype=bfloat16"],
    ["simnet_cpu"],
    ["gpt_cpu"],
    ["mobilenet_ssd_cpu"],
]


def processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    options = pinned_options(__doc__)
    print(f"{'':40}{'seconds':>8}{'of the processor':>18}")
    for program, *flags in COMMANDS:
        command = [options.bin.resolve() / program, f"--threads={options.threads}", *flags]
        with tempfile.TemporaryDirectory() as folder:
            start, used = time.monotonic(), processor_seconds()
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
            seconds, used = time.monotonic() - start, processor_seconds() - used
            if result.returncode != 0 or not any(Path(folder).rglob("*.safetensors")):
                sys.exit(f"{result.stderr}error: {program} saved no model")
        print(f"{' '.join([program, *flags]):40}{seconds:8.1f}{used:18.1f}", flush=True)


if __name__ == "__main__":
    main()
