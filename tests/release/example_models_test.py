#!/usr/bin/env python3
"""The examples read the models that the release's examples saved, and print what those printed."""

import json
import math
import random
import struct
import subprocess
import sys
import tempfile
import unittest
import zlib
from pathlib import Path

BIN = Path(sys.argv[1]).resolve()
CASES = Path(__file__).resolve().parent / "cases"


def run(name, *flags):
    command = [BIN / f"{name}_cpu", "--use_gpu=false", "--threads=1", *flags]
    return subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True, timeout=300).stdout


def with_weights(header):
    """The whole file. Each tensor repeats some random numbers, of a size that lets the signal through."""
    tensors = json.loads(header[8:])
    del tensors["__metadata__"]
    parts = [header]
    for name, tensor in sorted(tensors.items(), key=lambda item: item[1]["data_offsets"]):
        draw, size = random.Random(name).random, tensor["data_offsets"][1] - tensor["data_offsets"][0]
        is_scale = len(tensor["shape"]) == 1 and name.endswith((".weight", ".running_var"))
        width = 3 / math.sqrt(math.prod(tensor["shape"][1:])) if len(tensor["shape"]) > 1 else 0.2
        period = struct.pack("<1009f", *(is_scale + width * (draw() - 0.5) for _ in range(1009)))
        parts.append((period * (size // len(period) + 1))[:size] if tensor["dtype"] == "F32" else bytes(size))
    return b"".join(parts)


def grey_png(side, step):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + bytes(step * x * y % 256 for x in range(side)) for y in range(side))
    chunks = [b"IHDR" + struct.pack(">2I5B", side, side, 8, 0, 0, 0, 0), b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks))


class ExampleModelsTest(unittest.TestCase):
    def test_gpt(self):
        flags = ["--sample_only", f"--model={CASES / 'gpt-v1.safetensors'}", "--prompt=Le h", "--length=40", "--seed=1"]
        self.assertEqual(run("gpt", *flags, "--temperature=0"), 'Le héron dit "oui".\n\n' * 2 + "Le\n")
        # So hot that each draw depends on all the chances.
        self.assertEqual(run("gpt", *flags, "--temperature=3"), 'Le ht d "on "oi"oui"id.ui".é\nLéronhérui ".Le\n')

    def test_resnet(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "model").write_bytes(with_weights((CASES / "resnet-v1.header").read_bytes()))
        for step, chance in [(0, 0.334), (7, 0.281)]:
            (folder / "picture.png").write_bytes(grey_png(40, step))
            words = run("resnet", f"--weights={folder / 'model'}", "--image_size=32", folder / "picture.png").split()
            self.assertAlmostEqual(float(words[words.index("stripes") - 1]), chance, delta=0.0015)


if __name__ == "__main__":
    if not (BIN / "fit_a_line").exists():
        print("skipped: the examples are not built")
        sys.exit(77)
    unittest.main(argv=sys.argv[:1])
