#!/usr/bin/env python3
"""Runs the gpt example on small texts, and the tutorial's programs."""

import codecs
import gzip
import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

BIN = Path(sys.argv[1]).resolve()
TEXT = 'Le héron dit "oui".\n\n' * 40
SMALL = ["--use_gpu=false", "--threads=1", "--context=16", "--width=32", "--layers=1", "--batch_size=8"]


class ProgramTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="sampan ü ")))

    def run_program(self, name, *flags, code=0):
        result = subprocess.run([BIN / name, *flags], cwd=self.folder, capture_output=True, text=True, timeout=300)
        self.assertEqual(result.returncode, code, result.stderr)
        return result.stderr if code else result.stdout


class GptTest(ProgramTest):
    def train(self, *flags, content=None, code=0):
        (self.folder / "text").write_bytes(TEXT.encode() if content is None else content)
        return self.run_program("gpt_cpu", *SMALL, "--text=text", *flags, code=code)

    def weights(self):
        return (self.folder / "gpt.safetensors").read_bytes()

    def test_it_learns_a_text_and_goes_on_with_it(self):
        self.train("--steps=150", "--lr=0.01", "--metrics_file=metrics", "--log_dir=logs")
        *steps, evaluation = map(json.loads, (self.folder / "metrics").read_text().splitlines())
        self.assertEqual([line["step"] for line in steps], list(range(1, 151)))
        self.assertLess(evaluation["held_out_loss"], steps[0]["loss"] / 10)
        (events,) = (self.folder / "logs").iterdir()
        self.assertEqual(events.read_bytes().count(b"loss"), 151)

        sample = ["--sample_only", "--prompt=Le h", "--length=36"]
        self.assertEqual(self.run_program("gpt_cpu", *sample, "--temperature=0"), TEXT[:40] + "\n")
        wild = [self.run_program("gpt_cpu", *sample, "--temperature=5", f"--seed={seed}") for seed in (1, 1, 2)]
        self.assertEqual(wild[0], wild[1])
        self.assertNotEqual(wild[0], wild[2])
        self.assertIn("has no 'x'", self.run_program("gpt_cpu", "--sample_only", "--prompt=x", code=1))

    def test_a_resumed_run_equals_an_unbroken_one(self):
        flags = ["--steps=8", "--dropout=0.2", "--length=0"]
        self.train(*flags)
        unbroken = self.weights()
        self.train(*flags, "--iterations=3", "--checkpoint_dir=run")
        self.assertNotEqual(self.weights(), unbroken)
        self.train(*flags, "--resume", "--checkpoint_dir=run")
        self.assertEqual(self.weights(), unbroken)
        self.assertIn(
            "checksum", self.train(*flags, "--resume", "--checkpoint_dir=run", content=2 * TEXT.encode(), code=1)
        )

    def test_however_the_text_is_saved(self):
        self.train("--steps=2", "--length=0")
        clean = self.weights()
        windows = codecs.BOM_UTF8 + TEXT.replace("\n", "\r\n").encode()
        for content in (windows, TEXT.encode("utf-16"), gzip.compress(TEXT.encode())):
            self.train("--steps=2", "--length=0", content=content)
            self.assertEqual(self.weights(), clean)
        self.train("--steps=2", "--length=0", "--encoding=LATIN1", content=TEXT.encode("latin-1"))
        self.assertEqual(self.weights(), clean)

    def test_no_file_is_lost(self):
        self.assertIn("this run reads it", self.train("--model=./text", code=1))
        self.train("--steps=1", "--length=0")
        first = self.weights()
        self.train("--steps=2", "--length=0")
        self.assertEqual((self.folder / "earlier-1.safetensors").read_bytes(), first)

    def test_a_resumed_run_replaces_only_its_own_model(self):
        resume = ["--steps=8", "--length=0", "--checkpoint_dir=run", "--resume"]
        self.train(*resume, "--iterations=1")
        self.train(*resume, "--iterations=2")
        self.assertEqual(list(self.folder.glob("earlier-*")), [])
        self.train("--steps=1", "--length=0", "--seed=1")
        other = self.weights()
        self.train(*resume)
        self.assertEqual((self.folder / "earlier-2.safetensors").read_bytes(), other)

    def test_a_second_run_at_once_is_refused(self):
        command = [BIN / "gpt_cpu", *SMALL, "--steps=100000"]
        with subprocess.Popen(command, cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as first:
            try:
                self.assertIn(b"characters", first.stdout.readline())
                self.assertIn("another run is using it", self.train("--steps=1", code=1))
            finally:
                first.kill()

    def test_output_that_cannot_be_written_fails_the_run_and_reaches_no_file(self):
        command = [BIN / "gpt_cpu", *SMALL, "--steps=1", "--length=1", "--metrics_file=metrics"]
        with Path("/dev/full").open("wb") as full:
            for how in ({"stdout": full}, {"preexec_fn": lambda: os.close(1)}):
                result = subprocess.run(command, cwd=self.folder, stderr=subprocess.PIPE, text=True, timeout=300, **how)
                self.assertEqual(result.returncode, 1)
                self.assertIn("cannot write to standard output", result.stderr)
        self.assertEqual(
            [json.loads(line)["step"] for line in (self.folder / "metrics").read_text().splitlines()], [1] * 4
        )

    def test_no_code_page_is_guessed(self):
        texts = {
            "latin-1": "Le héron",
            "cp1251": "Цапля стоит в воде",
            "cp1250": "Biała czapla śpi",
            "cp1252": "Le héron âgé a déjà été là, près du blé, à 5 €",
            "gbk": "白鹭在水里",
        }
        for encoding, text in texts.items():
            with self.subTest(encoding):
                message = self.train("--steps=1", content=f"A title\n{text}\n".encode(encoding) * 40, code=1)
                self.assertRegex(message, "text: line 2: .* is not UTF-8.*option encoding")

    def test_refusals(self):
        self.assertIn("has no 'Z'", self.train("--prompt=Z", code=1))
        self.assertIn("0 characters are too few", self.train(content=b"", code=1))
        self.assertIn("binary file", self.train(content=b"a\0b", code=1))
        self.assertIn("a multiple of --heads", self.train("--heads=5", code=2))
        self.assertIn("gpt.safetensors", self.run_program("gpt_cpu", "--sample_only", code=1))

    def test_without_a_text(self):
        self.assertIn("generated characters", self.run_program("gpt_cpu", *SMALL, "--steps=1", "--length=1"))


class TutorialTest(ProgramTest):
    def test_each_is_short(self):
        sources = list((Path(__file__).parents[2] / "examples" / "tutorial").iterdir())
        self.assertLess(max(len(source.read_text().splitlines()) for source in sources), 60)

    def test_what_they_print(self):
        self.assertIn("centre [3, 5]", self.run_program("01_gradients"))
        self.assertIn("answers [false,  true,  true, false]", self.run_program("02_own_layer"))
        runs = [self.run_program("03_resume").replace(",", "").split() for _ in range(4)]
        self.assertEqual([words[1] for words in runs], ["1", "2", "3", "4"])
        self.assertLess(float(runs[-1][3]), float(runs[0][3]) / 2)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
