#!/usr/bin/env python3
"""Runs pipelines on real MPI ranks. The comparisons with one process are in tools/mpi_pipeline_rank.cpp."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path(sys.argv[1]).resolve() / "mpi_pipeline_rank"


class MpiPipelineTest(unittest.TestCase):
    def run_job(self, ranks, scenario, deadline=60000):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        env = os.environ | {
            "FLAGS_rpc_deadline": str(deadline),
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader",
            "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
            "OMPI_MCA_oob_tcp_if_include": "lo",
            "OMPI_MCA_odls_base_sigkill_timeout": "0",
            "TMPDIR": folder,
        }
        launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "--timeout", "240", "-n", str(ranks)]
        result = subprocess.run(
            [*launcher, PROGRAM, scenario, folder], env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        self.assertNotIn("time limit", result.stdout + result.stderr)
        return result

    def assert_passes(self, ranks, scenario):
        result = self.run_job(ranks, scenario)
        self.assertEqual((result.returncode, result.stdout), (0, "passed\n" * ranks), result.stderr)

    def assert_fails(self, ranks, scenario, message, **options):
        result = self.run_job(ranks, scenario, **options)
        self.assertNotEqual(result.returncode, 0)
        self.assertNotIn("passed", result.stdout)
        self.assertRegex(result.stderr, message)

    def test_three_stages_equal_one_process(self):
        self.assert_passes(3, "three_stages")

    def test_two_pipelines_of_two_stages_equal_one_process_and_resume(self):
        self.assert_passes(4, "two_stages")

    def test_a_mistake_ends_the_job_with_its_cause(self):
        for ranks, scenario, message in [
            (2, "indivisible", "2 ranks do not make whole pipelines of 3 stages"),
            (2, "options", "stage 1 has 2 micro-batches, where stage 0 has 3"),
            (2, "policies", r"stage 1 has the policy gradient_merge\(2\)"),
            (2, "unattached", "call job.attach"),
            (2, "calls", "is in a call of the job.*all stages must make the same calls"),
            (2, "samples", "were given different samples"),
            (4, "label", "77"),
        ]:
            with self.subTest(scenario):
                self.assert_fails(ranks, scenario, message)

    def test_a_stalled_stage_ends_the_job(self):
        self.assert_fails(2, "stop", "rank 1 has been silent", deadline=3000)

    def test_a_killed_stage_ends_the_job(self):
        self.assert_fails(2, "kill", "signal 9|rank 1 has")


if __name__ == "__main__":
    if shutil.which("mpirun") is None:
        sys.exit(77)
    unittest.main(argv=sys.argv[:1])
