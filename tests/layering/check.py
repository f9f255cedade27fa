#!/usr/bin/env python3
"""Checks that each folder of include/sampan includes only itself and the folders in the rows above it,
that only core/os/ reaches the operating system, and that the examples use public names alone."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROWS = [
    ["core"],
    ["engine"],
    ["tensor"],
    ["ops"],
    ["data", "metrics"],
    ["nn", "optim"],
    ["io"],
    ["debug"],
    ["vision", "text"],
    ["models", "dist"],
]
ROW_OF = {folder: row for row, folders in enumerate(ROWS) for folder in folders}
INCLUDE = re.compile(r'\s*#\s*include\s*(<[^>]*>|"[^"]*")')
DETAIL = re.compile(r"\bdetail\b")
SOURCES = {".hpp", ".ipp", ".inc", ".cpp", ".cuh", ".cu"}
# What may reach the operating system: core/os/, and the parts that are for Linux only.
NEAR_SYSTEM = ("core/os/", "dist/", "engine/cuda/")
# Elsewhere every C header is taken for the system's, unless it is a compiler's, a library's or standard C.
PORTABLE = re.compile(
    r"<(\w+intrin|arm_neon|(sanitizer|dlpack|webp|stb|yaml-cpp)/\w+|stb_image|zlib|png|jpeglib|jerror|tiffio"
    r"|limits|stdarg|stddef|stdint|stdlib|string)\.h>"
)
# Standard headers bring many of the system's functions with them, so the headers alone do not tell.
SYSTEM_CALL = re.compile(
    r"(?<![\w>:)])::(?!crc32|adler32)[a-z_]\w*\("
    r"|\bwin32::|\b(pthread_\w+|posix_\w+|sigaction|O_[A-Z]+|(ssize|off|pid|mode)_t)\b"
    r"|(?<![\w.>:])(getpid|getuid|fork|fsync|fcntl|flock|ioctl|isatty|mmap|madvise|sysconf|sched_\w+|dlopen|dlsym)\("
)


def system_uses(header: Path) -> Iterator[str]:
    for number, line in enumerate(header.read_text(encoding="utf-8").splitlines(), start=1):
        if (match := INCLUDE.match(line)) and match[1].endswith(".h>") and not PORTABLE.fullmatch(match[1]):
            yield f"{header}:{number}: includes {match[1]}: only core/os/ may include the system's headers"
        if call := SYSTEM_CALL.search(line.partition("//")[0]):
            yield f"{header}:{number}: names `{call[0]}`: only core/os/ may call the system"


def objection(folder: str, included: str) -> str | None:
    """Why a header in `folder` may not include this, or None if it may."""
    if included.startswith('"') or ".." in included:
        return "spell it <sampan/folder/file.hpp>"
    parts = included.strip("<>").split("/")
    if parts[0] != "sampan" or parts[1] == folder:
        return None
    if parts[1] not in ROW_OF:
        return "that header belongs to no layer"
    if ROW_OF[parts[1]] >= ROW_OF[folder]:
        return f"{folder}/ may not depend on {parts[1]}/"
    return None


def violations(header: Path, folder: str) -> Iterator[str]:
    if folder not in ROW_OF:
        yield f"{header}: {folder}/ has no row in {__file__}"
        return
    for number, line in enumerate(header.read_text(encoding="utf-8").splitlines(), start=1):
        if (match := INCLUDE.match(line)) and (reason := objection(folder, match[1])):
            yield f"{header}:{number}: includes {match[1]}: {reason}"


def private_names(source: Path) -> Iterator[str]:
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), start=1):
        if DETAIL.search(line.partition("//")[0]):
            yield f"{source}:{number}: names `detail`, which is not public"


def main(root: Path) -> int:
    # The umbrella headers, directly in the root, may include anything.
    headers = sorted(path for path in root.glob("*/**/*") if path.suffix in SOURCES)
    found = [line for header in headers for line in violations(header, header.relative_to(root).parts[0])]
    portable = [header for header in headers if not header.relative_to(root).as_posix().startswith(NEAR_SYSTEM)]
    found += [line for header in portable for line in system_uses(header)]
    examples = sorted(path for path in (root.resolve().parents[1] / "examples").rglob("*") if path.suffix in SOURCES)
    found += [line for source in examples for line in private_names(source)]
    print(*found, f"{len(headers)} headers, {len(examples)} files of examples, {len(found)} violations", sep="\n")
    return 0 if headers and examples and not found else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
