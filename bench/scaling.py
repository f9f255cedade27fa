"""Runs public functions and workloads at two sizes, and the latter with changing sizes. scripts/bench runs this."""

import re
import statistics
import subprocess
from pathlib import Path

from compare import WORKLOADS, run
from own_runs import pinned_options, spread

FACTORS = dict.fromkeys(WORKLOADS, 10) | {"vocabulary": 100, "load": 10, "stream": 10}
# Their large steps take seconds, so they get one round, and no run with changing sizes.
SLOW = ("ssd", "gpt")
CHANGING_STEPS = 10_000
# Past the machine's memory, the system would end some process, and not always the benchmark.
NEEDED_GIB = {"ssd": 12, "gpt": 4, "vocabulary": 4}


def available_gib() -> float:
    found = re.search(r"MemAvailable:\s*(\d+)", Path("/proc/meminfo").read_text())
    return int(found[1]) / 2**20 if found else 0


def scale_functions(program: Path, threads: int, rounds: int) -> None:
    names = subprocess.run([program, "list"], capture_output=True, text=True, check=True).stdout.split()
    print(f"{'One call':24}{'size':>10}{'ms':>10}{'at 10x':>10}{'added MiB':>11}{'at 10x':>10}  time ratio")
    for name in names:
        command: list[Path | str] = [program, name, f"--threads={threads}"]
        pairs = [[run([*command, f"--times={times}"])[-1] for times in (1, 10)] for _ in range(rounds)]
        medians = (
            statistics.median(pair[side][key] for pair in pairs) for key in ("ms", "added_mib") for side in (0, 1)
        )
        figures = "".join(f"{median:10.1f}" for median in medians)
        ratios = [large["ms"] / small["ms"] for small, large in pairs]
        print(f"{name:24}{pairs[0][0]['size']:10}{figures}   {spread(ratios)}", flush=True)


def main() -> None:
    options = pinned_options(__doc__)
    scale_functions(options.bin / "sampan_costs_bench", options.threads, options.rounds)
    for name, factor in FACTORS.items():
        if available_gib() < NEEDED_GIB.get(name, 0):
            print(f"{name}: skipped, since {factor} times its size needs {NEEDED_GIB[name]} GiB of free memory")
            continue
        command = [options.bin / "sampan_bench", name, f"--threads={options.threads}", f"--seconds={options.seconds}"]
        count = 1 if name in SLOW else options.rounds
        rounds = [[run([*command, f"--times={times}"])[-1] for times in (1, factor)] for _ in range(count)]
        print(f"{name}, at 1 and {factor} times the size:")
        for key in ("ms_per_step", "peak_mib"):
            small, large = (statistics.median(pair[side][key] for pair in rounds) for side in (0, 1))
            ratios = [pair[1][key] / pair[0][key] for pair in rounds]
            print(f"  {key:12}{small:10.3f}{large:10.3f}  {spread(ratios)}", flush=True)
        if name in WORKLOADS and name not in SLOW:
            peaks = run([*command, f"--changing={CHANGING_STEPS}"])[-1]["peaks_mib"]
            print(f"  peak_mib over {CHANGING_STEPS} changing batches:", *(f"{peak:.1f}" for peak in peaks))


if __name__ == "__main__":
    main()
