#!/usr/bin/env python3
"""Usage: aligned_moves.py BINUTILS_PREFIX FILE...

Checks that a program for Windows moves no AVX register to or from memory with an instruction that needs alignment.
GCC aligns the stack there to 16 bytes only (its bug 54412). Whether such a spill faults is a matter of luck, so running
the program shows nothing. Any register can point into the stack, so all of memory counts."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

WIDE_MOVE = re.compile(r"\t(vmov\w+)\s+(?=.*%[yz]mm)(.*\(.*)")
NEEDS_ALIGNMENT = re.compile(r"vmov(ap|dqa|nt)")
KNOWN_FAULTS = ["vmovaps %ymm0, 32(%rsp)", "vmovdqa64 -64(%rbp), %zmm17", "vmovapd %zmm1, (%rax)"]
KNOWN_SOUND = ["vmovups %ymm0, 32(%rsp)", "vmovaps %xmm6, 16(%rsp)", "vmovaps %zmm0, %zmm1"]


def wide_moves(prefix: str, file: str) -> list[str]:
    listing = subprocess.check_output([f"{prefix}-objdump", "-d", "--no-show-raw-insn", file], text=True)
    return [" ".join(move) for move in WIDE_MOVE.findall(listing)]


def faults_in(moves: list[str]) -> list[str]:
    return [move for move in moves if NEEDS_ALIGNMENT.match(move)]


def finds_known_faults(prefix: str) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        sample = str(Path(folder) / "sample.obj")
        source = "\n".join([*KNOWN_FAULTS, *KNOWN_SOUND, ""])
        subprocess.run([f"{prefix}-as", "-o", sample], input=source, text=True, check=True)
        return len(faults_in(wide_moves(prefix, sample))) == len(KNOWN_FAULTS)


def is_sound(prefix: str, file: str) -> bool:
    moves = wide_moves(prefix, file)
    on_stack = sum("(%rsp" in move or "(%rbp" in move for move in moves)
    faults = faults_in(moves)
    print(f"{file}: {len(moves)} wide moves, {on_stack} of them on the stack; {len(faults)} need alignment")
    for fault in faults[:10]:
        print(f"  {fault}")
    # Without any, the vector kernels are missing.
    return on_stack > 0 and not faults


def main(prefix: str, *files: str) -> int:
    if not finds_known_faults(prefix):
        sys.exit("the check misses known faults")
    results = [is_sound(prefix, file) for file in files]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
