#!/usr/bin/env python3
"""Images are read with either API of libjpeg, without the optional libraries, and beside a program's own stb."""

import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from cached import ROOT, cached

HERE = Path(__file__).resolve().parent
CASES = HERE.parent / "vision" / "cases" / "images" / "optional"
COMPILE = [*cached(), "g++", "-std=c++20", "-Wall", "-Wextra", "-Werror", f"-I{ROOT / 'include'}"]
SOURCE = HERE / "image_user.cpp"
STB = Path("/usr/include/stb/stb_image.h")


class ImageLibrariesTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def output(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr[:5000])
        return done.stdout

    def read_cases(self, *flags):
        self.output(*COMPILE, *flags, "-c", SOURCE, "-o", self.folder / "program.o")
        self.output("g++", self.folder / "program.o", "-o", self.folder / "program", "-lz", "-ljpeg", "-lpng")
        return self.output(self.folder / "program", CASES / "lossy.webp", CASES / "rgb.tif", CASES / "rgb.bmp")

    def test_the_other_api_of_libjpeg(self):
        headers = self.output(*COMPILE, "-M", SOURCE).split()
        config = Path(next(header for header in headers if header.endswith("/jconfig.h"))).read_text()
        version = re.search(r"#define JPEG_LIB_VERSION +(\d+)", config)
        other = f"#define JPEG_LIB_VERSION {80 if version[1] == '62' else 62}\n"
        (self.folder / "jconfig.h").write_text(config.replace(version[0], other))
        # jpeglib.h looks for jconfig.h beside itself first.
        library = Path(next(header for header in headers if header.endswith("/jpeglib.h")))
        (self.folder / "jpeglib.h").write_text(library.read_text())
        self.output(*COMPILE, f"-isystem{self.folder}", "-fsyntax-only", SOURCE)

    def test_an_absent_library_is_named(self):
        said = self.read_cases()
        for kind, package in [("WebP", "libwebp-dev"), ("TIFF", "libtiff-dev"), ("BMP", "libstb-dev")]:
            self.assertRegex(said, f"its format is {kind}.*{package}")

    @unittest.skipUnless(STB.exists(), "stb is not installed")
    def test_a_program_has_its_own_stb(self):
        self.assertIn("rgb.bmp: 21 wide", self.read_cases("-DSAMPAN_WITH_STB", "-DOWN_STB_BEFORE"))
        self.output(*COMPILE, "-DSAMPAN_WITH_STB", "-DOWN_STB_AFTER", "-fsyntax-only", SOURCE)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
