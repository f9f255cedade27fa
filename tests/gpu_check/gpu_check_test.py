#!/usr/bin/env python3
"""Runs scripts/gpu-check on made-up programs, to see that its table tells the truth."""

import subprocess
import sys
import tarfile
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/gpu-check"
BIN = Path(sys.argv[1]).resolve()


class GpuCheckTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def install(self, name, commands):
        (self.folder / name).write_text(f"#!/bin/sh\n{commands}\n")
        (self.folder / name).chmod(0o755)

    def install_suite(self, name, *cases):
        """Each case is a command."""
        listing = "".join(f"echo 'sampan_add_case( [==[{case}]==] [==[{case}]==])';" for case in cases)
        self.install(f"sampan_gpu_{name}_tests", f'if [ "$1" = --list-for-ctest ]; then {listing} else $1; fi')

    def assert_table(self, arguments, code, *rows):
        command = [SCRIPT, f"--bin={self.folder}", f"--logs={self.folder}/logs", *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        self.assertEqual(result.returncode, code, result.stdout + result.stderr)
        for row in rows:
            self.assertRegex(result.stdout, row)

    def test_it_goes_on_after_failures_and_a_skip_is_no_pass(self):
        self.install_suite("cuda", "exit 0", "exit 1")
        self.install_suite("tensor", "exit 77")
        self.install_suite("nn", "sleep 100")
        self.install_suite("optim", "exit 0", "exit 77")
        self.install_suite("jobs", "exit 0", "exit 0", ": one NCCL rank", "eval exit 77 # two NCCL ranks")
        self.assert_table(
            ["suite", "--seconds=8"],
            1,
            "suite cuda +FAILED +1 passed, 1 failed",
            "suite tensor +FAILED +0 passed, 0 failed, 1 skipped",
            "suite ops +FAILED .*No such file",
            "suite nn +FAILED +0 passed, 1 failed",
            "suite optim +passed +1 passed, 0 failed, 1 skipped",
            "suite jobs +passed +2 passed",
            "suite nccl +skipped +1 passed, but the 1 ",
        )

    def test_packed_programs(self):
        self.install("sampan_doctor", 'test -f "${LD_LIBRARY_PATH##*:}/libcarried.so.3"')
        with tarfile.open(self.folder / "programs.tar.xz", "w:xz") as archive:
            archive.add(self.folder / "sampan_doctor", "sampan_doctor")
            archive.addfile(tarfile.TarInfo("lib/libcarried.so.3"))
        (self.folder / "sampan_doctor").unlink()
        self.assert_table(["doctor"], 0, "doctor +passed")

    def test_losses_that_differ(self):
        write_loss = '--metrics_file=*) echo "{\\"loss\\": $loss}" >"${flag#*=}";;'
        self.install(
            "fashion_mnist", f"loss=2; for flag; do case $flag in --use_gpu=true) loss=3;; {write_loss} esac; done"
        )
        self.assert_table(["training"], 1, "training +FAILED +step 1 has the loss 3 against 2")

    @unittest.skipUnless((BIN / "model/fashion_mnist").exists(), "the model of CUDA is not built")
    def test_the_example_on_the_model_of_cuda_follows_the_cpu(self):
        (self.folder / "fashion_mnist").symlink_to(BIN / "model/fashion_mnist")
        self.assert_table(["training"], 0, "training +passed")
        self.assertIn("training on cuda:0", (self.folder / "logs/training.log").read_text())


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
