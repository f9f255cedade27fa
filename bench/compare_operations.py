"""Times every public operation beside PyTorch's, on one thread. scripts/bench builds the program and runs this.

It stops if a function of include/sampan/ops has no case and is not in UNTIMED. The two sides take turns at the forward
pass, and a time is the quickest call. PyTorch's includes Python's call, of about a microsecond. In float, the sums of
the results' magnitudes must agree.
"""

import argparse
import math
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from compare import pin_to_cores
from peers.pytorch_operations import IMAGE_CASES, MATRIX_CASES, ImageOperands, MatrixOperands

OPERATIONS = Path(__file__).resolve().parents[1] / "include/sampan/ops"
# These make a view, pass on a caller's own work, or have no counterpart in PyTorch.
UNTIMED = {
    *("reshape", "permute", "transpose", "unsqueeze", "squeeze", "broadcast_to", "slice", "select", "split"),
    *("to_device", "elementwise", "grad"),
    *("to_ragged", "to_padded", "item_mask", "sequence_conv"),
}
TYPES = {"float": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}
MATRICES = [(32, 64), (1024, 1024), (333, 1001), (100_000, 3)]
IMAGES = [(1, 16, 16, 16), (8, 56, 56, 64), (4, 61, 67, 3)]
# Their results are random, or depend on which of several values reaches a position.
UNCOMPARED = {"dropout", "rand", "randn", "scatter"}
TURNS = 3
TURN_SECONDS = 0.003
MOST_MEAN, MOST_RATIO = 0.6, 1.5


@dataclass(frozen=True)
class Result:
    case: str
    dtype: str
    shape: Sequence[int]
    ours: float  # microseconds
    theirs: float

    def ratio(self) -> float:
        return self.ours / self.theirs

    def __str__(self) -> str:
        shape = "x".join(map(str, self.shape))
        return f"{self.case:28}{self.dtype:10}{shape:14}{self.ours:10.1f}{self.theirs:10.1f}{self.ratio():8.2f}"


def public_operations() -> set[str]:
    names: set[str] = set()
    for header in OPERATIONS.glob("*.hpp"):
        hidden = r"^namespace (\S*detail\S*) \{.*?^\}  // namespace \1$"
        text = re.sub(hidden, "", header.read_text(), flags=re.MULTILINE | re.DOTALL)
        names.update(re.findall(r"^(?:auto|Tensor<.*>) (operator[^\w(]+|\w+)\(", text, flags=re.MULTILINE))
    return names


def ask(program: subprocess.Popen[str], case: str, dtype: str, shape: Sequence[int], calls: int) -> float:
    assert program.stdin and program.stdout
    print(case, dtype, calls, *shape, file=program.stdin, flush=True)
    return float(program.stdout.readline() or sys.exit(f"error: {case} failed on {dtype} {shape}"))


def quickest(call: Callable[[], object], calls: int) -> float:
    times = []
    for _ in range(calls):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times) * 1e6


def measure(ours: Callable[[int], float], theirs: Callable[[], torch.Tensor]) -> tuple[float, float]:
    """The quickest call of each side. A side that is far behind gets one turn."""
    sides: list[Callable[[int], float]] = [ours, partial(quickest, theirs)]
    best = [side(2) for side in sides]  # the first call may pay for fresh memory
    for _ in range(TURNS):
        for position, side in enumerate(sides):
            if best[position] < max(5 * min(best), 1e4):
                calls = min(math.ceil(TURN_SECONDS * 1e6 / best[position]) + 1, 200)
                best[position] = min(best[position], side(calls))
    return best[0], best[1]


def twins(dtype: torch.dtype) -> Iterator[tuple[str, Sequence[int], Callable[[], torch.Tensor]]]:
    for matrix in MATRICES:
        matrices = MatrixOperands(matrix, dtype)
        yield from ((case, matrix, partial(twin, matrices)) for case, twin in MATRIX_CASES.items())
    for image in IMAGES:
        images = ImageOperands(image, dtype)
        yield from ((case, image, partial(twin, images)) for case, twin in IMAGE_CASES.items())


def sweep(program: subprocess.Popen[str], dtype: str, pattern: str) -> Iterator[Result]:
    for case, shape, twin in twins(TYPES[dtype]):
        if not re.search(pattern, case):
            continue
        ours = partial(ask, program, case, dtype, shape)
        # PyTorch sums some 16-bit values in 16 bits, so the results are compared in float.
        if dtype == "float" and case not in UNCOMPARED:
            expected, actual = twin().double().abs().sum().item(), ours(0)
            if not math.isclose(actual, expected, rel_tol=1e-4):
                sys.exit(f"error: {case} of {shape}: the magnitudes add up to {expected}, but to {actual} in Sampan")
        yield Result(case, dtype, shape, *measure(ours, twin))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--cases", default="", help="a regular expression that their names contain")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=list(TYPES))
    parser.add_argument("--above", type=float, default=1.0, help="lists the cases whose ratio is higher")
    options = parser.parse_args()
    timed = {case.split(":")[0] for case in [*MATRIX_CASES, *IMAGE_CASES]}
    if missing := public_operations() - timed - UNTIMED:
        sys.exit(f"error: the sweep has no case for {', '.join(sorted(missing))}")
    pin_to_cores(1)
    torch.set_num_threads(1)

    print(f"{'':52}{'Sampan, us':>10}{'PyTorch':>10}{'ratio':>8}")
    command = [options.bin / "sampan_operations_bench"]
    ratios: dict[str, list[float]] = {dtype: [] for dtype in options.types}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        for dtype in options.types:
            for result in sweep(program, dtype, options.cases):
                ratios[dtype].append(result.ratio())
                if result.ratio() > options.above:
                    print(result, flush=True)
    print(
        f"\nSampan's time over PyTorch {torch.__version__}'s; at most {MOST_MEAN} in the mean, and {MOST_RATIO} each."
    )
    print(f"{'':10}{'cases':>6}{'geometric mean':>16}{'highest':>9}{f'over {MOST_RATIO}':>10}")
    for dtype, values in ratios.items():
        slow = sum(ratio > MOST_RATIO for ratio in values)
        print(f"{dtype:10}{len(values):6}{statistics.geometric_mean(values):16.2f}{max(values):9.2f}{slow:10}")


if __name__ == "__main__":
    main()
