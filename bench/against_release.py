"""Times today's training steps, header-only and compiled, in turn with the release's. scripts/bench runs this.

The release comes from git, and its build is kept in the scripts' cache folder. Each side is a process that stays alive
and trains only when it is told to. In a round each has a short turn, in a random order, and only times of one round are
divided, so a slow spell of the host cancels out. The processes are started afresh several times, because a memory
layout can favour one side for as long as it lives. A start gives one number, the median of its rounds' ratios.

It prints their geometric mean with its 95 percent interval. The verdict is `ok` if the whole interval is within the
limit, `SLOWER` if none of it is, and otherwise `unsure`.
"""

import argparse
import hashlib
import math
import random
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import release
from compare import WORKLOADS, foreign_seconds, loss_difference, pin_to_cores, say

# A workload's share of the time, in seconds. Slow steps need more for as many rounds.
SECONDS = {"tiny": 16, "mlp": 16, "cnn": 24, "simnet": 16, "simnet-lazy": 16, "gpt": 70, "ssd": 140}
# The release has no such workload, so today's `gpt` in float takes its side.
BFLOAT16 = "gpt-bfloat16"
SLOW = ("gpt", "ssd", BFLOAT16)
STARTS = 12  # of the processes, if the time allows
TURN_MS = 20
# Student's t at 97.5%, by the number of starts. A number that is missing takes the value before it.
STUDENT = {3: 4.30, 4: 3.18, 5: 2.78, 6: 2.57, 7: 2.45, 8: 2.36, 9: 2.31, 10: 2.26, 12: 2.20, 16: 2.13, 21: 2.09}
ALLOWED = 1.03

Rounds = list[dict[str, float]]  # each side's time in each round


def build_release() -> Path:
    """Today's turns.cpp with the release's library and workloads, and the flags of the `release` preset."""
    source, tree = release.ROOT / "bench/turns.cpp", release.source_tree()
    version = subprocess.run([release.COMPILER, "--version"], capture_output=True, check=True).stdout
    program = release.CACHE / f"turns-{hashlib.sha256(version + source.read_bytes()).hexdigest()[:12]}"
    if not program.exists():
        say("Building the release's side")
        copy, partial = shutil.copy(source, tree / "bench"), program.with_suffix(".partial")
        flags = ["-std=c++20", "-O2", f"-I{tree / 'include'}"]
        subprocess.run([release.COMPILER, *flags, copy, "-lz", "-o", partial], check=True)
        partial.rename(program)
    return program


def take_turn(process: subprocess.Popen[str], steps: int) -> tuple[float, float]:
    """The median step's milliseconds, and the last loss."""
    assert process.stdin and process.stdout
    print(steps, file=process.stdin, flush=True)
    answer = process.stdout.readline().split()
    if not answer:
        sys.exit(f"error: this ended with status {process.wait()}: {process.args!r}")
    return float(answer[0]), float(answer[1])


def one_start(commands: dict[str, list[str]], name: str, seconds: float, warm_up: int) -> Rounds:
    """Starts a process for each side, compares the losses of their first steps, and has them take turns."""
    with ExitStack() as stack:
        processes = {
            side: stack.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True))
            for side, words in random.sample(list(commands.items()), len(commands))
        }
        deadline = time.monotonic() + seconds
        first = {side: [take_turn(process, 1) for _ in range(warm_up)] for side, process in processes.items()}
        losses = {side: [loss for _, loss in turns] for side, turns in first.items()}
        tolerances = (1e-3, 1e-2) if name == BFLOAT16 else WORKLOADS[name].tolerances
        for side in processes:
            loss_difference(f"{name}, release and {side}", losses[side], losses["release"], tolerances)
        steps = math.ceil(TURN_MS / min(ms for turns in first.values() for ms, _ in turns))
        # A turn's first step finds the caches cold, and the median of three leaves it out. A long step hides it.
        steps = max(steps, 3 if steps > 1 else 1)
        rounds: Rounds = []
        while len(rounds) < 3 or time.monotonic() < deadline:
            order = random.sample(list(processes), len(processes))
            rounds.append({side: take_turn(processes[side], steps)[0] for side in order})
        return rounds


def summary(starts: list[Rounds], side: str) -> str:
    """The rounds of one start share a memory layout, so the interval takes each start as one observation."""
    ratios = [[times[side] / times["release"] for times in rounds] for rounds in starts]
    logs = [statistics.median(map(math.log, each)) for each in ratios]
    student = STUDENT[max(count for count in STUDENT if count <= len(logs))]
    margin = student * statistics.stdev(logs) / math.sqrt(len(logs))
    low, ratio, high = (math.exp(statistics.mean(logs) + shift) for shift in (-margin, 0, margin))
    lower, _, upper = statistics.quantiles([each for start in ratios for each in start], n=4)
    verdict = "ok" if high <= ALLOWED else "SLOWER" if low > ALLOWED else "unsure"
    return f"{ratio:.3f} ({low:.3f}-{high:.3f}) [{lower:.2f}-{upper:.2f}] {verdict:6}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*SECONDS, BFLOAT16])
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seconds", type=float, help="for each workload")
    options = parser.parse_args()
    if unknown := set(options.workloads) - {*WORKLOADS, BFLOAT16}:
        parser.error(f"there is no workload named {unknown.pop()!r}")
    programs = {
        "release": build_release(),
        "headers": options.bin / "sampan_turns_bench",
        "compiled": options.bin / "sampan_compiled_turns_bench",
    }
    cores = pin_to_cores(options.threads)

    print(f"Today's time over the release's (95% interval) [quartiles of the rounds], and whether at most {ALLOWED}.")
    print(f"{'':12}{'release, ms':>11}  {'header-only':40}{'sampan::compiled':40}starts  rounds  other load")
    for name in options.workloads:
        commands = {side: [str(program), name, f"--threads={options.threads}"] for side, program in programs.items()}
        if name == BFLOAT16:
            commands["release"] = [str(programs["headers"]), "gpt", f"--threads={options.threads}"]
            print("Beside today's gpt in float:")
        seconds = options.seconds or SECONDS.get(name, 24)
        began, foreign = time.monotonic(), foreign_seconds(cores)
        starts: list[Rounds] = []
        while len(starts) < min(STUDENT) or time.monotonic() < began + seconds:
            # A slow workload follows the losses past several updates only in its first start.
            starts.append(one_start(commands, name, seconds / STARTS, warm_up=1 if starts and name in SLOW else 4))
        load = max(0.0, foreign_seconds(cores) - foreign) / (time.monotonic() - began) / len(cores)
        times = [each["release"] for rounds in starts for each in rounds]
        both = f"{summary(starts, 'headers'):40}{summary(starts, 'compiled'):40}"
        print(f"{name:12}{statistics.median(times):11.3f}  {both}{len(starts):6}{len(times):8}{load:12.0%}", flush=True)


if __name__ == "__main__":
    main()
