"""The release that today's code is measured against, and the cache of what is made from it."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMMIT = "bb3aa2e1eb3d909af32d4892dd7a0d1c456dddf4"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sampan" / f"release-{COMMIT[:7]}"
COMPILER = os.environ.get("CXX", "g++")


def source_tree() -> Path:
    """Unpacks it from git, once."""
    tree = CACHE / "source"
    if not tree.exists():
        archive = subprocess.run(["git", "-C", ROOT, "archive", COMMIT], stdout=subprocess.PIPE, check=False)
        if archive.returncode != 0:
            sys.exit(f"error: this needs a clone with the release, commit {COMMIT[:7]}; try git fetch --unshallow")
        CACHE.mkdir(parents=True, exist_ok=True)
        unpacked = Path(tempfile.mkdtemp(dir=CACHE))
        subprocess.run(["tar", "-x", "-C", unpacked], input=archive.stdout, check=True)
        unpacked.rename(tree)
    return tree
