"""What the benchmarks share that compare Sampan with itself."""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path

from compare import pin_to_cores


def pinned_options(description: str) -> argparse.Namespace:
    """Reads the flags, and keeps this process and its children to as many cores as there are threads."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0)
    options = parser.parse_args()
    pin_to_cores(options.threads)
    return options


def spread(ratios: Sequence[float]) -> str:
    return f"{statistics.median(ratios):.2f}x ({min(ratios):.2f}-{max(ratios):.2f})"
