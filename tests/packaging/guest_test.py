#!/usr/bin/env python3
"""Sampan's headers work after other libraries' headers and under strict warnings."""

import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from cached import ROOT, cached

HERE = Path(__file__).resolve().parent
EIGEN = Path("/usr/include/eigen3")
WARNINGS = "all extra pedantic shadow conversion sign-conversion float-equal double-promotion old-style-cast error"
FLAGS = ["-std=c++20", f"-I{ROOT / 'include'}", f"-isystem{EIGEN}", *(f"-W{name}" for name in WARNINGS.split())]
# Headers that an earlier manual named, and that programs therefore include.
ONCE_NAMED = [
    "dist/agreement.hpp",
    "io/checkpoint.hpp",
    "vision/augment.hpp",
    "vision/coco_evaluator.hpp",
    "vision/coco_results.hpp",
    "vision/datasets/image_set.hpp",
    "vision/datasets/splits.hpp",
    "vision/generated_scenes.hpp",
    "vision/input_format.hpp",
    "vision/resize.hpp",
]


class GuestTest(unittest.TestCase):
    def succeed(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr[:5000])

    def test_a_step_after_other_headers(self):
        program = Path(self.enterContext(tempfile.TemporaryDirectory())) / "guest"
        self.succeed(*cached(), "clang++-16", *FLAGS, "-c", HERE / "guest.cpp", "-o", f"{program}.o")
        self.succeed("clang++-16", f"{program}.o", "-o", program, "-lz", "-ljpeg", "-lpng", "-lpugixml")
        self.succeed(program)

    def test_gcc_has_no_warning(self):
        self.succeed(*cached(), "g++", *FLAGS, "-fsyntax-only", HERE / "guest.cpp")

    def test_each_header_of_the_manual_is_enclosed(self):
        pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("tests/release/manual/*")]
        named = re.findall(r"<sampan/([\w/]+\.\w+)>", "".join(page.read_text() for page in pages))
        headers = [ROOT / "include/sampan" / name for name in {*named, *ONCE_NAMED}]
        headers = [header for header in headers if header.exists()]
        self.assertGreater(len(headers), 40)
        for header in headers:
            includes = re.findall(r"^#include <(.*)>", header.read_text(), re.MULTILINE)
            with self.subTest(header=header.name):
                self.assertEqual(includes[0], "sampan/core/begin_header.inc")
                self.assertEqual(includes[-1], "sampan/core/end_header.inc")


if __name__ == "__main__":
    if not (shutil.which("clang++-16") and EIGEN.exists() and Path("/usr/include/X11/Xlib.h").exists()):
        print("skipped: it needs Clang 16, Eigen and Xlib's headers")
        sys.exit(77)
    unittest.main(argv=sys.argv[:1])
