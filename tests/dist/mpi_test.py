#!/usr/bin/env python3
"""Starts tools/mpi_ranks.cpp under mpirun, and kills or stops a rank. Its argument is the folder of built programs."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Iterator
from pathlib import Path

PROGRAM = Path(sys.argv.pop(1)) / "mpi_ranks"
MPIRUN = (
    "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca pml ob1 --mca btl self,vader"
    " --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo"
).split()
# Leaves it to the ranks to notice that one is gone, as srun does by default.
NO_CLEANUP = ["--enable-recovery"]
PATIENCE = 240
DEADLINE_MS = 3000


@contextlib.contextmanager
def started(command: list[str], deadline_ms: int) -> Iterator["subprocess.Popen[str]"]:
    with tempfile.TemporaryDirectory() as folder:
        # Jobs that start at once can clash in Open MPI's shared session folder, and a killed rank leaves files behind.
        variables = {
            "FLAGS_rpc_deadline": str(deadline_ms),
            "OMPI_MCA_orte_tmpdir_base": folder,
            "OMPI_MCA_btl_vader_backing_directory": folder,
        }
        with subprocess.Popen(
            command, env=os.environ | variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process:
            try:
                yield process
            finally:
                process.terminate()


def ranks(count: int, scenario: str, *flags: str) -> list[str]:
    return [*MPIRUN, *flags, "-n", str(count), str(PROGRAM), scenario]


def run(command: list[str], deadline_ms: int = PATIENCE * 1000) -> tuple[int, str]:
    with started(command, deadline_ms) as process:
        output = process.communicate(timeout=PATIENCE)[0]
        return process.returncode, output


def strike(number: signal.Signals, *flags: str) -> tuple[int, str, float]:
    """Sends rank 1 of three a signal in mid-training, and times the rest of the job."""
    with started(ranks(3, "endless", *flags), DEADLINE_MS) as process:
        assert process.stdout is not None
        line = next(line for line in process.stdout if line.startswith("rank 1 is process"))
        os.kill(int(line.split()[-1]), number)
        start = time.monotonic()
        output = process.communicate(timeout=PATIENCE)[0]
        return process.returncode, output, time.monotonic() - start


class MpiTest(unittest.TestCase):
    def assert_passes(self, count: int, result: tuple[int, str]) -> None:
        self.assertEqual((result[0], result[1].count("passed")), (0, count), result[1])

    def test_three_ranks_equal_one_process(self) -> None:
        self.assert_passes(3, run(ranks(3, "equalities")))

    def test_without_mpirun_it_is_a_job_of_one(self) -> None:
        self.assert_passes(1, run([str(PROGRAM), "equalities"]))

    def test_a_program_can_bring_its_own_communicators(self) -> None:
        self.assert_passes(4, run(ranks(4, "own_communicators")))

    def test_a_thread_level_that_forbids_the_calls_is_refused(self) -> None:
        self.assert_passes(2, run(ranks(2, "join", "-x", "MPI_TEST_LEVEL=serialized")))
        status, output = run(ranks(2, "join", "-x", "MPI_TEST_LEVEL=funneled"))
        self.assertNotEqual(status, 0)
        self.assertIn("MPI grants only MPI_THREAD_FUNNELED", output)

    def test_a_slow_rank_is_not_taken_for_dead(self) -> None:
        self.assert_passes(2, run(ranks(2, "slow"), DEADLINE_MS))

    def test_an_exception_on_one_rank_ends_the_job(self) -> None:
        status, output = run(ranks(3, "throw"))
        self.assertNotEqual(status, 0)
        self.assertRegex(output, "the data is bad|rank 1 has failed")

    def test_the_others_hear_of_an_exception_without_the_launcher(self) -> None:
        output = run(ranks(3, "throw", *NO_CLEANUP))[1]
        self.assertEqual(output.count("error: rank 1 has failed"), 2, output)

    def test_a_rank_that_leaves_without_finish_is_named(self) -> None:
        output = run(ranks(3, "leave", *NO_CLEANUP))[1]
        self.assertEqual(output.count("error: rank 1 has failed, stalled or left without job.finish()"), 2, output)

    def test_ranks_that_all_lack_finish_are_shown_the_line(self) -> None:
        self.assertIn("lacks a call of job.finish()", run(ranks(2, "all_leave"))[1])

    def test_a_parameter_that_one_rank_alone_writes_is_refused(self) -> None:
        status, output = run(ranks(2, "write"))
        self.assertNotEqual(status, 0)
        self.assertIn("alike is taken", output)
        self.assertIn("has written 'out.bias', and rank 1 now has other values", output)

    def test_a_sum_of_losses_that_one_weight_cannot_stand_for_is_refused(self) -> None:
        status, output = run(ranks(2, "terms"))
        self.assertNotEqual(status, 0)
        self.assertIn("Loss(a + b, a.weight())", output)

    def test_another_launcher_is_refused(self) -> None:
        status, output = run([str(PROGRAM.with_name("sampan_launch")), "--trainers=2", "--", str(PROGRAM), "slow"])
        self.assertEqual((status, output.count("start them with mpirun -n 2")), (1, 2), output)

    def test_steps_in_another_order_are_refused(self) -> None:
        status, output = run(ranks(2, "disorder"))
        self.assertNotEqual(status, 0)
        self.assertIn("rank 0 steps optimizer 1 of those attached, while rank 1 steps optimizer 2", output)

    def test_a_rank_that_never_joins_ends_the_job(self) -> None:
        status, output = run(ranks(2, "absent"), DEADLINE_MS)
        self.assertNotEqual(status, 0)
        self.assertIn("a rank has not joined the job", output)

    def test_a_killed_rank_ends_the_job(self) -> None:
        self.assertNotEqual(strike(signal.SIGKILL)[0], 0)

    def test_the_others_name_a_killed_rank_without_the_launcher(self) -> None:
        output = strike(signal.SIGKILL, *NO_CLEANUP)[1]
        self.assertEqual(output.count("error: rank 1 has"), 2, output)

    def test_a_stopped_rank_ends_the_job(self) -> None:
        status, output, seconds = strike(signal.SIGSTOP)
        self.assertNotEqual(status, 0)
        self.assertIn("error: rank 1 has", output)
        self.assertLess(seconds, 5 * DEADLINE_MS / 1000)


if __name__ == "__main__":
    if shutil.which("mpirun") is None or not PROGRAM.exists():
        print("skipped: it needs Open MPI")
        sys.exit(77)
    unittest.main()
