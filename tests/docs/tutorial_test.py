#!/usr/bin/env python3
"""The tutorial shows the code of examples/tutorial, and what its commands really print.

Usage: tutorial_test.py BIN
"""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(sys.argv[1]).resolve()
PAGE = (ROOT / "docs/tutorial.md").read_text()
REAL = re.compile(r"(\d+\.\d+)")
# Another processor rounds otherwise. That can also change the class of a held-out row, which is 0.005 of the accuracy.
TOLERANCE = 0.011


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def unindented(code):
    return "\n" + "".join(f"{line.strip()}\n" for line in code.splitlines())


class TutorialTest(unittest.TestCase):
    def test_the_code_is_that_of_the_programs(self):
        names = ("fruit.hpp", "05_train.cpp", "06_serve.cpp")
        sources = "".join(unindented((ROOT / "examples/tutorial" / name).read_text()) for name in names)
        paragraphs = [paragraph for block in blocks("cpp") for paragraph in block.split("\n\n")]
        self.assertTrue(paragraphs)
        self.assertEqual([paragraph for paragraph in paragraphs if unindented(paragraph) not in sources], [])

    def test_the_commands_print_what_it_shows(self):
        clone = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (clone / "examples").symlink_to(ROOT / "examples")
        (clone / "build/release").mkdir(parents=True)
        (clone / "build/release/bin").symlink_to(BIN)
        steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks("console")), re.MULTILINE)
        self.assertIn("06_serve", steps[-1][0])
        for command, shown in steps:
            done = subprocess.run(command, shell=True, cwd=clone, capture_output=True, text=True, timeout=120)
            self.assertEqual((done.returncode, done.stderr), (0, ""), command)
            self.assertEqual(REAL.sub("#", done.stdout), REAL.sub("#", shown), command)
            for printed, expected in zip(REAL.findall(done.stdout), REAL.findall(shown), strict=True):
                self.assertAlmostEqual(float(printed), float(expected), delta=TOLERANCE, msg=done.stdout)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
