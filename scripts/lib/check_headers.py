"""Usage: check_headers.py JOBS MEMORY_FOLDER PLUGIN HEADER... -- CLANG FLAG...

Compiles each header of include/ alone, and twice, followed by its bodies in impl/. The other headers are read as with
sampan::compiled, so that it cannot rely on what their bodies include, and PLUGIN skips their inline functions. To save
parsing, a header that includes one of BASES in any case starts from its precompiled form. It thus sees nothing that it
does not include itself.

A header that has passed is not compiled again until a file that it read, the flags, the plugin, the compiler or this
script has changed.
"""

import functools
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from digests import digest_of, fingerprint_of, prerequisites

INCLUDE = Path("include")
BASES = 20
SYNTAX_ONLY = ("-fsyntax-only", "-x", "c++")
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
    """Those for Windows are left to scripts/ports."""
    paths = (header.parent / f"impl/{header.stem}{system}.ipp" for system in ("", "_posix"))
    return [path for path in paths if path.is_file()]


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


@dataclass
class Memory:
    """For each header, the files that it read when it last passed, and a mark for their contents then."""

    folder: Path
    settings: list[str]

    def listing(self, header: Path) -> Path:
        return self.folder / f"{fingerprint_of(self.settings, [header, *bodies_of(header)])}.files"

    def mark(self, header: Path, names: list[str]) -> Path:
        return self.folder / fingerprint_of([*self.settings, str(header)], [Path(name) for name in names])

    def has_passed(self, header: Path) -> bool:
        try:
            return self.mark(header, self.listing(header).read_text().splitlines()).exists()
        except FileNotFoundError:
            return False

    def record(self, header: Path, files: list[Path]) -> None:
        names = [str(file).removeprefix(f"{Path.cwd()}/") for file in files]
        self.folder.mkdir(parents=True, exist_ok=True)
        self.listing(header).write_text("\n".join(names))
        self.mark(header, names).touch()


def main() -> int:
    divide = sys.argv.index("--")
    memory_folder, plugin, *headers = map(Path, sys.argv[2:divide])
    # A skipped body can make a member look unused. clang-tidy's run on the whole library has this warning.
    compiler = [*sys.argv[divide + 1 :], f"-fplugin={plugin}", "-Wno-unused-private-field"]
    macros = {macro for header in headers for macro in re.findall(r"defined\((SAMPAN_COMPILED\w*)", header.read_text())}
    as_compiled = [f"-D{macro}" for macro in sorted(macros)]
    version = subprocess.run([compiler[0], "--version"], capture_output=True, text=True, check=True).stdout
    memory = Memory(memory_folder, [version, *compiler, *as_compiled, digest_of(plugin), digest_of(Path(__file__))])
    due = [header for header in headers if not memory.has_passed(header)]
    base_of = choose_bases(headers)
    bases = sorted({base_of[header] for header in due if header in base_of}, key=cost, reverse=True)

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
            start = ["-include-pch", precompiled[base_of[header]]] if header in base_of else []
            rule = Path(folder, "-".join(header.parts) + ".d")
            if not compiles(files, own_code, *as_compiled, *SYNTAX_ONLY, *start, "-MD", "-MF", str(rule)):
                return False
            read = prerequisites(rule.read_text(), Path.cwd())
            memory.record(header, [file for file in read if not file.is_relative_to(folder)])
            return True

        def check_header_only(header: Path) -> bool:
            return compiles([header], f"{INCLUDE}/sampan/", *SYNTAX_ONLY)

        if not all(list(pool.map(precompile, bases))):
            return 1
        outcomes = [*pool.map(check, sorted(due, key=cost, reverse=True))]
        outcomes += pool.map(check_header_only, filter(is_in_a_cycle, headers))
    print(f"headers: {len(due)} compiled, {len(headers) - len(due)} unchanged", file=sys.stderr)
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
