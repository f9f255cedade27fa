"""Times Sampan against PyTorch, JAX and LibTorch at their best. scripts/bench builds the programs and runs this.

1. Both sides are pinned to the same cores. The peers load Sampan's initial weights and inputs, run with tcmalloc
   preloaded, and flush subnormals to zero.
2. Each peer's settings are searched. PyTorch tries one thread or all, fused or foreach optimizers, both memory formats,
   and then torch.compile of the model and the loss. JAX has its whole step under jit, with donated buffers and no
   asynchronous dispatch. LibTorch tries torch::optim::Adam and a direct call of the fused kernel.
3. Under every setting, the first losses must equal Sampan's within the workload's tolerances, or the run exits 1.
4. Sampan and each peer's best setting then alternate, in a fresh process each round. A round's time is the median step
   after a warm-up. A workload gets no verdict if other work took more than a twentieth of the cores.

The share of the peak divides a step's multiply-adds by the rate that sampan_fma_peak measures in the same run.
"""

import argparse
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

TCMALLOC = "libtcmalloc_minimal.so.4"
# Relative. The first loss shows only rounding; after it, Adam magnifies rounding in gradients that are near zero.
FIRST_LOSS_TOLERANCE = 1e-5
LATER_LOSS_TOLERANCE = 2e-3
# Compiling takes up to a minute, so it is not tried on settings whose eager step is this many times the best.
HOPELESS = 1.5
QUICK_STEP_MS = 50
# OpenMP's threads spin for each other, so a busy core can slow a peer a hundredfold and flatter Sampan.
MOST_FOREIGN_LOAD = 0.05


@dataclass(frozen=True)
class Workload:
    goal: float  # the ratio to the faster of PyTorch and JAX, on two threads
    has_images: bool = False
    has_libtorch_twin: bool = False
    has_jax_twin: bool = True
    compiles: bool = True  # not with sparse gradients or packed sequences
    optimizers: tuple[str, ...] = ("fused", "foreach")
    memory: float | None = None  # the goal, as a share of PyTorch's peak
    tolerances: tuple[float, float] = (FIRST_LOSS_TOLERANCE, LATER_LOSS_TOLERANCE)
    tries_one_thread: bool = True


WORKLOADS = {
    "tiny": Workload(5, has_libtorch_twin=True),
    "mlp": Workload(2.5, has_libtorch_twin=True),
    "cnn": Workload(3, has_images=True),
    "simnet": Workload(10, has_libtorch_twin=True),
    "simnet-lazy": Workload(25, has_jax_twin=False, compiles=False),
    "simnet-lstm": Workload(2, has_jax_twin=False, compiles=False),
    # PyTorch's own settings give first losses 3e-5 apart, and second ones 1.3%. One thread takes twice as long.
    "ssd": Workload(
        2.2,
        has_images=True,
        has_jax_twin=False,
        optimizers=("foreach",),
        memory=0.4,
        tolerances=(1e-4, 0.04),
        tries_one_thread=False,
    ),
    "gpt": Workload(2, tries_one_thread=False),
}


@dataclass(frozen=True)
class Setting:
    threads: int
    optimizer: str
    channels_last: bool = False
    compiled: bool = False

    def __str__(self) -> str:
        extras = ["channels-last"] * self.channels_last + ["compiled"] * self.compiled
        return ", ".join([f"{self.threads} thread(s)", f"{self.optimizer} optimizer", *extras])


Report = dict[str, Any]
Peer = Callable[[Sequence[Setting], float], list[Report]]


@dataclass
class Series:
    """One side's reports, one for each round."""

    name: str
    reports: list[Report] = field(default_factory=list)

    def values(self, key: str) -> list[float]:
        return [report[key] for report in self.reports]

    def median(self, key: str) -> float:
        return statistics.median(self.values(key))


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run(command: Iterable[object], preload: bool = False) -> list[Report]:
    words = [str(word) for word in command]
    environment = os.environ | ({"LD_PRELOAD": TCMALLOC} if preload else {})
    result = subprocess.run(words, env=environment, capture_output=True, text=True, check=False)
    # The dynamic linker only warns of a missing library, and the peer would then not be at its best.
    if result.returncode != 0 or "cannot be preloaded" in result.stderr:
        sys.exit(f"{result.stderr}error: this failed: {' '.join(words)}")
    return [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]


def pin_to_cores(threads: int) -> list[int]:
    """Confines this process and its children, and says to which cores."""
    cores = sorted(os.sched_getaffinity(0))[:threads]
    if len(cores) < threads:
        sys.exit(f"error: --threads={threads} needs as many cores, but this process may use {len(cores)}")
    os.sched_setaffinity(0, cores)
    return cores


def foreign_seconds(cores: Sequence[int]) -> float:
    """A running total of the time that these cores have given to anything but this process and its children."""
    rows = {row[0]: row[1:] for row in map(str.split, Path("/proc/stat").read_text().splitlines())}
    user, nice, system, steal = 0, 1, 2, 7
    ticks = sum(int(rows[f"cpu{core}"][column]) for core in cores for column in (user, nice, system, steal))
    return ticks / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def loss_difference(
    what: str, ours: Sequence[float | None], theirs: Sequence[float | None], tolerances: tuple[float, float]
) -> float:
    """The largest relative difference. Exits if one is too large, or if a loss is not a number (null in JSON)."""
    largest = 0.0
    for step, (a, b) in enumerate(zip(ours, theirs, strict=True), start=1):
        difference = math.nan if a is None or b is None else abs(a - b) / max(abs(b), sys.float_info.min)
        if not difference <= tolerances[step > 1]:
            sys.exit(f"error: {what}: from the same weights, step {step} has the loss {b}, but {a} in Sampan")
        largest = max(largest, difference)
    return largest


class Comparison:
    """One workload. Sampan's first run leaves its initial weights and its inputs in `folder` for the peers."""

    def __init__(self, name: str, folder: Path, options: argparse.Namespace) -> None:
        self.name, self.folder, self.options = name, folder, options
        self.workload = WORKLOADS[name]
        self.thread_counts = sorted({1, options.threads}) if self.workload.tries_one_thread else [options.threads]
        first = self.sampan(0.01, f"--save={folder}")
        self.losses = first["losses"]
        # A busy spell of the host can outlast two short turns, and a slower setting would then flatter Sampan.
        self.survey_turns = 8 if first["ms_per_step"] < QUICK_STEP_MS else 2

    def sampan(self, seconds: float, *flags: str) -> Report:
        program = self.options.bin / "sampan_bench"
        return run([program, self.name, f"--threads={self.options.threads}", f"--seconds={seconds}", *flags])[-1]

    def pytorch(self, settings: Sequence[Setting], seconds: float) -> list[Report]:
        script = Path(__file__).parent / "peers" / "pytorch.py"
        command = [sys.executable, script, f"--load={self.folder}", f"--seconds={seconds}", self.name]
        return run(command + [json.dumps(asdict(setting)) for setting in settings], preload=True)

    def libtorch(self, settings: Sequence[Setting], seconds: float) -> list[Report]:
        command = [self.options.libtorch, self.name, f"--load={self.folder}", f"--seconds={seconds}"]
        return [
            run([*command, f"--threads={setting.threads}", f"--optimizer={setting.optimizer}"], preload=True)[-1]
            for setting in settings
        ]

    def jax(self, settings: Sequence[Setting], seconds: float) -> list[Report]:
        script = Path(__file__).parent / "peers" / "jax_workloads.py"
        command = [self.options.jax, script, self.name, f"--load={self.folder}", f"--seconds={seconds}"]
        return [run([*command, f"--threads={setting.threads}"], preload=True)[-1] for setting in settings]

    def survey(self, title: str, peer: Peer, settings: list[Setting], turns: int = 0) -> dict[Setting, float]:
        """Checks each setting's losses, and gives the best of its turns, so that a disturbance hides no winner."""
        reports = peer(settings * (turns or self.survey_turns), self.options.seconds / 3)
        times = {}
        for position, setting in enumerate(settings):
            difference = loss_difference(
                f"{self.name}, {title}, {setting}",
                self.losses,
                reports[position]["losses"],
                self.workload.tolerances,
            )
            times[setting] = min(report["ms_per_step"] for report in reports[position :: len(settings)])
            say(f"  {title:9}{setting!s:58}{times[setting]:9.3f} ms; losses agree within {difference:.0e}")
        return times

    def best_for_pytorch(self) -> Setting:
        formats = [False, True] if self.workload.has_images else [False]
        choices = itertools.product(self.thread_counts, self.workload.optimizers, formats)
        eager = [Setting(*choice) for choice in choices]
        times = self.survey("PyTorch", self.pytorch, eager)
        if self.options.compile and self.workload.compiles:
            best = fastest(times)
            hopeful = [
                each for each in eager if each.optimizer == best.optimizer and times[each] < HOPELESS * times[best]
            ]
            times |= self.survey("PyTorch", self.pytorch, [replace(each, compiled=True) for each in hopeful])
        return fastest(times)

    def best_for_libtorch(self) -> Setting:
        settings = [Setting(threads, optimizer) for threads in self.thread_counts for optimizer in ["fused", "plain"]]
        return fastest(self.survey("LibTorch", self.libtorch, settings))

    def best_for_jax(self) -> Setting:
        """Each of its turns compiles the step again, so it gets few."""
        return fastest(self.survey("JAX", self.jax, [Setting(threads, "jit") for threads in self.thread_counts], 2))

    def alternate(self) -> list[Series]:
        """Sampan's series, PyTorch's, and those of the other peers that have a twin."""
        chosen: list[tuple[str, Peer, Setting]] = [("PyTorch", self.pytorch, self.best_for_pytorch())]
        if self.options.jax and self.workload.has_jax_twin:
            chosen.append(("JAX", self.jax, self.best_for_jax()))
        if self.options.libtorch and self.workload.has_libtorch_twin:
            chosen.append(("LibTorch", self.libtorch, self.best_for_libtorch()))
        ours = Series("Sampan")
        peers = [Series(f"{title} ({setting})") for title, _, setting in chosen]
        for number in range(1, self.options.rounds + 1):
            ours.reports.append(self.sampan(self.options.seconds))
            for series, (_, peer, setting) in zip(peers, chosen, strict=True):
                series.reports += peer([setting], self.options.seconds)
            times = ", ".join(f"{series.reports[-1]['ms_per_step']:.3f}" for series in [ours, *peers])
            say(f"  round {number}: {times} ms")
        return [ours, *peers]


def fastest(times: dict[Setting, float]) -> Setting:
    return min(times, key=times.__getitem__)


def print_result(name: str, sides: list[Series], peak_gflops: float, foreign_load: float) -> None:
    ours, pytorch = sides[:2]
    workload = WORKLOADS[name]
    rival = min(
        (side for side in sides if side.name.startswith(("PyTorch", "JAX"))),
        key=lambda side: side.median("ms_per_step"),
    )
    for side in sides:
        ms = side.median("ms_per_step")
        share = ours.median("flop_per_step") / (ms * 1e6) / peak_gflops
        line = f"{name if side is ours else '':12}{ms:9.3f}{side.median('peak_mib'):7.0f}{share:8.0%}  "
        ratio = target = ""
        if side is not ours:
            ratios = [b / a for a, b in zip(ours.values("ms_per_step"), side.values("ms_per_step"), strict=True)]
            ratio = f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"
            if side is rival:
                verdict = "met" if statistics.median(ratios) >= workload.goal else "MISSED"
                if foreign_load > MOST_FOREIGN_LOAD:
                    verdict = "unknown"
                target = f"{workload.goal:g}x {verdict}"
        print(f"{line}{ratio:21} {target:13} {side.name}")
    if workload.memory is not None:
        share = ours.median("peak_mib") / pytorch.median("peak_mib")
        verdict = "met" if share <= workload.memory else "MISSED"
        print(f"{'':12}{share:.0%} of PyTorch's memory; at most {workload.memory:.0%} {verdict}")
    if foreign_load > MOST_FOREIGN_LOAD:
        print(f"{'':12}Other work took {foreign_load:.0%} of the cores: do not rely on these figures.")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--bin", type=Path, required=True, help="the folder of sampan_bench and sampan_fma_peak")
    parser.add_argument("--libtorch", type=Path, help="the program built from peers/libtorch.cpp")
    parser.add_argument("--jax", type=Path, help="a Python that has JAX")
    parser.add_argument("--compile", action="store_true", help="try torch.compile too")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0)
    options = parser.parse_intermixed_args()
    for name in options.workloads:
        if name not in WORKLOADS:
            parser.error(f"there is no workload named '{name}'; choose from {', '.join(WORKLOADS)}")
    if min(options.threads, options.rounds, options.seconds) <= 0:
        parser.error("--threads, --rounds and --seconds must be positive")
    return options


def main() -> None:
    options = parse_options()
    cores = pin_to_cores(options.threads)

    results, foreign_loads, peaks = {}, {}, []
    for name in options.workloads or WORKLOADS:
        say(f"{name}:")
        start, foreign_before = time.monotonic(), foreign_seconds(cores)
        with tempfile.TemporaryDirectory() as folder:
            results[name] = Comparison(name, Path(folder), options).alternate()
        foreign_loads[name] = (foreign_seconds(cores) - foreign_before) / (time.monotonic() - start) / len(cores)
        peaks += run([options.bin / "sampan_fma_peak", f"--threads={options.threads}"])

    peak = max(peaks, key=lambda report: report["gflops"])
    print(f"\nCores {cores}, {peak['instruction_set']}, FMA peak {peak['gflops']:.0f} GFLOP/s.")
    print(f"Medians of {options.rounds} round(s). The ratio is the peer's time over Sampan's, with its range.")
    if not options.compile:
        print("torch.compile was not tried, so PyTorch may not be at its best.")
    print(f"{'':12}{'ms/step':>9}{'MiB':>7}{'of peak':>8}  {'ratio':22}goal")
    for name, sides in results.items():
        print_result(name, sides, peak["gflops"], foreign_loads[name])


if __name__ == "__main__":
    main()
