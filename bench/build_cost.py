"""Times the compiler on the programs in programs/ and on their LibTorch twins. scripts/bench runs this."""

import argparse
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
TORCH = Path(sysconfig.get_path("platlib")) / "torch"
LIBTORCH = [
    *("-isystem", TORCH / "include", "-isystem", TORCH / "include/torch/csrc/api/include"),
    *("-L", TORCH / "lib", f"-Wl,-rpath,{TORCH / 'lib'}", "-ltorch_cpu", "-lc10"),
]


def build(source: str, flags: list[object], program: Path) -> tuple[float, int]:
    """The processor's seconds and the stripped program's bytes. The program must run, and its loss must fall."""
    command = [os.environ.get("CXX", "g++"), "-std=c++20", "-O2", "-s", ROOT / "bench/programs" / source, *flags]
    before = sum(os.times()[2:4])
    subprocess.run([*map(str, command), "-o", program], check=True)
    seconds = sum(os.times()[2:4]) - before
    losses = [float(word) for word in subprocess.run([program], capture_output=True, check=True).stdout.split()]
    if not losses[-1] < losses[0]:
        sys.exit(f"error: {source} learns nothing: its losses are {losses}")
    return seconds, program.stat().st_size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiled", type=Path, required=True, help="the library of sampan::compiled")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    headers: list[object] = ["-I", ROOT / "include"]
    print(f"{'':28}{'seconds':>8}{'MB':>7}  share of LibTorch's time")
    for name in ("mlp", "resnet"):
        ways: dict[str, tuple[str, list[object]]] = {
            "LibTorch": (f"{name}_libtorch.cpp", list(LIBTORCH)),
            "headers": (f"{name}.cpp", headers),
            "sampan::compiled": (f"{name}.cpp", [*headers, "-DSAMPAN_COMPILED", options.compiled]),
        }
        with tempfile.TemporaryDirectory() as folder:
            program = Path(folder) / "program"
            rounds = [{way: build(*how, program) for way, how in ways.items()} for _ in range(options.rounds)]
        for way in ways:
            seconds = statistics.median(each[way][0] for each in rounds)
            shares = [each[way][0] / each["LibTorch"][0] for each in rounds]
            share = f"{statistics.median(shares):.2f} ({min(shares):.2f}-{max(shares):.2f})"
            print(f"{name:8}{way:20}{seconds:8.1f}{rounds[0][way][1] / 1e6:7.2f}  {share}", flush=True)


if __name__ == "__main__":
    main()
