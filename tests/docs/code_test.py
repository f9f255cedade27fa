#!/usr/bin/env python3
"""The C++ in the README and the docs compiles, and their links lead somewhere.

A block that is unchanged since the release is left to tests/release, which compiles and links it.
"""

import hashlib
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
RELEASED = (ROOT / "tests/release/manual/blocks.hpp").read_text()
# Some blocks use CUDA and MPI. The build leaves here what a host compiler needs to read their headers.
FLAGS = Path(sys.argv[1]).parent / "tests" / "host_cuda_flags.txt"


def scope_of(page, block):
    return f"givens::{page.stem.replace('-', '_').lower()}_md::block_{hashlib.sha256(block.encode()).hexdigest()[:8]}"


def as_source(page, line, block):
    """Structs and programs go to namespace scope, and statements into a function. #line points errors at the page."""
    includes, declarations, statements = [], [], []
    in_struct = False
    for place, text in enumerate(block.splitlines(), line):
        in_struct = in_struct or text.startswith("struct ")
        declares = in_struct or "int main(" in block
        part = includes if text.startswith("#include") else declarations if declares else statements
        part.append(f'#line {place} "{page}"\n{text}\n')
        in_struct = in_struct and text != "};"
    body = f"{''.join(declarations)}int run() {{\n{''.join(statements)}return 0;\n}}\n"
    return f"{''.join(includes)}namespace {scope_of(page, block)} {{\n{body}}}\n"


def without_code(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", without_code(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


class DocsTest(unittest.TestCase):
    def test_the_code_compiles(self):
        blocks = [
            (page, found.string.count("\n", 0, found.start(1)) + 1, found[1])
            for page in PAGES
            for found in re.finditer(r"^```cpp\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
        ]
        self.assertGreater(len(blocks), 70)
        sources = [
            as_source(page, line, block) for page, line, block in blocks if scope_of(page, block) not in RELEASED
        ]
        command = ["clang++-16", "-std=c++20", "-fsyntax-only", "-w", "-DSAMPAN_COMPILED", f"-I{ROOT / 'include'}"]
        command += [*FLAGS.read_text().split("\n")[:-1], "-include", str(HERE / "givens.hpp"), "-x", "c++", "-"]
        result = subprocess.run(command, input="".join(sources), capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_the_links_lead_somewhere(self):
        for page in PAGES:
            for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", without_code(page)):
                with self.subTest(page=page.name, link=f"{path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))


if __name__ == "__main__":
    if not shutil.which("clang++-16") or not FLAGS.exists() or not shutil.which("mpirun"):
        print("skipped: it needs Clang 16, and a build with CUDA and MPI")
        sys.exit(77)
    unittest.main(argv=sys.argv[:1])
