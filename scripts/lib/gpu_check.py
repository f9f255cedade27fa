"""The checks of scripts/gpu-check. It needs only Python's standard library."""

import argparse
import ctypes
import importlib.util
import json
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXIT_SKIPPED = 77
SUITES = ["cuda", "tensor", "ops", "nn", "optim", "jobs", "nccl"]
WORKLOADS = ["tiny", "mlp", "cnn", "simnet", "ssd", "gpt"]
LISTED_CASE = re.compile(r"^sampan_add_case\( \[==\[(.*?)\]==\] \[==\[(.*?)\]==\]", re.MULTILINE)
# Relative. The first loss shows only rounding; after it, Adam magnifies rounding in gradients that are near zero.
FIRST_LOSS_TOLERANCE = 1e-4
LATER_LOSS_TOLERANCE = 5e-3
LATER_SSD_TOLERANCE = 0.04  # as in bench/compare.py
DEFAULT_CHECKS = ["doctor", "suite", "training", "sanitizer"]
# Little enough that the failures and the table fit the end of a terminal, which may be all that is kept of a run.
SHOWN_FAILURES = 5
SHOWN_CHARACTERS = 1500

Row = tuple[str, str, str]  # what was checked; "passed", "FAILED", "skipped" or "not reached"; details


class CheckError(Exception):
    pass


class OutOfTimeError(Exception):
    pass


class Runner:
    """Runs programs until a deadline, logs what they print, and keeps that of the first failures."""

    def __init__(self, programs: Path, scratch: Path, log: Path) -> None:
        self.programs, self.scratch, self.log = programs, scratch, log
        self.seconds = self.deadline = 0.0
        self.failures: list[str] = []

    def start_check(self, title: str, seconds: float) -> None:
        self.seconds, self.deadline = seconds, time.monotonic() + seconds
        self.say(f"==> {title}")

    def write_log(self, text: str) -> None:
        with self.log.open("a") as log:
            log.write(f"{text}\n")

    def say(self, text: str) -> None:
        print(text, flush=True)
        self.write_log(text)

    def keep_failure(self, title: str, output: str) -> None:
        # Catch2 says what failed first. Any other program says it last.
        assertion = re.search(r"^.*: FAILED:", output, re.MULTILINE)
        shown = output[assertion.start() :][:SHOWN_CHARACTERS] if assertion else output[-SHOWN_CHARACTERS:]
        self.failures.append(f"--- {title}\n{shown.strip()}")

    def attempt(self, *command: object, limit: float = 600, is_ours: bool = True) -> tuple[int | None, str]:
        """The exit status and all that the program printed. The status is None if it had too little time.

        One of our programs counts as hung, and fails, once it has had its limit or half of the check's time.
        """
        words = [str(word) for word in command]
        seconds = min(limit, self.deadline - time.monotonic())
        if seconds <= 0:
            return None, ""
        # In tests/, where the test programs look for their stored cases.
        with subprocess.Popen(
            words, cwd=ROOT / "tests", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
        ) as process:
            try:
                printed = process.communicate(timeout=seconds)[0]
                status: int | None = process.returncode
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                printed = process.communicate()[0] + f"\nstopped after {seconds:.0f} s".encode()
                status = process.returncode if is_ours and seconds >= min(limit, self.seconds / 2) else None
        output = printed.decode(errors="replace")
        self.write_log(f"$ {' '.join(words)}\n{output}\nexit status {process.returncode}\n")
        return status, output

    def run(self, *command: object) -> str:
        return self.require_success(Path(str(command[0])).name, *self.attempt(*command))

    def require_success(self, name: str, status: int | None, output: str) -> str:
        if status is None:
            raise OutOfTimeError(f"there was no time for {name}")
        if status != 0:
            self.keep_failure(name, output)
            last_line = output.strip().rpartition("\n")[2]
            raise CheckError(f"{name} exited {status}: {last_line}")
        return output


def use_pip_libraries() -> None:
    """Lets the programs find NVIDIA's pip packages, which may hold a machine's only cuDNN and NCCL."""
    folders = [str(lib) for entry in sys.path if entry for lib in sorted(Path(entry).glob("nvidia/*/lib"))]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), *folders]))


def use_packed_libraries(folder: Path) -> None:
    """Only if the machine lacks one of them, because PyTorch would get them too."""
    try:
        for library in folder.glob("*"):
            ctypes.CDLL(library.name)
    except OSError:
        os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(folder)]))


def loss_difference(
    expected: list[float | None], found: list[float | None], later: float = LATER_LOSS_TOLERANCE
) -> float:
    """The largest relative difference, unless one is too large. A loss that is not a number is null in JSON."""
    if not expected or len(expected) != len(found):
        raise CheckError(f"there are {len(found)} losses against {len(expected)}")
    largest = 0.0
    for step, (a, b) in enumerate(zip(expected, found, strict=True), start=1):
        tolerance = FIRST_LOSS_TOLERANCE if step == 1 else later
        if a is None or b is None or not abs(a - b) <= tolerance * abs(a):
            raise CheckError(f"step {step} has the loss {b} against {a}")
        largest = max(largest, abs(a - b) / abs(a))
    return largest


def guarded(title: str, check: Callable[..., tuple[str, str]], *arguments: object) -> Row:
    try:
        return (title, *check(*arguments))
    except OutOfTimeError as error:
        return title, "not reached", str(error)
    except (CheckError, OSError, ValueError) as error:
        return title, "FAILED", str(error)


def doctor(runner: Runner) -> tuple[str, str]:
    status, output = runner.attempt(runner.programs / "sampan_doctor", "--require_gpu")
    print(output, flush=True)
    runner.require_success("sampan_doctor", status, output)
    return "passed", "a step ran on each device"


def suite(runner: Runner, folder: str) -> tuple[str, str]:
    # NCCL's cases are in the program of the jobs, but have a row of their own.
    is_nccl = folder == "nccl"
    program = runner.programs / f"sampan_gpu_{'jobs' if is_nccl else folder}_tests"
    listed = LISTED_CASE.findall(runner.run(program, "--list-for-ctest"))
    cases = [case for case in listed if ("NCCL rank" in case[0]) == is_nccl]
    if is_nccl and not cases:
        return "skipped", "the programs were built without NCCL"
    # A process for each case, because a CUDA error spoils everything after it.
    with ThreadPoolExecutor(min(8, len(os.sched_getaffinity(0)))) as pool:
        results = list(pool.map(lambda case: runner.attempt(program, case[1], limit=60), cases))
    statuses = [status for status, _ in results]
    passed, skipped, not_reached = statuses.count(0), statuses.count(EXIT_SKIPPED), statuses.count(None)
    failed = len(cases) - passed - skipped - not_reached
    for (name, _), (status, output) in zip(cases, results, strict=True):
        if status not in (0, EXIT_SKIPPED, None):
            runner.say(f"failed ({status}): {folder}: {name}")
            runner.keep_failure(f"{folder}: {name}", output)
    counts = f"{passed} passed, {failed} failed, {skipped} skipped"
    if not_reached:
        return "FAILED" if failed else "not reached", f"{counts}, {not_reached} not reached"
    if is_nccl and skipped and not failed:
        return "skipped", f"{passed} passed, but the {skipped} that sum between ranks need two GPUs"
    return "passed" if passed and not failed else "FAILED", counts


def training_command(runner: Runner, steps: int, use_gpu: str) -> list[object]:
    """Also writes the data: noise, with a bright band whose height gives the label away."""
    noise = random.Random(0)
    for split, count in [("train", 8 * steps), ("t10k", 10)]:
        labels = [noise.randrange(10) for _ in range(count)]
        pixels = bytes(noise.randrange(200) + 50 * (i // 56 == label + 2) for label in labels for i in range(784))
        (runner.scratch / f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, count, 28, 28) + pixels)
        (runner.scratch / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, count) + bytes(labels))
    flags = ["--batch_size=8", "--epochs=1", "--lr=1e-4", f"--use_gpu={use_gpu}", f"--data_dir={runner.scratch}"]
    return [runner.programs / "fashion_mnist", *flags, f"--weights={runner.scratch / 'weights'}"]


def training(runner: Runner) -> tuple[str, str]:
    def losses(use_gpu: str) -> list[float | None]:
        metrics = runner.scratch / f"metrics-{use_gpu}"
        runner.run(*training_command(runner, 8, use_gpu), f"--metrics_file={metrics}")
        return [line["loss"] for line in map(json.loads, metrics.read_text().splitlines()) if "loss" in line]

    return "passed", f"the losses are within {loss_difference(losses('false'), losses('true')):.0e} of the CPU's"


def sanitizer(runner: Runner) -> tuple[str, str]:
    program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not program:
        return "skipped", "compute-sanitizer is not installed"
    # Sampan checks every status itself, and cuDNN provokes some on purpose.
    flags = ["--tool=memcheck", "--error-exitcode=1", "--report-api-errors=no"]
    status, output = runner.attempt(program, *flags, *training_command(runner, 2, "true"))
    if "Device not supported" in output:
        return "skipped", "compute-sanitizer does not support this device"
    return "passed", runner.require_success("compute-sanitizer", status, output).strip().rpartition("\n")[2]


def bench(runner: Runner, workload: str) -> tuple[str, str]:
    """A ratio below its target is shown, but is no failure. Losses that differ are one."""
    folder = runner.scratch / workload
    command = [runner.programs / "sampan_gpu_bench", workload, "--seconds=0.5", f"--save={folder}"]
    eager, captured = (json.loads(runner.run(*command, f"--captured={flag}")) for flag in ("false", "true"))
    if not captured["captured"]:
        raise CheckError("the step was not captured")
    later = LATER_SSD_TOLERANCE if workload == "ssd" else LATER_LOSS_TOLERANCE
    loss_difference(eager["losses"], captured["losses"], later)
    ours = f"eager {eager['ms_per_step']:.3f} ms, captured {captured['ms_per_step']:.3f} ms"
    if not all(map(importlib.util.find_spec, ["torch", "safetensors"])):
        return "skipped", f"{ours}; python3 lacks PyTorch or safetensors, so there is no ratio"

    formats = [False, True] if workload in ("cnn", "ssd") else [False]
    settings = [
        {"channels_last": channels_last, "compiled": compiled, "captured": graph}
        # Compiling ssd would take more than its share of the time.
        for compiled in ((False,) if workload == "ssd" else (False, True))
        for channels_last in formats
        for graph in (False, True)
    ]
    peer = [sys.executable, ROOT / "bench/peers/pytorch.py", workload, f"--load={folder}", "--seconds=0.5"]
    requests = [json.dumps({"threads": 1, "gpu": True} | each) for each in settings]
    status, output = runner.attempt(*peer, *requests, is_ours=False)
    theirs = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    for report in theirs:
        loss_difference(report["losses"], eager["losses"], later)
    details = ours
    if theirs:
        best = min(range(len(theirs)), key=lambda position: theirs[position]["ms_per_step"])
        ms = theirs[best]["ms_per_step"]
        name = ", ".join(key for key, value in settings[best].items() if value) or "eager"
        details += f"; PyTorch {ms:.3f} ms ({name}); {ms / min(eager['ms_per_step'], captured['ms_per_step']):.2f}x"
    if len(theirs) == len(settings):
        return "passed", details
    if status is not None:
        runner.keep_failure(f"PyTorch on {workload}", output)
    details += f"; PyTorch finished {len(theirs)} of its {len(settings)} settings"
    return "not reached" if status is None else "FAILED", details


def check_all(runner: Runner, wanted: list[str], seconds: float) -> list[Row]:
    workloads = [workload for workload in WORKLOADS if workload in wanted] or WORKLOADS * ("bench" in wanted)
    # Each with the share of the remaining time that it may take, so that one that hangs leaves time for the rest.
    checks: list[tuple[str, float, Callable[..., tuple[str, str]], list[str]]] = [
        ("doctor", 0.2, doctor, []),
        *[("suite", 0.4, suite, [folder]) for folder in SUITES],
        ("training", 0.4, training, []),
        ("sanitizer", 0.4 if workloads else 1, sanitizer, []),
    ]
    checks = [check for check in checks if check[0] in wanted]
    checks += [("bench", 1 / (len(workloads) - i), bench, [workload]) for i, workload in enumerate(workloads)]
    deadline = time.monotonic() + seconds
    rows = []
    for name, share, check, arguments in checks:
        title = " ".join([name, *arguments])
        runner.start_check(title, share * (deadline - time.monotonic()))
        rows.append(guarded(title, check, runner, *arguments))
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/gpu-check")
    parser.add_argument("checks", nargs="*")
    parser.add_argument("--bin", type=Path, required=True)
    parser.add_argument("--logs", type=Path, default=ROOT / "build/gpu-check")
    parser.add_argument("--seconds", type=float, default=500)
    options = parser.parse_intermixed_args()
    options.logs.mkdir(parents=True, exist_ok=True)
    use_pip_libraries()

    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        scratch, programs = Path(folder), options.bin.resolve()
        if (archive := programs / "programs.tar.xz").exists():
            programs = scratch / "bin"
            shutil.unpack_archive(archive, programs)
            use_packed_libraries(programs / "lib")
        runner = Runner(programs, scratch, options.logs / "gpu-check.log")
        rows = check_all(runner, options.checks or DEFAULT_CHECKS, options.seconds)

    if runner.failures:
        print("\nThe first failures:", *runner.failures[:SHOWN_FAILURES], sep="\n\n")
    runner.say("")
    for title, verdict, details in rows:
        runner.say(f"{title:14}{verdict:13}{details}")
    verdicts = {verdict for _, verdict, _ in rows}
    failed = "FAILED" in verdicts or verdicts <= {"skipped"}
    outcome = "Not passed" if failed else "No failure, but not finished" if "not reached" in verdicts else "Passed"
    runner.say(f"\n{outcome}, in {time.monotonic() - start:.0f} s. The log is {runner.log}")
    if "not reached" in verdicts:
        print("Name a check or a workload to give it all the time, or raise --seconds.")
    if not options.checks:
        print("The benchmarks are a command of their own: repeat this one with `bench`.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
