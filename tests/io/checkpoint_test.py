"""Python opens a checkpoint, finds it as docs/reference/formats.md describes, and writes one that Sampan loads."""

import subprocess
import sys
import tempfile
import unittest
import zlib
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import nn

TOOL = Path(sys.argv[1]) / "checkpoint_tool"
TYPE_NAMES = {torch.float32: "F32", torch.float64: "F64", torch.int64: "I64", torch.int32: "I32", torch.uint8: "U8"}


def read(path):
    with safe_open(path, "pt") as file:
        return load_file(path), file.metadata()


def signed(tensors, metadata):
    """The metadata with every checksum computed afresh."""
    metadata = {key: value for key, value in metadata.items() if not key.startswith("sampan.crc32")}
    for name, tensor in tensors.items():
        metadata[f"sampan.crc32/{name}"] = f"{zlib.crc32(tensor.numpy().tobytes()):08x}"
    fields = [field for entry in sorted(metadata.items()) for field in entry]
    for name in sorted(tensors):
        fields += [name, TYPE_NAMES[tensors[name].dtype], str(list(tensors[name].shape))]
    content = b"".join(field.encode() + b"\0" for field in fields)
    return metadata | {"sampan.crc32": f"{zlib.crc32(content):08x}"}


class CheckpointTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        subprocess.run([TOOL, self.folder / "ours"], check=True, timeout=60)
        self.tensors, self.metadata = read(self.folder / "ours")

    def load_in_sampan(self, metadata):
        save_file(self.tensors, self.folder / "theirs", metadata)
        command = [TOOL, self.folder / "again", self.folder / "theirs"]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    def test_pytorch_takes_the_model(self):
        layers = [nn.Conv2d(2, 3, (1, 2)), nn.BatchNorm2d(3), nn.ReLU(), nn.Flatten(), nn.Dropout(), nn.Linear(12, 2)]
        net = nn.Sequential(*layers)
        net.load_state_dict({k.removeprefix("model/"): v for k, v in self.tensors.items() if k.startswith("model/")})
        self.assertEqual(net[1].num_batches_tracked, 4)

    def test_the_metadata_and_checksums_are_as_documented(self):
        expected = {
            "sampan.checkpoint": "1",
            "sampan.objects": "model,optimizer,loader,model2,optimizer2,model3,optimizer3,loader2,"
            "step,note,limit,later,random",
            "sampan.models": "model,model2,model3,later",
            "limit/value": "bits:7ff0000000000000",
            "model/frozen/0.bias": "integer:1",
            "loader/epoch": "integer:1",
            "loader/batch": "integer:1",
            "note/value": 'text:舢板 "1"\n',
        }
        self.assertEqual({key: self.metadata[key] for key in expected}, expected)
        self.assertEqual(signed(self.tensors, self.metadata), self.metadata)

    def test_plain_weights_have_the_same_checksums(self):
        tensors, metadata = read(Path(__file__).parents[1] / "models/cases/matcher-v2.safetensors")
        header_checksum = metadata.pop("sampan.weights_crc32")
        self.assertEqual(signed(tensors, metadata), metadata | {"sampan.crc32": header_checksum})

    def test_a_file_that_python_wrote_again_loads(self):
        result = self.load_in_sampan(self.metadata)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual((self.folder / "again").read_bytes(), (self.folder / "ours").read_bytes())

    def test_an_edit_needs_new_checksums(self):
        self.tensors["model/5.bias"] = torch.tensor([3.0, 4.0])
        self.assertIn("'model/5.bias' does not match its checksum", self.load_in_sampan(self.metadata).stderr)
        self.assertEqual(self.load_in_sampan(signed(self.tensors, self.metadata)).stderr, "")
        self.assertEqual(load_file(self.folder / "again")["model/5.bias"].tolist(), [3, 4])

    def test_nonsense_with_sound_checksums_is_refused(self):
        for key, value, cause in [
            ("loader/epoch", "integer:-1", "epoch -1"),
            ("loader/batch", "integer:99", "other batches"),
            ("loader/epoch", "integer:1x", "has the value"),
            ("loader/epoch", "text:1", "no integer 'epoch'"),
            ("loader/\x1b[2J", "text:", r"only in the file: '\x1b[2J'"),
            ("stranger/value", "integer:1", "belongs to no object"),
            ("sampan.objects", "model,,", "lists the name"),
            ("sampan.checkpoint", "one", "its version is 'one'"),
        ]:
            with self.subTest(key=key, value=value):
                result = self.load_in_sampan(signed(self.tensors, self.metadata | {key: value}))
                self.assertEqual(result.returncode, 1)
                self.assertIn(cause, result.stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
