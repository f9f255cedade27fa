"""Runs compilers through ccache, where it is installed."""

import shutil
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CCACHE = shutil.which("ccache")


def cached(base: Path = ROOT) -> list[str]:
    """The words to put before a compiler. Paths under `base` count as relative, so another copy of it is known too."""
    return ["env", f"CCACHE_BASEDIR={base}", CCACHE] if CCACHE else []
