"""Builds sampan_bench with plain and with native optimisation, and times both in turn. scripts/bench runs this."""

import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compare import WORKLOADS, run
from own_runs import pinned_options, spread

ROOT = Path(__file__).resolve().parents[1]
COMPILERS = ("g++", "clang++-16")
LEVELS = (("-O2",), ("-O3", "-march=native"))


def build(folder: Path, compiler: str, level: tuple[str, ...]) -> Path:
    program = folder / f"{compiler}{level[0]}"
    source = ROOT / "bench/main.cpp"
    subprocess.run([compiler, "-std=c++20", *level, "-I", ROOT / "include", source, "-lz", "-o", program], check=True)
    return program


def main() -> None:
    options = pinned_options(__doc__)
    flags = [f"--threads={options.threads}", f"--seconds={options.seconds}"]
    with tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor(options.threads) as pool:
            builds = [[pool.submit(build, Path(folder), compiler, level) for level in LEVELS] for compiler in COMPILERS]
        print("A step at -O2 over one at -O3 -march=native.")
        print(f"{'':12}", *(f"{compiler:22}" for compiler in COMPILERS))
        for name in WORKLOADS:
            ratios: list[list[float]] = [[] for _ in COMPILERS]
            for _ in range(options.rounds):
                for own, pair in zip(ratios, builds, strict=True):
                    plain, native = (run([each.result(), name, *flags])[-1]["ms_per_step"] for each in pair)
                    own.append(plain / native)
            print(f"{name:12}", *(f"{spread(each):22}" for each in ratios), flush=True)


if __name__ == "__main__":
    main()
