"""Times read_csv beside pandas.read_csv, on one thread, by the least processor time. scripts/bench runs this."""

import argparse
import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

CELLS = 2_000_000
GOAL = 2
SHAPES = {"narrow": 4, "wide": 1000}
FORMATS = {"integers": "%d", "6 digits": "%.6g", "17 digits": "%.17g"}


def write_table(path: Path, columns: int, style: str, cells: int) -> None:
    """Repeats a block of rows, since writing takes far longer than reading."""
    random = np.random.default_rng(0)
    shape = (CELLS // 10 // columns, columns)
    block = random.integers(0, 10_000, shape) if style == "%d" else random.normal(0, 100, shape)
    rows = "".join(",".join(style % value for value in row) + "\n" for row in block.tolist())
    with path.open("w") as file:
        file.write(",".join(f"x{column}" for column in range(columns)) + "\n")
        file.writelines([rows] * (cells // block.size))


def sampan(program: Path, path: Path) -> tuple[float, float]:
    seconds, total = subprocess.run([program, path], check=True, stdout=subprocess.PIPE, text=True).stdout.split()
    return float(seconds), float(total)


def pandas(path: Path) -> tuple[float, float]:
    start = time.process_time()
    table = pd.read_csv(path)
    return time.process_time() - start, float(table.to_numpy().sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    program = options.bin.resolve() / "sampan_csv_bench"
    print(f"csv: {CELLS:,} cells, beside pandas {pd.__version__}; the goal is {GOAL} times as fast")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for shape, columns in SHAPES.items():
            for kind, style in FORMATS.items():
                write_table(path, columns, style, CELLS)
                rounds = [(*sampan(program, path), *pandas(path)) for _ in range(options.rounds)]
                ours, our_sum, theirs, their_sum = map(min, zip(*rounds, strict=True))
                if not math.isclose(our_sum, their_sum, rel_tol=1e-9):
                    sys.exit(f"error: csv, {shape}, {kind}: the sum is {their_sum} in pandas, but {our_sum} in Sampan")
                write_table(path, columns, style, 10 * CELLS)
                growth = min(sampan(program, path)[0] for _ in range(2)) / ours
                verdict = "met" if theirs / ours >= GOAL else "MISSED"
                print(
                    f"  {shape:7}{kind:10} Sampan {1000 * ours:5.0f} ms, pandas {1000 * theirs:5.0f} ms: "
                    f"{theirs / ours:.2f}, {verdict}; ten times the rows take {growth:.1f} times as long"
                )


if __name__ == "__main__":
    main()
