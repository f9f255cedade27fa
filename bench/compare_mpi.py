"""Times two one-thread MPI ranks on the cnn workload against PyTorch's DistributedDataParallel on Gloo at its best.

Each rank has one thread and 64 images. The two sides alternate, and their losses must agree.
"""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from compare import MOST_FOREIGN_LOAD, WORKLOADS, Report, foreign_seconds, loss_difference, pin_to_cores, run, say

RANKS = 2
BATCH = 64
MPIRUN = [
    "mpirun",
    "--allow-run-as-root",
    "--oversubscribe",
    "--bind-to",
    "none",
    "--mca",
    "pml",
    "ob1",
    "--mca",
    "btl",
    "self,vader",
    "--mca",
    "oob_tcp_if_include",
    "lo",
]


@dataclass(frozen=True)
class Setting:
    optimizer: str
    channels_last: bool
    bucket_mib: int
    compiled: bool = False

    def __str__(self) -> str:
        extras = ["channels-last"] * self.channels_last + ["compiled"] * self.compiled
        return ", ".join([f"{self.optimizer} optimizer", f"{self.bucket_mib} MiB buckets", *extras])


class Comparison:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        self.folder, self.options = folder, options
        self.losses = self.sampan(RANKS, 1, f"--save={folder}")["losses"]

    def sampan(self, ranks: int, steps: int, *flags: str) -> Report:
        return run([*MPIRUN, "-n", ranks, self.options.bin / "sampan_mpi_bench", f"--steps={steps}", *flags])[-1]

    def pytorch(self, ranks: int, steps: int, settings: Sequence[Setting]) -> list[Report]:
        script = Path(__file__).parent / "peers" / "pytorch_ddp.py"
        with tempfile.TemporaryDirectory() as meeting:
            flags = [f"--load={self.folder}", f"--store={meeting}/store", f"--steps={steps}"]
            words = [json.dumps(asdict(setting)) for setting in settings]
            return run([*MPIRUN, "-n", ranks, sys.executable, script, *flags, *words], preload=True)

    def survey(self, settings: list[Setting]) -> dict[Setting, float]:
        """Checks rank 0's losses in each setting, and gives the better of two times."""
        reports = self.pytorch(RANKS, max(self.options.steps // 5, 1), settings * 2)
        times = {}
        for position, setting in enumerate(settings):
            theirs = reports[position]["losses"]
            difference = loss_difference(f"PyTorch, {setting}", self.losses, theirs, WORKLOADS["cnn"].tolerances)
            times[setting] = min(report["ms_per_step"] for report in reports[position :: len(settings)])
            say(f"  PyTorch  {setting!s:62}{times[setting]:9.3f} ms; losses agree within {difference:.0e}")
        return times

    def best_for_pytorch(self) -> Setting:
        choices = itertools.product(["fused", "foreach"], [False, True], [1, 25])
        times = self.survey([Setting(*choice) for choice in choices])
        if self.options.compile:
            times |= self.survey([replace(min(times, key=times.__getitem__), compiled=True)])
        return min(times, key=times.__getitem__)


def spread(ratios: Sequence[float]) -> str:
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=100, help="how many each side is timed for in a round")
    parser.add_argument("--compile", action="store_true", help="also tries torch.compile")
    options = parser.parse_args()
    cores = pin_to_cores(RANKS)
    start, foreign = time.monotonic(), foreign_seconds(cores)

    times: dict[tuple[str, int], list[float]] = {
        key: [] for key in itertools.product(["Sampan", "PyTorch"], [1, RANKS])
    }
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(Path(folder), options)
        best = comparison.best_for_pytorch()
        for number in range(1, options.rounds + 1):
            for ranks in (1, RANKS):
                times["Sampan", ranks].append(comparison.sampan(ranks, options.steps)["ms_per_step"])
                times["PyTorch", ranks].append(comparison.pytorch(ranks, options.steps, [best])[0]["ms_per_step"])
            say(f"  round {number}: {', '.join(f'{series[-1]:.3f}' for series in times.values())} ms")

    print(f"cnn, a batch of {BATCH} and one thread on each rank; PyTorch with {best}:")
    for side in ("Sampan", "PyTorch"):
        one, several = times[side, 1], times[side, RANKS]
        gain = spread([RANKS * a / b for a, b in zip(one, several, strict=True)])
        print(
            f"  {side:8}{statistics.median(one):8.2f} ms a step on 1 rank, {statistics.median(several):8.2f} ms"
            f" on {RANKS}: {gain} the images a second"
        )
    ratios = [b / a for a, b in zip(times["Sampan", RANKS], times["PyTorch", RANKS], strict=True)]
    print(f"  on {RANKS} ranks, Sampan is {spread(ratios)} as fast as PyTorch")
    load = (foreign_seconds(cores) - foreign) / (len(cores) * (time.monotonic() - start))
    if load > MOST_FOREIGN_LOAD:
        print(f"  warning: other programs took {load:.0%} of these cores, so the times mean little")


if __name__ == "__main__":
    main()
