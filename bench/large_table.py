"""Trains SimNet with a huge table on four servers, resumes it, and serves it from one process."""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STEPS = 40
# Runs its arguments, and prints their peak resident memory.
MEASURE = (
    "import resource, subprocess, sys; status = subprocess.call(sys.argv[1:]);"
    "print(f'peak {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 // 10**6} MB'); sys.exit(status)"
)


def write_inputs(folder: Path, rows: int) -> None:
    draw = random.Random(0)
    # From all over the table, but few enough to recur: a step then depends on the rows that earlier ones have updated.
    words = [str(draw.randrange(rows)) for _ in range(20_000)]

    def text() -> str:
        return " ".join(draw.choices(words, k=12))

    (folder / "train").write_text("".join(f"{text()}\t{text()}\t{text()}\n" for _ in range(128 * STEPS)))
    (folder / "test").write_text("".join(f"{i // 2}\t{i % 2}\t{text()}\t{text()}\n" for i in range(400)))
    config = {
        "net": {"module_name": "bow", "emb_dim": 128, "bow_dim": 128},
        "loss": {"module_name": "hinge_loss", "margin": 0.1},
        "optimizer": {"class_name": "AdamOptimizer", "learning_rate": 0.001, "lazy_mode": True},
        "task_mode": "pairwise",
        "train_file_path": "train",
        "test_file_path": "test",
        "result_file_path": "results",
        "model_path": "model",
        "dict_size": rows,
        "epoch_num": 1,
        "batch_size": 64,
    }
    (folder / "config.json").write_text(json.dumps(config))


def run(title: str, folder: Path, command: list[str]) -> str:
    """Returns the last test scores that it printed."""
    start = time.monotonic()
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        sys.exit(f"{title} failed:\n{done.stdout}")
    peaks: dict[str, int] = {}
    for role, peak in re.findall(r"^(?:\[(\w+) \d+\] )?peak (\d+) MB", done.stdout, re.MULTILINE):
        peaks[role or "process"] = max(peaks.get(role or "process", 0), int(peak))
    memory = ", ".join(f"{peak} MB in a {role}" for role, peak in sorted(peaks.items()))
    print(f"{title:12}{time.monotonic() - start:5.0f} s; at most {memory}", flush=True)
    return str(re.findall(r"test auc .*", done.stdout)[-1])


def losses(path: Path) -> list[float]:
    return [record["loss"] for record in map(json.loads, path.read_text().splitlines()) if "loss" in record]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, required=True, help="the folder of simnet_cpu and sampan_launch")
    parser.add_argument("--rows", type=int, default=5_000_000, help="each takes 2 kB of memory and 6 kB of disk")
    options = parser.parse_args()
    programs = options.bin.resolve()
    simnet = [sys.executable, "-c", MEASURE, str(programs / "simnet_cpu"), "--conf_file_path=config.json"]
    job = [str(programs / "sampan_launch"), "--servers=4", "--trainers=2", "--", *simnet, "--update_method=pserver"]
    in_parts = [*job, "--metrics_file=parts", "--checkpoint_dir=saved", "--resume"]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder, options.rows)
        unbroken = run("unbroken", folder, [*job, "--metrics_file=whole"])
        run("first half", folder, [*in_parts, f"--iterations={STEPS // 2}"])
        resumed = run("resumed", folder, in_parts)
        served = run("served", folder, [*simnet, "--task_type=predict"])
        found = losses(folder / "parts")
        if len(found) != STEPS or found != losses(folder / "whole") or not unbroken == resumed == served:
            sys.exit(f"the runs differ in their losses or their scores: {unbroken}; {resumed}; {served}")
    print(f"All {STEPS} losses are those of the unbroken run, and the served model has its test scores.")


if __name__ == "__main__":
    main()
