"""Weights move between Sampan and PyTorch, both ways, and give the same logits."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file, save_model
from torch import nn

TOOL = Path(sys.argv[1]) / "weights_tool"


class Net(nn.Module):
    """The twin of the Net in tools/weights_tool.cpp."""

    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(
            nn.Conv2d(3, 8, (2, 5), padding=1),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.Conv2d(8, 6, (3, 2), stride=2, groups=2, bias=False),
            nn.BatchNorm2d(6),
            nn.Flatten(),
            nn.Linear(96, 7),
        )
        self.embedding = nn.Embedding(11, 7)
        self.norm = nn.LayerNorm(7)
        self.head = nn.Linear(7, 11)
        self.head.weight = self.embedding.weight

    def forward(self, images, ids):
        return self.head(self.norm(self.image(images.permute(0, 3, 1, 2)) + self.embedding(ids)))


class WeightsTest(unittest.TestCase):
    def setUp(self):
        torch.manual_seed(0)
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.theirs = self.folder / "theirs"
        self.ours = self.folder / "ours"
        self.images = torch.randn(16, 8, 10, 3) * 2 + 1
        self.ids, self.labels = torch.randint(11, (16,)), torch.randint(11, (16,))
        save_file({"images": self.images, "ids": self.ids, "labels": self.labels}, self.folder / "inputs")

    def run_tool(self, *weights_in):
        command = [TOOL, self.folder / "inputs", self.ours, self.folder / "logits", *weights_in]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def sampan_logits(self, *weights_in):
        result = self.run_tool(*weights_in)
        self.assertEqual(result.returncode, 0, result.stderr)
        return load_file(self.folder / "logits")["logits"]

    def trained(self):
        net = Net()
        optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
        for _ in range(10):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(self.images, self.ids), self.labels).backward()
            optimizer.step()
        return net

    def assert_logits(self, logits, net):
        torch.testing.assert_close(logits, net.eval()(self.images, self.ids), rtol=1e-4, atol=1e-4)

    def test_sampan_to_pytorch(self):
        logits = self.sampan_logits()
        state = load_file(self.ours)
        net = Net()
        self.assertEqual(state.keys(), net.state_dict().keys())
        net.load_state_dict(state, strict=True)
        self.assertEqual(net.image[4].num_batches_tracked, 10)
        self.assert_logits(logits, net)

    def test_pytorch_to_sampan_and_back_changes_no_bit(self):
        net = self.trained()
        save_model(net, str(self.theirs))  # Keeps one name of the tied weight.
        self.assert_logits(self.sampan_logits(self.theirs), net)
        torch.testing.assert_close(load_file(self.ours), dict(net.state_dict()), rtol=0, atol=0)

    def test_other_precisions_without_batch_counters(self):
        for dtype in (torch.bfloat16, torch.float16, torch.float64):
            with self.subTest(dtype):
                net = self.trained().to(dtype)
                state = {name: value.clone() for name, value in net.state_dict().items() if value.is_floating_point()}
                save_file(state, self.theirs)
                self.assert_logits(self.sampan_logits(self.theirs), net.float())

    def test_torch_save_is_refused_with_the_remedy(self):
        for as_zip in (True, False):
            with self.subTest(as_zip):
                torch.save(Net().state_dict(), self.theirs, _use_new_zipfile_serialization=as_zip)
                result = self.run_tool(self.theirs)
                self.assertEqual(result.returncode, 1)
                self.assertIn("safetensors.torch.save_file", result.stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
