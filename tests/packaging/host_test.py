#!/usr/bin/env python3
"""Builds the project in host/, which vendors Sampan, states no build type, and opens a plug-in."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from cached import cached

HERE = Path(__file__).resolve().parent
WARNING = "Sampan: no build type"


def run(*command: str | Path) -> str:
    """What it prints, on one line."""
    ours = ("CXXFLAGS", "LDFLAGS", "CMAKE_BUILD_TYPE", "CMAKE_GENERATOR")
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
    if done.returncode != 0:
        raise AssertionError(f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return " ".join((done.stdout + done.stderr).split())


class HostTest(unittest.TestCase):
    def setUp(self) -> None:
        self.build = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="sampan host ")))

    def configure(self, *settings: str) -> str:
        source = [f"-DSAMPAN_FOLDER={HERE.parents[1]}", "-DSAMPAN_CUDA=OFF", "-DSAMPAN_DOWNLOAD=OFF"]
        return run("cmake", "-S", HERE / "host", "-B", self.build, *source, *settings)

    def test_a_plugin_shares_the_context_and_can_be_closed(self) -> None:
        # Clang if possible: a library that GCC has built is seldom unloaded at all.
        compiler = shutil.which("clang++-16") or "c++"
        self.configure(f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_CXX_COMPILER_LAUNCHER={';'.join(cached())}")
        run("cmake", "--build", self.build)
        self.assertEqual(
            run(self.build / "host", self.build / "libplugin.so"),
            "has the seed has NoGrad has the pool its threads keep their code",
        )

    def test_cmake_says_once_that_nothing_is_optimised(self) -> None:
        self.assertNotIn(WARNING, self.configure("-DCMAKE_BUILD_TYPE=Debug"))
        self.assertNotIn(WARNING, self.configure("-DCMAKE_BUILD_TYPE=", "-DCMAKE_CXX_FLAGS=-O2"))
        self.assertNotIn(WARNING, self.configure("-DCMAKE_CXX_FLAGS=", "-DALSO_LINKED=sampan::compiled"))
        self.assertIn(" -O2", (self.build / "sampan/CMakeFiles/sampan_compiled.dir/flags.make").read_text())
        said = self.configure("-DALSO_LINKED=sampan::io")
        self.assertEqual(said.count(WARNING), 1)
        self.assertIn("in plugin, host,", said)
        self.assertNotIn(WARNING, self.configure())

    def test_install_rules_bring_no_cpack_settings(self) -> None:
        self.configure("-DSAMPAN_INSTALL=ON")
        self.assertIn("sampan.pc", (self.build / "sampan/cmake_install.cmake").read_text())
        self.assertEqual(list(self.build.rglob("CPack*")), [])
        self.assertNotIn("\nCPACK_", (self.build / "CMakeCache.txt").read_text())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
