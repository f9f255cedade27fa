"""TensorBoard's own reader finds what was logged."""

import io
import math
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from PIL import Image
from tensorboard.backend.event_processing import plugin_event_accumulator
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

BIN = Path(sys.argv[1])


class TensorBoardTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory())) / "new folder" / "run"
        cls.refusals = subprocess.run([BIN / "tensorboard_tool", folder], check=True, capture_output=True, text=True)
        cls.events = EventAccumulator(str(folder), size_guidance={"histograms": 0, "images": 0}).Reload()

    def scalars(self, tag):
        return [(event.step, event.value) for event in self.events.Scalars(tag)]

    def test_a_resumed_run_replaces_the_steps_after_its_checkpoint(self):
        self.assertEqual(self.scalars("loss/train"), [(1, 1), (2, 0.5), (3, -3)])
        served = plugin_event_accumulator.EventAccumulator(self.events.path).Reload()
        self.assertEqual([event.step for event in served.Tensors("loss/train")], [1, 2, 3])

    def test_tags_stay_text_and_steps_keep_64_bits(self):
        self.assertEqual(self.scalars('損失 "a"\n'), [(2**40, math.inf)])

    def test_histograms(self):
        spread, constant, empty = (event.histogram_value for event in self.events.Histograms("weights"))
        self.assertEqual((spread.min, spread.max, spread.num, spread.sum, spread.sum_squares), (-32, 32, 4, 1, 2048.5))
        filled = {limit: count for limit, count in zip(spread.bucket_limit, spread.bucket, strict=True) if count}
        self.assertEqual(filled, {-31: 1, 1: 2, 32: 1})
        self.assertEqual((constant.bucket_limit, constant.bucket), ([7], [2]))
        self.assertEqual(empty.num, 0)

    def test_pictures(self):
        found = []
        for event in self.events.Images("picture"):
            picture = Image.open(io.BytesIO(event.encoded_image_string))
            self.assertEqual(picture.size, (event.width, event.height))
            found.append((picture.mode, picture.size, list(picture.tobytes())))
        grey = ("L", (3, 2), [0, 128, 255, 255, 0, 0])
        self.assertEqual(found, [grey, ("RGB", (1, 2), [1, 2, 3, 4, 5, 6]), ("RGBA", (1, 1), [9, 8, 7, 6])])

    def test_refusals(self):
        lines = self.refusals.stdout.splitlines()
        expected = ["not empty, but got ''", "but got '\\xff'", "but got [1, 1, 2]", "cannot create this folder"]
        self.assertEqual(len(lines), len(expected))
        for line, part in zip(lines, expected, strict=True):
            self.assertIn(part, line)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
