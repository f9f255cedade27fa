"""Times steps when the cores are wanted by more threads than they can run. scripts/bench runs this."""

import argparse
import statistics
from concurrent.futures import ThreadPoolExecutor

from compare import run
from own_runs import pinned_options, spread

# From steps that hardly wake the pool to steps that keep it busy.
WORKLOADS = ("tiny", "mlp", "simnet", "cnn", "gpt")
# Processes, and how many threads each has for each core.
CROWDS = {"2x the threads": (1, 2), "8x the threads": (1, 8), "two processes": (2, 1)}


def mean_step(options: argparse.Namespace, name: str, processes: int, threads_per_core: int) -> float:
    """Not the median, which would leave out the steps in which a thread has lost its core."""
    flags = [f"--threads={options.threads * threads_per_core}", f"--seconds={options.seconds}"]
    with ThreadPoolExecutor(processes) as pool:
        reports = pool.map(run, [[options.bin / "sampan_bench", name, *flags]] * processes)
        return float(statistics.mean(lines[-1]["mean_ms"] for lines in reports))


def main() -> None:
    options = pinned_options(__doc__)
    print("The mean step over that of a process alone. Two processes that share the cores fairly give 2.")
    print(f"{'':12}", *(f"{title:22}" for title in CROWDS))
    for name in WORKLOADS:
        ratios: dict[str, list[float]] = {title: [] for title in CROWDS}
        for _ in range(options.rounds):
            alone = mean_step(options, name, 1, 1)
            for title, crowd in CROWDS.items():
                ratios[title].append(mean_step(options, name, *crowd) / alone)
        print(f"{name:12}", *(f"{spread(each):22}" for each in ratios.values()), flush=True)


if __name__ == "__main__":
    main()
