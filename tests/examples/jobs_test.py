#!/usr/bin/env python3
"""Runs mobilenet_ssd and simnet as jobs of real processes, on loopback."""

import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import zlib
from pathlib import Path

BIN = Path(sys.argv[1]).resolve()
SIMNET = BIN / "simnet_cpu"
SSD = BIN / "mobilenet_ssd_cpu"
PATIENCE = 600
HASTY = {"FLAGS_rpc_deadline": "6000"}
MPIRUN = ["mpirun", "--oversubscribe", "--allow-run-as-root", "--bind-to", "none"]
OPEN_MPI = {"pml": "ob1", "btl": "self,vader", "btl_vader_single_copy_mechanism": "none", "oob_tcp_if_include": "lo"}
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if not re.match(r"PADDLE_|TRAIN|POD_IP|CPU_NUM|FLAGS_|SLURM_|SAMPAN_JOB|RANK|WORLD_SIZE", name)
} | {f"OMPI_MCA_{name}": value for name, value in OPEN_MPI.items()}


def has_method(method):
    """Whether the build has it."""
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"--update_method={method}", "--iterations=0"]
        done = subprocess.run(
            [SIMNET, *flags], cwd=folder, env=ENVIRONMENT, capture_output=True, text=True, timeout=PATIENCE
        )
    return "this build has no" not in done.stderr


def tensors_in(path):
    content = path.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    header.pop("__metadata__")
    return {
        name: content[start + each["data_offsets"][0] : start + each["data_offsets"][1]]
        for name, each in header.items()
    }


def checksum_of(path):
    return f"{zlib.crc32(b''.join(values for _, values in sorted(tensors_in(path).items()))):08x}"


def checksums(outputs, moment):
    return re.findall(rf"has the weights (\w+) at the {moment}", "".join(outputs))


class JobCase(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, command, variables=None):
        output = self.enterContext(tempfile.TemporaryFile("w+"))
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=ENVIRONMENT | {"OMPI_MCA_orte_tmpdir_base": str(self.folder)} | (variables or {}),
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process, output

    def start_job(self, command, servers, trainers, last_trainer=None, **more):
        """With Paddle's six variables alone. The servers share a port, and come last in the result."""
        holder = self.enterContext(socket.socket())
        holder.bind(("127.0.0.1", 0))
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        hosts = [f"127.0.0.{1 + number}" for number in range(servers)]
        job = {
            "PADDLE_PSERVERS": ",".join(hosts),
            "PADDLE_PORT": str(holder.getsockname()[1]),
            "TRAINERS": str(trainers),
        }
        roles = [{"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": str(rank)} for rank in range(trainers)]
        roles += [{"TRAINING_ROLE": "PSERVER", "POD_IP": host} for host in hosts]
        commands = [command] * (trainers - 1) + [last_trainer or command] + [command] * servers
        return [
            self.start([*each, "--update_method=pserver"], job | role | more)
            for each, role in zip(commands, roles, strict=True)
        ]

    def wait(self, started, statuses=None):
        """Returns what each has printed."""
        found = [process.wait(PATIENCE) for process, _ in started]
        outputs = [os.pread(output.fileno(), 1 << 20, 0).decode() for _, output in started]
        self.assertEqual(found, statuses or [0] * len(started), "\n".join(outputs))
        return outputs

    def run_alone(self, command, status=0):
        return self.wait([self.start(command)], [status])[0]

    def records(self, name, key="loss"):
        lines = (self.folder / name).read_text().splitlines()
        return [record[key] for record in map(json.loads, lines) if key in record]

    def wait_for_step(self, started, name, step):
        log = self.folder / name
        deadline = time.monotonic() + PATIENCE
        while not log.exists() or f'"step":{step}}}' not in log.read_text():
            self.assertLess(time.monotonic(), deadline)
            if started[0][0].poll() is not None:
                self.wait(started)
            time.sleep(0.005)

    def assert_close(self, found, expected, delta=1e-5):
        self.assertTrue(expected)
        self.assertLess(max(abs(one - other) for one, other in zip(found, expected, strict=True)), delta)


class SimNetCase(JobCase):
    def setUp(self):
        super().setUp()
        draw = random.Random(0)

        def text():
            return " ".join(str(draw.randrange(600)) for _ in range(draw.randint(1, 6)))

        # The last batch has one sample, so all trainers but one have none.
        (self.folder / "triples").write_text("".join(f"{text()}\t{text()}\t{text()}\n" for _ in range(37)))
        (self.folder / "ranked").write_text("".join(f"q{i // 3}\t{i % 2}\t{text()}\t{text()}\n" for i in range(12)))

    def simnet(self, name, *flags, **changes):
        config = {
            "net": {"module_name": "bow", "emb_dim": 32, "bow_dim": 16},
            "loss": {"module_name": "hinge_loss", "margin": 0.5},
            "optimizer": {"class_name": "SGDOptimizer", "learning_rate": 0.05},
            "task_mode": "pairwise",
            "train_file_path": "triples",
            "test_file_path": "ranked",
            "model_path": name,
            **{"dict_size": 600, "epoch_num": 2, "batch_size": 12},
        }
        (self.folder / f"{name}.json").write_text(json.dumps(config | changes))
        return [SIMNET, "--threads=1", f"--conf_file_path={name}.json", f"--metrics_file={name}.log", *flags]

    def weights(self, name, epoch=1):
        tensors = tensors_in(self.folder / name / str(epoch) / "model.safetensors")
        return [value for _, values in sorted(tensors.items()) for value in memoryview(values).cast("f")]

    def assert_same_run(self, name, other):
        self.assert_close(self.records(f"{name}.log"), self.records(f"{other}.log"))
        self.assert_close(self.records(f"{name}.log", "auc"), self.records(f"{other}.log", "auc"))
        self.assert_close(self.weights(name), self.weights(other))


class FlagsTest(SimNetCase):
    def test_flags_that_cannot_hold_are_refused(self):
        for flags in (
            ["--update_method=grpc"],
            ["--async_mode=True"],
            ["--tolerate_lost_trainers=True"],
            ["--update_method=nccl2", "--use_gpu=False"],
            ["--for_model_ce=True", "--seed=1"],
            ["--update_method=mpi", "--task_type=predict"],
        ):
            self.assertIn(flags[0].split("=")[0], self.run_alone(self.simnet("run", *flags), status=2))
        self.assertIn("nccl2", self.run_alone(self.simnet("run", "--update_method=nccl2"), status=1))

    def test_several_processes_need_a_method(self):
        variables = {"RANK": "1", "WORLD_SIZE": "2"}
        self.assertIn("--update_method", self.wait([self.start(self.simnet("run"), variables)], [1])[0])
        self.assertIn(
            "--update_method", self.wait([self.start(self.simnet("run", "--update_method=mpi"), variables)], [1])[0]
        )
        self.wait([self.start(self.simnet("run", "--update_method=local"), variables)])

    def test_for_model_ce_ends_with_the_loss_and_the_speed(self):
        output = self.run_alone(self.simnet("run", "--for_model_ce=True", "--async_mode=False", epoch_num=99))
        losses = self.records("run.log")
        self.assertEqual(len(losses), 120)
        self.assertRegex(output, rf"\nloss {losses[-1]:.4f}, [\d.]+ samples a second\n$")
        self.assertEqual(checksums([output], "end"), [checksum_of(self.folder / "run/29/model.safetensors")])


@unittest.skipUnless(has_method("pserver"), "this build has no parameter servers")
class SimNetOnServersTest(SimNetCase):
    def test_a_synchronous_job_equals_one_process(self):
        adam = {"class_name": "AdamOptimizer", "learning_rate": 0.01, "epsilon": 1e-4, "lazy_mode": True}
        for name, changes in {"sgd": {}, "adam": {"optimizer": adam, "stream_buffer": 8}}.items():
            with self.subTest(name):
                self.run_alone(self.simnet(f"{name}-alone", **changes))
                self.wait(self.start_job(self.simnet(name, "--batch_size=4", **changes), 2, 3, CPU_NUM="2"))
                self.assert_same_run(name, f"{name}-alone")
                self.assertEqual(self.records(f"{name}.log.2"), self.records(f"{name}.log"))
                self.assertEqual(self.records(f"{name}.log.2", "auc"), [])

    def test_a_checkpoint_goes_on_with_other_servers_other_trainers_and_in_one_process(self):
        adam = {"class_name": "AdamOptimizer", "learning_rate": 0.01, "epsilon": 1e-4}
        self.run_alone(self.simnet("alone", optimizer=adam))
        command = self.simnet("parts", "--checkpoint_dir=saved", "--resume", optimizer=adam)
        self.run_alone([*command, "--iterations=1"])
        self.wait(self.start_job([*command, "--iterations=3", "--batch_size=6"], 2, 2))
        self.wait(self.start_job([*command, "--iterations=5", "--batch_size=4"], 1, 3))
        self.assertIn("keep the product the same", self.run_alone([*command, "--batch_size=4"], status=1))
        self.run_alone(command)
        self.assert_close(self.records("parts.log"), self.records("alone.log"))
        self.assert_close(self.weights("parts"), self.weights("alone"))

    def test_a_job_that_is_stopped_killed_and_resumed_equals_an_unbroken_one(self):
        flags = ["--batch_size=6", "--resume", "--checkpoint_every=7"]
        command = self.simnet("parts", *flags, "--checkpoint_dir=parts/saved", epoch_num=9999, test_file_path="none")
        started = self.start_job(command, 2, 2)
        self.wait_for_step(started, "parts.log", 3)
        for process, _ in started:
            process.send_signal(signal.SIGTERM)
        steps = re.findall(r"stopped and saved at step (\d+)", "".join(self.wait(started, [143, 143, 0, 0])))
        self.assertEqual(steps, [steps[0]] * 2)

        started = self.start_job(command, 2, 2, **HASTY)
        self.wait_for_step(started, "parts.log", int(steps[0]) + 10)
        started[1][0].kill()
        self.assertIn("trainer 1", self.wait(started, [1, -9, 1, 1])[0])

        epochs = len(self.records("parts.log")) // 4 + 2
        for name in ("parts", "whole"):
            command = self.simnet(
                name, *flags, f"--checkpoint_dir={name}/saved", epoch_num=epochs, test_file_path="none"
            )
            self.wait(self.start_job(command, 2, 2))
        self.assertEqual(self.records("parts.log"), self.records("whole.log"))
        self.assertEqual(self.weights("parts", epochs - 1), self.weights("whole", epochs - 1))

    def test_sigterm_ends_a_server_at_once_without_trainers_and_otherwise_after_their_save(self):
        command = self.simnet("run", "--checkpoint_dir=saved", epoch_num=9999, test_file_path="none")
        trainer, server = self.start_job(command, 1, 1, last_trainer=["true"])
        while b"server 0 of 1" not in os.pread(server[1].fileno(), 1 << 20, 0) and server[0].poll() is None:
            time.sleep(0.005)
        server[0].send_signal(signal.SIGTERM)
        server[0].wait(60)
        self.assertIn("trainer 0 is not there", self.wait([trainer, server], [0, 143])[1])

        started = self.start_job(command, 1, 2)
        self.wait_for_step(started, "run.log", 3)
        started[2][0].send_signal(signal.SIGTERM)
        for output in self.wait(started, [143, 143, 0])[:2]:
            self.assertIn("stopped and saved at step", output)

    def test_an_asynchronous_job_learns_and_outlives_trainer_0(self):
        command = [SIMNET, "--threads=1", "--async_mode=True", "--metrics_file=log", "--checkpoint_dir=saved"]
        started = self.start_job([*command, "--batch_size=32", "--tolerate_lost_trainers=True"], 2, 3, **HASTY)
        self.wait_for_step(started, "log", 5)
        started[0][0].kill()
        outputs = self.wait(started, [-9, 0, 0, 0, 0])
        self.assertGreater(float(re.findall(r"mrr ([\d.]+)", outputs[1])[-1]), 0.9)
        self.assertNotIn("mrr", outputs[2])
        self.assertNotEqual(self.records("log.1"), self.records("log.2"))
        self.assertIn(
            "step-000000210", self.run_alone([SIMNET, "--checkpoint_dir=saved", "--resume", "--batch_size=96"])
        )

    def test_trainers_with_other_data_or_flags_are_refused(self):
        (self.folder / "others").write_text((self.folder / "triples").read_text().replace("1", "2"))
        for other, words in [
            (self.simnet("other", train_file_path="others"), "the checksum of the training data"),
            (self.simnet("run", "--iterations=2"), "the last step = 2"),
        ]:
            started = self.start_job(self.simnet("run"), 1, 2, last_trainer=other, **HASTY)
            for output in self.wait(started, [1, 1, 1])[:2]:
                self.assertIn(words, output)

    def test_the_next_trainer_saves_the_model_if_an_asynchronous_leader_cannot(self):
        (self.folder / "broken").mkdir()
        (self.folder / "broken/1").touch()
        flags = ["--async_mode=True", "--tolerate_lost_trainers=True"]
        other = self.simnet("sound", *flags)
        self.wait(self.start_job(self.simnet("broken", *flags), 1, 2, last_trainer=other), [1, 0, 0])
        self.assertTrue(self.weights("sound"))

    def test_a_loss_that_is_not_finite_stops_every_trainer(self):
        (self.folder / "labelled").write_text("".join(f"{i}\t{i + 1}\t{i % 2}\n" for i in range(24)))
        command = self.simnet(
            "run",
            "--batch_size=2",
            task_mode="pointwise",
            loss={"class_name": "SoftmaxCrossEntropyLoss"},
            train_file_path="labelled",
            optimizer={"class_name": "SGDOptimizer", "learning_rate": 1e38},
        )
        started = self.start_job(command, 1, 2)
        self.assertRegex("".join(self.wait(started[:2], [1, 1])), r"(the loss is \w+|is not finite) at step \d")
        started[2][0].wait(PATIENCE)


@unittest.skipUnless(shutil.which("mpirun") and has_method("mpi"), "this build has no MPI")
class SimNetOnMpiTest(SimNetCase):
    def test_ranks_that_are_resumed_equal_one_process(self):
        self.run_alone(self.simnet("alone", "--for_model_ce=True"))
        flags = ["--update_method=mpi", "--for_model_ce=True", "--batch_size=4", "--checkpoint_dir=saved", "--resume"]
        command = [*MPIRUN, "-n", "3", *self.simnet("ranks", *flags)]
        first = self.run_alone([*command, "--iterations=4"])
        second = self.run_alone(command)
        self.assert_same_run("ranks", "alone")
        self.assertEqual(checksums([second], "start"), checksums([first], "end"))
        self.assertEqual(checksums([second], "end"), [checksum_of(self.folder / "ranks/1/model.safetensors")] * 3)


@unittest.skipUnless(has_method("pserver"), "this build has no parameter servers")
class SsdOnServersTest(JobCase):
    def test_six_processes_train_the_full_network_from_saved_weights(self):
        if "SAMPAN_DATA_SETS" in os.environ:
            data = Path(os.environ["SAMPAN_DATA_SETS"]).resolve() / "bccd"
        else:
            self.run_alone([SSD, "--iterations=0", "--width=0.0625"])
            data = self.folder / "ssd_demo/scenes"
        command = [SSD, f"--data_dir={data}", "--batch_size=4"]
        self.run_alone([*command, "--is_toy=4", "--iterations=1", "--seed=5", "--model_save_dir=saved"])
        saved = checksum_of(self.folder / "saved/best_model/model.safetensors")

        command += ["--pretrained_model=saved", "--async_mode=False", "--for_model_ce=True", "--iterations=20"]
        outputs = self.wait(self.start_job([*command, "--metrics_file=log"], 2, 4))
        self.assertEqual(checksums(outputs, "start"), [saved] * 4)
        last = max((self.folder / "model").glob("[0-9]*")) / "model.safetensors"
        self.assertEqual(checksums(outputs, "end"), [checksum_of(last)] * 4)
        self.assertNotEqual(checksum_of(last), saved)
        losses = self.records("log")
        self.assertEqual(len(losses), 20)
        self.assertLess(sum(losses[-5:]), sum(losses[:5]))
        for output in outputs[:4]:
            self.assertRegex(output, rf"\nloss {losses[-1]:.4f}, [\d.]+ images a second\n$")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[2:])
