"""Times MobileNet-SSD's real loop against its bare step, and its inference against ONNX Runtime's.

The real loop is timed over whole epochs, with one loader thread on the same cores: JPEG decoding, full augmentation and
the SSD loss. Inference is the network alone on a 300x300 input, from the same weights, and the scores must agree. ONNX
Runtime has all its graph optimisations on.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from compare import MOST_FOREIGN_LOAD, foreign_seconds, pin_to_cores, run, say

LEAST_LOOP_SHARE = 0.8
Side = Callable[[], float]


def compare(title: str, sides: tuple[Side, Side], peer: str, required: float, rounds: int, cores: list[int]) -> str:
    say(f"{title}:")
    start, foreign_before = time.monotonic(), foreign_seconds(cores)
    ours, theirs = [], []
    for number in range(1, rounds + 1):
        ours.append(sides[0]())
        theirs.append(sides[1]())
        say(f"  round {number}: {ours[-1]:.2f}, {theirs[-1]:.2f} ms")
    foreign_load = (foreign_seconds(cores) - foreign_before) / (time.monotonic() - start) / len(cores)
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    ratio = statistics.median(ratios)
    verdict = "unknown" if foreign_load > MOST_FOREIGN_LOAD else "met" if ratio >= required else "MISSED"
    return (
        f"{title}: {statistics.median(ours):.1f} ms; {peer} {statistics.median(theirs):.1f} ms; "
        f"{ratio:.2f}x ({min(ratios):.2f}-{max(ratios):.2f}); {required:g}x {verdict}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench detector", description=__doc__)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--images", type=Path, help="a folder in Pascal VOC's format; by default generated scenes")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0)
    options = parser.parse_args()
    cores = pin_to_cores(options.threads)
    seconds = f"--seconds={options.seconds}"

    def sampan(program: str, *words: str, threads: int = options.threads) -> Side:
        return lambda: run([options.bin / program, *words, f"--threads={threads}", seconds])[-1]["ms_per_step"]

    with tempfile.TemporaryDirectory() as folder:
        scratch = f"--folder={folder}"

        def onnx_runtime(threads: int) -> Side:
            script = Path(__file__).parent / "peers" / "onnx_runtime.py"
            return lambda: run([sys.executable, script, threads, scratch, seconds], preload=True)[-1]["ms_per_step"]

        lines = []
        for threads in sorted({1, options.threads}):
            sides = sampan("sampan_ssd_bench", "infer", scratch, threads=threads), onnx_runtime(threads)
            lines.append(compare(f"one image, {threads} thread(s)", sides, "ONNX Runtime", 1, options.rounds, cores))
        lines.append(f"detect, from a 640x480 JPEG: {sampan('sampan_ssd_bench', 'detect')():.1f} ms")
        if not options.images:
            run([options.bin / "sampan_ssd_bench", "scenes", scratch])
        sides = (
            sampan("sampan_ssd_bench", "loop", f"--folder={options.images or folder}"),
            sampan("sampan_bench", "ssd"),
        )
        lines.append(compare("the real loop", sides, "the bare step", LEAST_LOOP_SHARE, options.rounds, cores))
    print(f"\nMedians of {options.rounds} round(s). The ratio is the second time over the first, with its range.")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
