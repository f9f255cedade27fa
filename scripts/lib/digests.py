"""How the linters recognise what has passed before."""

import functools
import hashlib
import re
from pathlib import Path


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def prerequisites(rule: str, folder: Path) -> list[Path]:
    """The files that a compiler, run in the folder, has listed in a rule for make."""
    _, *names = re.findall(r"(?:\\.|[^\s\\])+", rule)
    return [folder / re.sub(r"\\(.)", r"\1", name) for name in names]


def fingerprint_of(settings: list[str], files: list[Path]) -> str:
    """The same in every checkout, if it is the current folder."""
    lines = [*settings, *(f"{path} {digest_of(path)}" for path in files)]
    return hashlib.sha256("\n".join(lines).replace(str(Path.cwd()), "").encode()).hexdigest()
