#!/usr/bin/env python3
"""Checks that each case of a source file fails to compile, with the first error that it states.

Usage: check.py SOURCE COMPILER [FLAG...]. The source has this form:

    #if CASE == 0
      layer(fitting_input);  // The control: with CASE 0, the file must compile.
    #elif CASE == 1
      // error: 256
      // error: 128
      layer(narrow_input);
    #endif

Each `// error:` is a regular expression, and all of a case's must be found in the message of the compiler's first
error. File names, notes and the trail of instantiations do not count. A shape mistake must give no second error.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

EXIT_SKIPPED = 77
CASE = re.compile(r"\s*#\s*(?:el)?if\s+CASE\s*==\s*(\d+)")
EXPECTATION = re.compile(r"//\s*error:\s*(\S.*?)\s*$")
ERROR = re.compile(r"^\S.*?: (?:fatal )?error: (.*)$", re.MULTILINE)


def read_cases(source: Path) -> dict[int, list[str]]:
    """The patterns of each case that must fail, by its number."""
    cases: dict[int, list[str]] = {}
    number = 0
    for line in source.read_text(encoding="utf-8").splitlines():
        if match := CASE.match(line):
            number = int(match[1])
            if number in cases:
                sys.exit(f"{source}: case {number} appears twice")
            cases[number] = []
        if match := EXPECTATION.search(line):
            if number == 0:
                sys.exit(f"{source}: '{match[0]}' is outside any failing case")
            cases[number].append(match[1])
    cases.pop(0, None)
    if not cases or not all(cases.values()):
        sys.exit(f"{source}: needs at least one '#if CASE == n', and an '// error: REGEX' in each")
    return cases


def precompile_includes(source: Path, command: list[str], folder: Path) -> list[str]:
    """The flags with which each case starts from the source's includes, parsed once. nvcc has no way to."""
    if Path(command[0]).name == "nvcc":
        return []
    header = folder / "includes.hpp"
    header.write_text("".join(re.findall(r"^#include <.*\n", source.read_text(encoding="utf-8"), re.MULTILINE)))
    is_clang = "clang" in command[0]
    flags = ["-fpch-instantiate-templates"] * is_clang
    subprocess.run([*command, *flags, "-x", "c++-header", header, "-o", f"{header}.gch"], check=True)
    return ["-include", str(header)]


def compile_case(command: list[str], number: int) -> subprocess.CompletedProcess[str]:
    check_only = ["-fsyntax-only", "-fdiagnostics-color=never"]
    if Path(command[0]).name == "nvcc":
        check_only = ["-ptx", "-o", os.devnull]
    return subprocess.run(
        [*command, f"-DCASE={number}", *check_only],
        env={**os.environ, "LC_ALL": "C"},
        capture_output=True,
        text=True,
        check=False,
    )


def complaint(result: subprocess.CompletedProcess[str], patterns: list[str]) -> str | None:
    """What is wrong with the compiler's answer to a case that must fail, or None."""
    if result.returncode == 0:
        return "it compiled"
    # Only the message counts: a pattern must not be satisfied by a path, a line number or quoted source.
    error = ERROR.search(result.stderr)
    unmatched = [pattern for pattern in patterns if not (error and re.search(pattern, error[1]))]
    if unmatched:
        return f"the first error does not match {unmatched}:\n{result.stderr}"
    if error and "sampan::diagnostic::" in error[1] and len(ERROR.findall(result.stderr)) > 1:
        return f"a shape mistake must give only one error:\n{result.stderr}"
    return None


def main(source: str, compiler: str, *flags: str) -> int:
    cases = read_cases(Path(source))
    if not shutil.which(compiler):
        print(f"skipped: {compiler} is not installed")
        return EXIT_SKIPPED

    with tempfile.TemporaryDirectory() as folder:
        command = [compiler, *flags, *precompile_includes(Path(source), [compiler, *flags], Path(folder)), source]
        control = compile_case(command, 0)
        if control.returncode != 0:
            print(f"case 0 must compile:\n{control.stderr}")
            return 1
        complaints = {number: complaint(compile_case(command, number), wanted) for number, wanted in cases.items()}
    for number, text in complaints.items():
        print(f"case {number}: {text or 'ok'}")
    return 1 if any(complaints.values()) else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
