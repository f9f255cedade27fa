"""Runs tools/twin_tool.cpp on tensors."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file


class TwinTest(unittest.TestCase):
    def setUp(self) -> None:
        torch.manual_seed(0)
        torch.set_num_threads(1)
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.printed = ""

    def run_tool(
        self, task: str, weights: Path | dict[str, torch.Tensor], inputs: dict[str, torch.Tensor]
    ) -> dict[str, torch.Tensor]:
        if not isinstance(weights, Path):
            save_file(weights, self.folder / "weights")
            weights = self.folder / "weights"
        save_file({name: tensor.contiguous() for name, tensor in inputs.items()}, self.folder / "inputs")
        command = [Path(sys.argv[1]) / "twin_tool", task, weights, self.folder / "inputs", self.folder / "outputs"]
        result = subprocess.run([str(word) for word in command], capture_output=True, text=True, check=False)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.printed = result.stdout
        outputs: dict[str, torch.Tensor] = load_file(self.folder / "outputs")
        return outputs
