"""The whole MobileNet-SSD has the loss, the gradients and the statistics of its PyTorch twin."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

sys.dont_write_bytecode = True
sys.path.append(str(Path(__file__).parents[2] / "bench"))
from peers.ssd_loss_twin import prior_boxes, ssd_loss  # noqa: E402
from peers.ssd_twin import MobileNetSsd  # noqa: E402

TOOL = Path(sys.argv[1]).resolve() / "ssd_tool"
# Of the loss, and of each tensor's norm. In float, a rectifier near zero can fall the other way; PyTorch's do too.
TOLERANCES = {"double": (1e-7, 1e-6), "float": (1e-5, 5e-2)}


class TwinTest(unittest.TestCase):
    def test_a_training_step(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        torch.manual_seed(0)
        twin = MobileNetSsd()
        self.assertEqual(sum(parameter.numel() for parameter in twin.parameters()), 5_796_089)
        for parameter in twin.parameters():
            if parameter.dim() == 1:
                parameter.data += torch.randn_like(parameter) / 10
        save_file(twin.state_dict(), folder / "weights")

        # A box near a prior of each feature map, so that every head has a gradient; the second image has none.
        counts = [4, 0, 3]
        boxes = prior_boxes()[[500, 1400, 1755, 1857, 1887, 1911, 700]] + torch.rand(7, 4) / 50
        labels = torch.randint(1, 21, (7,))
        images = torch.randn(3, 300, 300, 3)
        save_file(
            {"images": images, "boxes": boxes, "labels": labels, "counts": torch.tensor(counts)}, folder / "batch"
        )
        subprocess.run([TOOL, folder], check=True)

        outputs = twin.double()(images.double().permute(0, 3, 1, 2))
        loss = ssd_loss(*outputs, prior_boxes(), list(boxes.split(counts)), list(labels.split(counts)))
        loss.backward()
        expected = {name: parameter.grad for name, parameter in twin.named_parameters()} | dict(twin.named_buffers())
        for kind, (loss_tolerance, tolerance) in TOLERANCES.items():
            found = load_file(folder / kind)
            self.assertAlmostEqual(found.pop("loss").item() / loss.item(), 1, delta=loss_tolerance)
            self.assertEqual(found.keys(), expected.keys())
            errors = {}
            for name, ours in found.items():
                theirs = expected[name].double()
                self.assertGreater(theirs.norm(), 0, name)
                errors[name] = ((ours.permute(0, 3, 1, 2) if ours.dim() == 4 else ours) - theirs).norm() / theirs.norm()
            worst = max(errors, key=errors.get)
            print(f"{kind}: the largest relative error is {errors[worst]:.1e}, in {worst}")
            self.assertTrue(all(error < tolerance for error in errors.values()))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
