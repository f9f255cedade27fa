#!/usr/bin/env python3
"""The C++ in the README and the docs compiles, and their links lead somewhere.

Usage: code_test.py BIN [PAGE...]

A page is read from the top, as a reader does: a block may use what earlier blocks of its page declared. Nothing else is
taken for granted but <sampan/sampan.hpp> and `using namespace sampan`. Pages share one run of the compiler, and so
their includes; name a page to check that it shows its own.
"""

import re
import shutil
import subprocess
import sys
import textwrap
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = [Path(page).resolve() for page in sys.argv[2:]] or [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# Some blocks use CUDA and MPI. The build leaves here what a host compiler needs to read their headers.
FLAGS = Path(sys.argv[1]).parent / "tests" / "host_cuda_flags.txt"


def blocks_of(page):
    """Each block's lines, after a #line that points errors at the page."""
    text = page.read_text()
    for found in re.finditer(r"^ *```(?:cpp|c\+\+)\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE):
        first = text.count("\n", 0, found.start(1)) + 1
        lines = textwrap.dedent(found[1]).splitlines()  # A block in a list is indented.
        yield [(f'#line {place} "{page}"\n', line) for place, line in enumerate(lines, first)]


def as_source(page, scope):
    """Types, templates and programs go to namespace scope. Each block's statements open a scope in one function."""
    includes, declarations, statements = [], [], []
    blocks = list(blocks_of(page))
    for number, block in enumerate(blocks):
        is_program = any(line.startswith("int main(") for _, line in block)
        in_declaration = False
        statements.append("{\n")
        for place, line in block:
            in_declaration = in_declaration or line.startswith(("struct ", "class ", "template "))
            part = declarations if is_program or in_declaration else statements
            renamed = line.replace("int main(", f"int main_{number}(")  # A page can have several programs.
            (includes if line.startswith("#include") else part).append(f"{place}{renamed}\n")
            in_declaration = in_declaration and not re.match(r"(\S.*)?};?( *//.*)?$", line)
    body = f"{''.join(declarations)}int run(int argc, char** argv) {{\n{''.join(statements)}{'}' * len(blocks)}}}\n"
    return f"{''.join(includes)}namespace {scope} {{\nusing namespace sampan;\n{body}}}\n"


def without_code(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", without_code(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


class DocsTest(unittest.TestCase):
    def test_the_code_compiles(self):
        self.assertTrue(any(any(blocks_of(page)) for page in PAGES))
        sources = [as_source(page, f"page_{number}") for number, page in enumerate(PAGES)]
        command = ["clang++-16", "-std=c++20", "-fsyntax-only", "-w", "-DSAMPAN_COMPILED", f"-I{ROOT / 'include'}"]
        command += [*FLAGS.read_text().split("\n")[:-1], "-include", "sampan/sampan.hpp", "-x", "c++", "-"]
        result = subprocess.run(command, input="".join(sources), capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_the_links_lead_somewhere(self):
        for page in [*PAGES, *([] if sys.argv[2:] else [ROOT / "CHANGELOG.md"])]:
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
