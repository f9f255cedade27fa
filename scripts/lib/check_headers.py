"""Usage: check_headers.py JOBS PLUGIN HEADER... -- CLANG FLAG...

Compiles each header of include/ alone, and twice, followed by its bodies in impl/. The other headers are read as with
sampan::compiled, so that it cannot rely on what their bodies include, and PLUGIN skips their inline functions. To save
parsing, a header that includes one of BASES in any case starts from its precompiled form. It thus sees nothing that it
does not include itself.
"""

import functools
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

INCLUDE = Path("include")
BASES = 20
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


def bodies_of(header: Path) -> list[Path]:
    return list(header.parent.glob(f"impl/{header.stem}.ipp"))


def is_in_a_cycle(header: Path) -> bool:
    """Whether a header-only build meets it again, in the bodies of a header that it includes."""
    seen, waiting = {header}, [header]
    while waiting:
        current = waiting.pop()
        found = included_by(current).union(*map(included_by, bodies_of(current))) - {current}
        if header in found:
            return True
        waiting += [each for each in found - seen if each.is_relative_to(INCLUDE)]
        seen |= found
    return False


def main() -> int:
    divide = sys.argv.index("--")
    headers = [Path(name) for name in sys.argv[3:divide]]
    # A skipped body can make a member look unused. clang-tidy's run on the whole library has this warning.
    compiler = [*sys.argv[divide + 1 :], f"-fplugin={sys.argv[2]}", "-Wno-unused-private-field"]
    macros = {macro for header in headers for macro in re.findall(r"defined\((SAMPAN_COMPILED\w*)", header.read_text())}
    as_compiled = [f"-D{macro}" for macro in macros]
    base_of = choose_bases(headers)
    bases = sorted(set(base_of.values()), key=cost, reverse=True)

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(int(sys.argv[1])) as pool:
        precompiled = {base: f"{folder}/{number}.pch" for number, base in enumerate(bases)}
        empty = Path(folder) / "empty"
        empty.touch()

        def compiles(files: list[Path], own_code: str, *flags: str) -> bool:
            includes = [word for file in files for word in ("-include", str(file.resolve()))]
            environment = os.environ | {"SAMPAN_OWN_CODE": own_code}
            return subprocess.run([*compiler, *flags, *includes, str(empty)], env=environment).returncode == 0

        def precompile(base: Path) -> bool:
            flags = ["-fpch-instantiate-templates", "-o", precompiled[base], "-x", "c++-header"]
            return compiles([base], "^$", *as_compiled, *flags)

        def check(header: Path) -> bool:
            files = [header, header, *bodies_of(header)]
            own_code = "|".join(f"{re.escape(str(file))}$" for file in files)
            flags = ["-fsyntax-only", "-x", "c++"]
            if is_in_a_cycle(header) and not compiles([header], f"{INCLUDE}/sampan/", *flags):
                return False
            start = ["-include-pch", precompiled[base_of[header]]] if header in base_of else []
            return compiles(files, own_code, *as_compiled, *flags, *start)

        if not all(list(pool.map(precompile, bases))):
            return 1
        return 0 if all(list(pool.map(check, sorted(headers, key=cost, reverse=True)))) else 1


if __name__ == "__main__":
    sys.exit(main())
