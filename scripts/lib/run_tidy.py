"""Usage: run_tidy.py JOBS BUILD_FOLDER MEMORY_FOLDER PLUGIN... -- CLANG FLAG...

Runs clang-tidy on each C++ source of a build, from the root of the checkout, and on one that includes the whole library
and gets the given flags. That one checks the headers. The other sources skip them, except that a folder's tests check
its templates as they instantiate them.

A source that has passed is not checked again until its flags, a file that it includes, the settings, a plugin or
clang-tidy itself has changed.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from digests import digest_of, fingerprint_of, prerequisites

TIDY = "clang-tidy-16"
HEADERS = (".hpp", ".cuh")
# The library's folders whose templates a folder of tests/ or src/ instantiates, where that is not just its namesake.
INSTANTIATES = {"cuda": "engine|optim", "jobs": "dist", "ops": "ops|engine", "tensor": "tensor|debug"}


@dataclass
class Source:
    path: str
    folder: str
    command: list[str]  # without the source and the output
    headers: str | None  # a regular expression for the start of the paths in include/sampan/ that it checks

    def own_code(self, root: str) -> str:
        library = "" if self.headers is None else f"|include/sampan/({self.headers})"
        return f"^{re.escape(root)}/((src|tests|examples|bench|tools)/{library})"


def whole_library(build: Path, command: list[str]) -> Source:
    headers = sorted(path.relative_to("include") for path in Path("include").rglob("*") if path.suffix in HEADERS)
    source = build / "whole_library.cpp"
    source.write_text("".join(f"#include <{header}>\n" for header in headers))
    return Source(str(source.resolve()), str(Path.cwd()), command, ".")


def read_source(entry: dict[str, str]) -> Source:
    command = shlex.split(entry["command"])
    path = os.path.relpath(entry["file"])
    found = re.search(r"/joined/.*_([a-z]+)_(?:tests|cases)\.cpp$", path) or re.match(r"(?:src|tests)/(\w+)/", path)
    headers = INSTANTIATES.get(found[1], found[1]) if found else None
    return Source(entry["file"], entry["directory"], command[: command.index("-o")], headers)


def included_files(source: Source) -> list[Path] | None:
    """The source and all that it includes, or None if it cannot be preprocessed."""
    command = [*source.command, source.path, "-M", "-w"]
    result = subprocess.run(command, cwd=source.folder, capture_output=True, text=True, check=False)
    return prerequisites(result.stdout, Path(source.folder)) if result.returncode == 0 else None


def fingerprint(source: Source, checker: str) -> str | None:
    """Everything that decides the findings, less the place of the checkout."""
    files = included_files(source)
    return None if files is None else fingerprint_of([checker, source.own_code(""), *source.command], files)


def main() -> int:
    divide = sys.argv.index("--")
    jobs = int(sys.argv[1])
    build, memory, *plugins = (Path(name).resolve() for name in sys.argv[2:divide])
    tidy = [TIDY, "--quiet", *(f"--load={plugin}" for plugin in plugins), "--checks=sampan-own-code-only"]
    version = subprocess.run([TIDY, "--version"], capture_output=True, text=True, check=True).stdout
    checker = " ".join([version, *tidy, *map(digest_of, [*plugins, Path(".clang-tidy")])])
    memory.mkdir(parents=True, exist_ok=True)

    def check(source: Source) -> str:
        key = fingerprint(source, checker)
        if key and (memory / key).exists():
            return "unchanged"
        own_code = source.own_code(str(Path.cwd()))
        # A skipped body can make a name look unused. As mere warnings, such findings in other code are filtered out.
        command = [*tidy, f"--header-filter={own_code}", source.path, "--", *source.command[1:], "-Wno-error"]
        # With modules allowed, as they are in C++20, clang-tidy 16 preprocesses everything a second time.
        command += ["-Xclang", "-fno-cxx-modules"]
        environment = os.environ | {"SAMPAN_OWN_CODE": own_code}
        result = subprocess.run(command, cwd=source.folder, env=environment, capture_output=True, text=True)
        print(f"{source.path}:\n{result.stdout}{result.stderr}", flush=True)
        if result.returncode != 0:
            return "failed"
        if key:
            (memory / key).touch()
        return "passed"

    entries = json.loads((build / "compile_commands.json").read_text())
    # Not what nvcc compiles, nor what the build writes in bodies/, which only lists the library's files.
    sources = [read_source(entry) for entry in entries if "/nvcc " not in entry["command"]]
    sources = [source for source in sources if Path(source.path).parent.name != "bodies"]
    with ThreadPoolExecutor(jobs) as pool:
        outcomes = list(pool.map(check, [whole_library(build, sys.argv[divide + 1 :]), *sources]))
    counts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in ("passed", "unchanged", "failed"))
    print(f"clang-tidy's sources: {counts}", file=sys.stderr)
    return 1 if "failed" in outcomes or not sources else 0


if __name__ == "__main__":
    sys.exit(main())
