"""The stored cases are what make_cases.py makes today, and the C++ tests use every one."""

import math
import sys
from pathlib import Path

sys.dont_write_bytecode = True

from make_cases import CASES, make_files  # noqa: E402


def same_word(stored, fresh):
    """PyTorch's last digits depend on the processor."""
    try:
        return stored == fresh or math.isclose(float(stored), float(fresh), rel_tol=1e-12, abs_tol=1e-12)
    except ValueError:
        return False


def same_line(stored, fresh):
    return len(stored.split()) == len(fresh.split()) and all(map(same_word, stored.split(), fresh.split()))


def problems():
    files = make_files()
    if sorted(files) != sorted(path.name for path in CASES.iterdir()):
        yield f"{CASES} should hold exactly {sorted(files)}"
        return
    sources = "".join(path.read_text() for path in Path(__file__).parent.glob("*_test.cpp"))
    for name, text in files.items():
        stored, fresh = (CASES / name).read_text().splitlines(), text.splitlines()
        if len(stored) != len(fresh) or not all(map(same_line, stored, fresh)):
            yield f"{name} is out of date: run make_cases.py"
        for case in {line.removeprefix("case ") for line in fresh if line.startswith("case ")}:
            if f'"{case}"' not in sources:
                yield f"{name}: no C++ test uses the case '{case}'"


if __name__ == "__main__":
    sys.exit("\n".join(problems()) or 0)
