#!/usr/bin/env python3
"""Runs the search for CUDA on made-up installations, under a root that hides this machine's."""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "cmake/HasCuda.cmake"
MULTIARCH = f"{subprocess.check_output(['uname', '-m'], text=True).strip()}-linux-gnu"


class SearchTest(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="sampan cuda "))).resolve()
        self.env = {"PATH": str(self.root / "bin")}

    def write(self, path, content=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(content)

    def nvcc(self, prefix, version="13.0"):
        self.write(f"{prefix}/bin/nvcc", f"#!/bin/sh\necho 'Cuda compilation tools, release {version}, V1'\n")
        (self.root / prefix / "bin/nvcc").chmod(0o755)
        self.write(f"{prefix}/include/cuda_runtime_api.h")
        self.write(f"{prefix}/lib/libcudart_static.a")

    def cublas(self, prefix, major=13, include="include", lib="lib"):
        self.write(f"{prefix}/{include}/cublas_v2.h")
        self.write(f"{prefix}/{lib}/libcublas.so.{major}")

    def cudnn(self, prefix, include="include", lib="lib"):
        self.write(f"{prefix}/{include}/cudnn.h")
        version = "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 1\n#define CUDNN_PATCHLEVEL 2\n"
        self.write(f"{prefix}/{include}/cudnn_version.h", version)
        self.write(f"{prefix}/{lib}/libcudnn.so.9")

    def assert_search(self, found, *expected, flags=()):
        command = [shutil.which("cmake"), f"-DCMAKE_SYSROOT={self.root}", *flags, "-P", SCRIPT]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True)
        report = " ".join((result.stdout + result.stderr).split()).replace(str(self.root), "")
        self.assertEqual(result.returncode == 0, found, report)
        for part in expected:
            self.assertIn(part, report)

    def test_nothing(self):
        self.assert_search(False, "nvcc was not found")

    def test_toolkit_with_system_packages(self):
        self.nvcc("usr/local/cuda", "12.4")
        self.cublas("usr/local/cuda", 12, lib="lib64")
        self.assert_search(False, "cuDNN 9 was not found", "nvidia-cudnn-cu12")
        self.cudnn("usr", f"include/{MULTIARCH}", f"lib/{MULTIARCH}")
        self.assert_search(True, "CUDA 12.4", f"cuDNN 9.1.2 (/usr/lib/{MULTIARCH}/libcudnn.so.9)", "no NCCL")

    def test_conda(self):
        target = f"targets/{MULTIARCH.removesuffix('-gnu')}"
        self.env["CONDA_PREFIX"] = str(self.root / "conda")
        self.nvcc("conda")
        self.cublas("conda", include=f"{target}/include")
        self.cudnn("conda")
        self.assert_search(True, "(/conda/bin/nvcc)", "(/conda/lib/libcudnn.so.9)")

    def test_pip_packages(self):
        self.env["PYTHONPATH"] = str(self.root / "site")
        self.nvcc("site/nvidia/cu13")
        self.cublas("site/nvidia/cu13")
        self.cudnn("site/nvidia/cudnn")
        self.write("site/nvidia/nccl/include/nccl.h", "#define NCCL_MAJOR 2\n#define NCCL_MINOR 3\n")
        self.write("site/nvidia/nccl/lib/libnccl.so.2")
        expected = ["(/site/nvidia/cu13/bin/nvcc)", "(/site/nvidia/cudnn/lib/libcudnn.so.9)", "NCCL 2.3 (/site/"]
        self.assert_search(True, *expected, flags=[f"-DPython3_EXECUTABLE={sys.executable}"])

    def test_a_named_folder_wins(self):
        for prefix in ("usr/local/cuda", "chosen"):
            self.nvcc(prefix)
            self.cublas(prefix)
            self.cudnn(prefix)
        self.cudnn("other")
        flags = [f"-DCUDAToolkit_ROOT={self.root}/chosen", f"-DCUDNN_ROOT={self.root}/other"]
        self.assert_search(True, "(/chosen/bin/nvcc)", "(/chosen/lib/libcublas", "(/other/lib/libcudnn", flags=flags)

    def test_versions_that_do_not_fit(self):
        self.cudnn("opt/cuda")
        self.cublas("opt/cuda", 12)
        self.nvcc("opt/cuda", "11.8")
        self.assert_search(False, "needs 12 or later")
        self.nvcc("opt/cuda", "13.0")
        self.assert_search(False, "has no cuBLAS 13")
        (self.root / "opt/cuda/lib/libcudart_static.a").unlink()
        self.assert_search(False, "has no libcudart_static.a")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
