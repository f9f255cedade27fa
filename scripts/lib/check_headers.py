"""Usage: check_headers.py JOBS HEADER... -- CLANG FLAG...

Compiles each header of include/ alone, and twice. To save parsing, a header that includes one of BASES in any case
starts from its precompiled form. It thus sees nothing that it does not include itself.
"""

import functools
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

INCLUDE = Path("include")
BASES = 16
# A standard header is as long as several of ours.
SYSTEM_HEADER_WEIGHT = 4


@functools.cache
def included_by(header: Path) -> frozenset[Path]:
    """Directly or not, and outside any #if. A system header's path is not under INCLUDE."""
    found: set[Path] = set()
    depth = 0
    for directive, name in re.findall(r"^ *# *(if|endif|include)(?: *<(.+?)>)?", header.read_text(), re.MULTILINE):
        depth += {"if": 1, "endif": -1, "include": 0}[directive]
        if directive == "include" and depth == 0 and name:
            ours = INCLUDE / name
            found |= {ours, *included_by(ours)} if ours.is_file() else {Path(name)}
    return frozenset(found)


@functools.cache
def cost(header: Path) -> int:
    return sum(1 if each.is_relative_to(INCLUDE) else SYSTEM_HEADER_WEIGHT for each in included_by(header))


def choose_bases(headers: list[Path]) -> dict[Path, Path]:
    """Gives headers their bases, taking each time the base that saves the most."""
    base_of: dict[Path, Path] = {}

    def saving(base: Path, user: Path) -> int:
        return cost(base) - (cost(base_of[user]) if user in base_of else 0)

    users = {base: [header for header in headers if base in included_by(header)] for base in headers}
    for _ in range(BASES):
        best = max(headers, key=lambda base: sum(max(0, saving(base, user)) for user in users[base]) - cost(base))
        base_of |= {user: best for user in users[best] if saving(best, user) > 0}
    return base_of


def main() -> int:
    divide = sys.argv.index("--")
    headers, compiler = [Path(name) for name in sys.argv[2:divide]], sys.argv[divide + 1 :]
    base_of = choose_bases(headers)
    bases = sorted(set(base_of.values()), key=cost, reverse=True)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(int(sys.argv[1])) as pool:
        precompiled = {base: f"{folder}/{number}.pch" for number, base in enumerate(bases)}
        empty = Path(folder) / "empty"
        empty.touch()

        def compiles(header: Path) -> bool:
            flags = ["-fsyntax-only", "-x", "c++"]
            if header in precompiled:
                flags = ["-fpch-instantiate-templates", "-o", precompiled[header], "-x", "c++-header"]
            elif header in base_of:
                flags += ["-include-pch", precompiled[base_of[header]]]
            twice = ["-include", str(header.resolve())] * 2
            return subprocess.run([*compiler, *flags, *twice, str(empty)]).returncode == 0

        if not all(list(pool.map(compiles, bases))):
            return 1
        rest = sorted(set(headers) - set(bases), key=cost, reverse=True)
        return 0 if all(list(pool.map(compiles, rest))) else 1


if __name__ == "__main__":
    sys.exit(main())
