"""Usage: run_tidy.py JOBS BUILD_FOLDER PLUGIN MEMORY_FOLDER

Runs clang-tidy on each C++ source of a build, from the root of the checkout. A source that has passed is not checked
again until its flags, a file that it includes, the settings, the plugin or clang-tidy itself has changed.
"""

import functools
import hashlib
import json
import re
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TIDY = "clang-tidy-16"


@dataclass
class Source:
    path: str
    folder: str
    command: list[str]


def read_sources(build: Path) -> list[Source]:
    entries = json.loads((build / "compile_commands.json").read_text())
    return [
        Source(entry["file"], entry["directory"], shlex.split(entry["command"]))
        for entry in entries
        if entry["file"].endswith(".cpp")
    ]


def included_files(source: Source) -> list[Path] | None:
    """The source and all that it includes, or None if it cannot be preprocessed."""
    output = source.command.index("-o")
    command = [*source.command[:output], *source.command[output + 2 :], "-M", "-w"]
    result = subprocess.run(command, cwd=source.folder, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        return None
    _, *names = re.findall(r"(?:\\.|[^\s\\])+", result.stdout)
    return [Path(source.folder, re.sub(r"\\(.)", r"\1", name)) for name in names]


@functools.cache
def digest_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def fingerprint(source: Source, checker: str) -> str | None:
    """Everything that decides the findings, less the place of the checkout."""
    files = included_files(source)
    if files is None:
        return None
    lines = [checker, *source.command, *(f"{path} {digest_of(path)}" for path in files)]
    return hashlib.sha256("\n".join(lines).replace(str(Path.cwd()), "").encode()).hexdigest()


def main() -> int:
    jobs, build, plugin, memory = int(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), Path(sys.argv[4])
    tidy = [TIDY, "--quiet", f"--load={plugin}", "--checks=sampan-own-code-only"]
    version = subprocess.run([TIDY, "--version"], capture_output=True, text=True, check=True).stdout
    checker = " ".join([version, *tidy, digest_of(plugin), digest_of(Path(".clang-tidy"))])
    memory.mkdir(parents=True, exist_ok=True)

    def check(source: Source) -> str:
        key = fingerprint(source, checker)
        if key and (memory / key).exists():
            return "unchanged"
        start = time.monotonic()
        result = subprocess.run([*tidy, "-p", str(build), source.path], capture_output=True, text=True, check=False)
        print(f"{source.path}: {time.monotonic() - start:.0f} s\n{result.stdout}{result.stderr}", flush=True)
        if result.returncode != 0:
            return "failed"
        if key:
            (memory / key).touch()
        return "passed"

    with ThreadPoolExecutor(jobs) as pool:
        outcomes = list(pool.map(check, read_sources(build)))
    counts = ", ".join(f"{outcomes.count(outcome)} {outcome}" for outcome in ("passed", "unchanged", "failed"))
    print(f"clang-tidy's sources: {counts}", file=sys.stderr)
    return 1 if "failed" in outcomes or not outcomes else 0


if __name__ == "__main__":
    sys.exit(main())
