"""Times a stack of policies against the memory's bandwidth and PyTorch at its best. scripts/bench runs this.

A time is the mean of `opt.step()` over one period of Lookahead; the gradients are written off the clock. The bytes are
the least that a step must move: each array is read once and, if it changes, written once, which makes 37.6 for each
parameter. The bandwidth is the higher rate of two plain loops that take turns with the steps.

PyTorch runs fused Adam and then the averages with `_foreach` calls, on one thread or all, and on all tensors at once or
one by one. Under every setting, the weights must have moved as far as Sampan's.
"""

import argparse
import itertools
import json
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from compare import MOST_FOREIGN_LOAD, Report, Series, foreign_seconds, pin_to_cores, run, say

REQUIRED_SHARE = 0.7
REQUIRED_RATIO = 2
TOLERANCE = 1e-4  # relative


@dataclass(frozen=True)
class Setting:
    threads: int
    by_tensor: bool

    def __str__(self) -> str:
        return f"{self.threads} thread(s), {'tensor by tensor' if self.by_tensor else 'all tensors at once'}"


def pytorch(settings: Sequence[Setting], seconds: float) -> list[Report]:
    command = [sys.executable, Path(__file__).parent / "peers" / "pytorch_optimizer.py", f"--seconds={seconds}"]
    return run([*command, *(json.dumps(asdict(setting)) for setting in settings)], preload=True)


def best_for_pytorch(ours: Report, options: argparse.Namespace) -> Setting:
    """Checks each setting's results, and takes the better of two times, so that one disturbance hides no winner."""
    settings = [Setting(*choice) for choice in itertools.product(sorted({1, options.threads}), [False, True])]
    reports = pytorch(settings * 2, options.seconds / 3)
    times = {}
    for position, setting in enumerate(settings):
        for key in ("live_distance", "averaged_distance"):
            theirs = reports[position][key]
            if not abs(ours[key] - theirs) <= TOLERANCE * theirs:
                sys.exit(f"error: optimizer, PyTorch, {setting}: {key} is {theirs}, but {ours[key]} in Sampan")
        times[setting] = min(report["ms_per_step"] for report in reports[position :: len(settings)])
        say(f"  PyTorch  {setting!s:36}{times[setting]:9.3f} ms; results agree")
    return min(times, key=times.__getitem__)


def bandwidth(report: Report) -> float:
    return max(report["side_by_side_gb_per_s"], report["end_to_end_gb_per_s"])


def print_result(ours: Series, theirs: Series, foreign_load: float) -> None:
    def judge(what: str, values: list[float], required: float, style: str) -> None:
        median = statistics.median(values)
        verdict = "unknown" if foreign_load > MOST_FOREIGN_LOAD else "met" if median >= required else "MISSED"
        middle, low, high, target = map(style.format, (median, min(values), max(values), required))
        print(f"  {what}: {middle} ({low}-{high}); required {target}: {verdict}")

    print(f"  Sampan: {ours.median('ms_per_step'):.2f} ms, {ours.median('gb_per_s'):.1f} GB/s")
    print(f"  {theirs.name}: {theirs.median('ms_per_step'):.2f} ms")
    side_by_side, end_to_end = ours.median("side_by_side_gb_per_s"), ours.median("end_to_end_gb_per_s")
    print(f"  Bandwidth: {side_by_side:.1f} GB/s side by side, {end_to_end:.1f} GB/s end to end")
    shares = [report["gb_per_s"] / bandwidth(report) for report in ours.reports]
    judge("Share of the higher bandwidth", shares, REQUIRED_SHARE, "{:.0%}")
    ratios = [b / a for a, b in zip(ours.values("ms_per_step"), theirs.values("ms_per_step"), strict=True)]
    judge("PyTorch's time over Sampan's", ratios, REQUIRED_RATIO, "{:.2f}x")
    if foreign_load > MOST_FOREIGN_LOAD:
        print(f"  Other work took {foreign_load:.0%} of the cores: do not rely on these figures.")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of sampan_optimizer_bench")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0)
    options = parser.parse_args()
    if min(options.threads, options.rounds, options.seconds) <= 0:
        parser.error("--threads, --rounds and --seconds must be positive")
    cores = pin_to_cores(options.threads)

    def sampan(seconds: float) -> Report:
        return run([options.bin / "sampan_optimizer_bench", f"--threads={options.threads}", f"--seconds={seconds}"])[-1]

    say("optimizer:")
    start, foreign_before = time.monotonic(), foreign_seconds(cores)
    setting = best_for_pytorch(sampan(0.01), options)
    ours, theirs = Series("Sampan"), Series(f"PyTorch ({setting})")
    for number in range(1, options.rounds + 1):
        ours.reports.append(sampan(options.seconds))
        theirs.reports += pytorch([setting], options.seconds)
        say(f"  round {number}: {ours.reports[-1]['ms_per_step']:.3f}, {theirs.reports[-1]['ms_per_step']:.3f} ms")
    foreign_load = (foreign_seconds(cores) - foreign_before) / (time.monotonic() - start) / len(cores)

    print("\nL2 decay, Adam, EMA and Lookahead on 10 million parameters.")
    print(f"Cores {cores}. Medians of {options.rounds} round(s), with their ranges.")
    print_result(ours, theirs, foreign_load)


if __name__ == "__main__":
    main()
