#!/usr/bin/env python3
"""Runs jobs with parameter servers as real processes on loopback, and kills, stops and cuts them."""

import array
import contextlib
import json
import os
import random
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from pathlib import Path

PROGRAM = Path(sys.argv[1]).resolve() / "pserver_process"
PATIENCE = 120
# A loaded machine must not miss it, where it is not meant to be missed.
SHORT_DEADLINE = 2
RULES = [
    "sgd",
    "momentum",
    "adagrad",
    "decayed_adagrad",
    "rms_prop",
    "adam",
    "adam_w",
    "adamax",
    "lamb",
    "lars_momentum",
    "ftrl",
]


def reserved_address(test):
    """It is held without listening, so that nobody else is given it, and a server can still take it."""
    held = test.enterContext(socket.socket())
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    return held.getsockname()


def until(holds):
    end = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.01)


def largest_difference(a, b):
    assert len(a) == len(b) > 0
    differences = [abs(x - y) for x, y in zip(a, b, strict=True)]
    assert all(each == each for each in differences)
    return max(differences)


class Process:
    def __init__(self, test, variables, options, prefix=()):
        folder = Path(test.enterContext(tempfile.TemporaryDirectory()))
        self.out, self.err, self.weights_file = folder / "out", folder / "err", folder / "weights"
        words = [f"{key}={value}" for key, value in (options | {"weights": self.weights_file}).items()]
        environment = {"PATH": os.environ["PATH"]} | {key: str(value) for key, value in variables.items()}
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen([*prefix, PROGRAM, *words], env=environment, stdout=out, stderr=err)
        test.addCleanup(self.kill)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def wait(self):
        return self.process.wait(PATIENCE)

    def wait_for_halt(self):
        stat = Path(f"/proc/{self.process.pid}/stat")
        until(lambda: stat.read_text().rpartition(")")[2].split()[0] == "T")

    def go_on(self):
        self.process.send_signal(signal.SIGCONT)

    def steps(self):
        return self.out.read_text().count("step ")

    def results(self):
        return json.loads(self.out.read_text().splitlines()[-1])

    def weights(self):
        return array.array("d", self.weights_file.read_bytes())


class Job:
    """By default three trainers, whose batches have 5, 2 and 0 samples in turn, and two servers."""

    def __init__(self, test, servers=2, variables=None, **options):
        self.test = test
        self.addresses = [reserved_address(test) for _ in range(servers)]
        self.options = {"policy": "adam", "batches": "5,2,0", "steps": "6,6,6", "sharded": 1} | options
        self.size = len(self.options["steps"].split(","))
        self.variables = {"TRAINERS": self.size, "FLAGS_rpc_deadline": 1000 * PATIENCE} | (variables or {})

    def start(self, variables, options, addresses=None, prefix=()):
        listed = ",".join(f"{host}:{port}" for host, port in addresses or self.addresses)
        variables = self.variables | {"PADDLE_PSERVERS_IP_PORT_LIST": listed} | variables
        return Process(self.test, variables, self.options | options, prefix)

    def server(self, rank, prefix=()):
        host, port = self.addresses[rank]
        return self.start({"TRAINING_ROLE": "PSERVER", "POD_IP": host, "PADDLE_PORT": port}, {}, prefix=prefix)

    def servers(self):
        return [self.server(rank) for rank in range(len(self.addresses))]

    def trainer(self, rank, variables=None, addresses=None, prefix=(), **options):
        role = {"TRAINING_ROLE": "TRAINER", "PADDLE_TRAINER_ID": rank}
        return self.start(role | (variables or {}), options, addresses, prefix)

    def trainers(self):
        return [self.trainer(rank) for rank in range(self.size)]

    def alone(self):
        """One process on the combined batches."""
        process = Process(self.test, {}, self.options | {"local": 1})
        self.test.succeed(process)
        return process

    def run(self):
        servers, trainers = self.servers(), self.trainers()
        self.test.succeed(*trainers, *servers)
        return trainers


class CuttingRelay:
    """Passes connections on to an address, and cuts each after a seeded number of bytes."""

    def __init__(self, test, target, seed):
        self.listener = test.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.address, self.target, self.random, self.cuts = self.listener.getsockname(), target, random.Random(seed), 0
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                try:
                    far = socket.create_connection(self.target)
                except OSError:
                    near.close()
                    continue
                for ends in (near, far), (far, near):
                    budget = self.random.randrange(100, 600_000)
                    threading.Thread(target=self.pump, args=(*ends, budget), daemon=True).start()

    def pump(self, source, sink, budget):
        with source, contextlib.suppress(OSError):
            while budget > 0 and (piece := source.recv(min(budget, 65536))):
                sink.sendall(piece)
                budget -= len(piece)
            self.cuts += budget == 0
            sink.shutdown(socket.SHUT_RDWR)


class JobTest(unittest.TestCase):
    def succeed(self, *processes):
        for process in processes:
            self.assertEqual(process.wait(), 0, process.err.read_text())

    def fail_with(self, words, *processes):
        for process in processes:
            self.assertEqual(process.wait(), 1, process.err.read_text())
            self.assertRegex(process.err.read_text().splitlines()[-1], words)

    def equal_one_process(self, job, trainers):
        alone = job.alone()
        self.assertLess(largest_difference(trainers[0].weights(), alone.weights()), 1e-9)
        for trainer in trainers:
            self.assertEqual(trainer.weights(), trainers[0].weights())
            for key in "updates", "scale":
                self.assertEqual(trainer.results()[key], alone.results()[key])

    def folder(self):
        return Path(self.enterContext(tempfile.TemporaryDirectory()))


class Synchronous(JobTest):
    def test_every_rule_equals_one_process(self):
        untrained = Job(self, steps="0,0,0").alone().weights()
        for policy in [*RULES, "scaled", "merged"]:
            with self.subTest(policy):
                job = Job(self, policy=policy, steps="4,4,4")
                trainers = job.run()
                self.equal_one_process(job, trainers)
                self.assertGreater(largest_difference(trainers[0].weights(), untrained), 1e-4)

    def test_a_table_that_trainers_hold(self):
        job = Job(self, policy="lamb", sharded=0)
        self.equal_one_process(job, job.run())

    def test_unequal_amounts_of_data(self):
        job = Job(self, policy="scaled", batches="5,2,3", steps="2,7,0")
        self.equal_one_process(job, job.run())

    def test_servers_that_are_dealt_nothing(self):
        job = Job(self, servers=7, policy="scaled")
        self.equal_one_process(job, job.run())

    def test_any_start_order(self):
        job = Job(self)
        starts = [lambda: job.trainer(2), lambda: job.server(1), lambda: job.trainer(1), lambda: job.trainer(0)]
        started = []
        for start in [*starts, lambda: job.server(0)]:
            started.append(start())
            time.sleep(0.2)
        self.succeed(*started)
        self.equal_one_process(job, [started[3], started[2], started[0]])

    def test_a_server_holds_64_trainers(self):
        job = Job(self, servers=1, policy="sgd", batches=",".join(["1"] * 64), steps=",".join(["2"] * 64))
        self.equal_one_process(job, job.run())

    def test_cut_connections_change_no_bit(self):
        unbroken = Job(self, policy="scaled").run()[0].weights()
        for variables in {}, {"SAMPAN_JOB_TOKEN": "a secret of some length"}:
            job = Job(self, policy="scaled", variables=variables)
            relays = [CuttingRelay(self, address, seed) for seed, address in enumerate(job.addresses)]
            trainers = [job.trainer(rank, addresses=[each.address for each in relays]) for rank in range(3)]
            self.succeed(*job.servers(), *trainers)
            self.assertGreater(sum(each.cuts for each in relays), 3)
            self.assertEqual(trainers[1].weights(), unbroken)


class Faults(JobTest):
    def hasty_job(self, **options):
        return Job(self, variables={"FLAGS_rpc_deadline": 1000 * SHORT_DEADLINE}, **options)

    def halted(self, job, rank=1, step=4):
        """The job's servers and trainers, once one of those has stopped itself with SIGSTOP."""
        servers = job.servers()
        trainers = [job.trainer(each, halt_at=step if each == rank else -1) for each in range(job.size)]
        trainers[rank].wait_for_halt()
        return servers, trainers

    def fail_soon(self, words, *processes):
        start = time.monotonic()
        self.fail_with(words, *processes)
        self.assertLess(time.monotonic() - start, SHORT_DEADLINE + 5)

    def test_a_killed_trainer_is_named_and_the_job_resumes_exactly(self):
        unbroken = Job(self, policy="scaled", steps="8,8,8").run()[0]
        job = self.hasty_job(policy="scaled", steps="8,8,8", folder=self.folder())
        servers, trainers = self.halted(job)
        trainers[1].kill()
        self.fail_soon("trainer 1", *servers, trainers[0], trainers[2])
        for trainer in job.run():
            self.assertEqual(trainer.results(), unbroken.results() | {"first_step": 3})
            self.assertEqual(trainer.weights(), unbroken.weights())

    def test_a_stalled_trainer_is_named(self):
        servers, trainers = self.halted(self.hasty_job())
        self.fail_soon("trainer 1 has been silent", *servers, trainers[0], trainers[2])

    def test_a_killed_or_stalled_server_is_named(self):
        for fault in signal.SIGKILL, signal.SIGSTOP:
            servers, trainers = self.halted(self.hasty_job())
            servers[1].process.send_signal(fault)
            trainers[1].go_on()
            self.fail_soon("server 1", servers[0], *trainers)

    def test_a_peer_that_never_comes_is_named(self):
        job = self.hasty_job()
        self.fail_soon("trainer 2.* never came", *job.servers(), job.trainer(0), job.trainer(1))
        job = self.hasty_job()
        self.fail_soon("server 1.* never came", job.server(0), *job.trainers())

    def test_a_slow_save_is_not_death(self):
        job = self.hasty_job(steps="1,1,1", folder=self.folder(), slow_save=1300 * SHORT_DEADLINE)
        self.assertEqual(job.run()[2].results()["updates"], 1)

    def test_a_checkpoint_resumes_on_other_servers_and_in_one_process(self):
        # The second saves in the midst of a group, whose gradients only the trainers have.
        for policy, can_be_alone in ("adam", True), ("merged", False):
            unbroken = Job(self, policy=policy).alone().weights()
            saved = self.folder()
            Job(self, policy=policy, steps="3,3,3", folder=saved).run()
            for servers in (1, 3, None) if can_be_alone else (3,):
                copy = shutil.copytree(saved, self.folder() / "copy")
                job = Job(self, servers=servers or 1, policy=policy, folder=copy)
                resumed = job.run()[1] if servers else job.alone()
                self.assertEqual(resumed.results()["first_step"], 3)
                self.assertLess(largest_difference(resumed.weights(), unbroken), 1e-9)

    def test_an_asynchronous_job_names_a_killed_trainer(self):
        servers, trainers = self.halted(self.hasty_job(**{"async": 1}))
        trainers[1].kill()
        self.fail_soon("trainer 1.*tolerate_lost_trainers = true", *servers, trainers[0], trainers[2])

    def test_a_tolerant_job_outlives_a_lost_trainer(self):
        for rank, fault in (0, signal.SIGKILL), (1, signal.SIGSTOP):
            options = {"async": 1, "staleness": 2, "batches": "4,4,4", "steps": "12,12,12", "folder": self.folder()}
            job = self.hasty_job(policy="scaled", tolerate=1, **options)
            servers, trainers = self.halted(job, rank)
            trainers.pop(rank).process.send_signal(fault)
            self.succeed(*trainers, *servers)
            self.assertIn(f"trainer {rank}", servers[0].err.read_text())
            self.assertEqual(trainers[0].weights(), trainers[1].weights())
            self.assertEqual(trainers[0].results()["updates"], 12 + 12 + 4)
            self.assertEqual(job.run()[2].results()["first_step"], 12)


class Asynchronous(JobTest):
    def test_one_trainer_equals_one_process(self):
        for policy in "scaled", "lamb":
            job = Job(self, policy=policy, batches="5", steps="5", **{"async": 1})
            self.equal_one_process(job, job.run())

    def test_it_learns_and_counts_every_update(self):
        trainers = Job(self, batches="8,8,8", steps="20,10,15", **{"async": 1}).run()
        self.assertLess(trainers[0].results()["loss"], Job(self, steps="0,0,0").alone().results()["loss"] / 2)
        for trainer in trainers:
            self.assertEqual(trainer.results()["updates"], 45)
            self.assertEqual(trainer.weights(), trainers[0].weights())

    def test_staleness_is_bounded_only_if_asked(self):
        for staleness, reached in (2, 3 + 2), (-1, 9):
            job = Job(self, batches="2,2", steps="9,9", staleness=staleness, **{"async": 1})
            servers, fast, slow = job.servers(), job.trainer(0), job.trainer(1, halt_at=3)
            slow.wait_for_halt()
            until(lambda fast=fast, reached=reached: fast.steps() >= reached)
            time.sleep(0.3)
            self.assertEqual(fast.steps(), reached)
            slow.go_on()
            self.succeed(fast, slow, *servers)


class Access(JobTest):
    def test_peers_that_differ_are_refused_and_the_job_goes_on(self):
        job = Job(self)
        servers, first = job.servers(), job.trainer(0, halt_at=1)
        self.fail_with(
            r"trainer 1 has the policy sgd\(0.1\), where server . has the policy adam", job.trainer(1, policy="sgd")
        )
        self.fail_with("where trainer 0 has the parameter 'out.bias'", job.trainer(1, biasless=1))
        self.fail_with("where trainer 0 has 'table.weight' on the servers", job.trainer(1, sharded=0))
        self.fail_with("number of trainers is 4", job.trainer(1, {"TRAINERS": 4}))
        self.fail_with("is asynchronous on the trainer", job.trainer(1, **{"async": 1}))
        others = [job.trainer(1), job.trainer(2)]
        first.wait_for_halt()
        self.fail_with("another process is already trainer 2", job.trainer(2))
        with socket.create_connection(job.addresses[0], PATIENCE) as future:
            future.sendall(b"SAMPANPS" + struct.pack("<I", 99) + bytes(60))
            self.assertIn(b"protocol version is 99", future.makefile("rb").read())
        first.go_on()
        self.succeed(first, *others, *servers)
        self.equal_one_process(job, [first, *others])

    def test_strangers_are_dropped_and_logged(self):
        for variables in {}, {"SAMPAN_JOB_TOKEN": "a secret of some length"}:
            job = Job(self, variables=variables)
            servers, trainers = job.servers(), [job.trainer(0, halt_at=2), job.trainer(1), job.trainer(2)]
            trainers[0].wait_for_halt()
            for words in (
                b"GET / HTTP/1.1\r\n\r\n",
                random.Random(0).randbytes(5000),
                b"SAMPANPS\2\0\0\0" + b"\xff" * 200,
            ):
                logged = servers[0].err.read_text()
                with (
                    socket.create_connection(job.addresses[0], PATIENCE) as stranger,
                    contextlib.suppress(ConnectionError),
                ):
                    stranger.sendall(words)
                    stranger.makefile("rb").read()
                until(lambda log=servers[0].err, logged=logged: log.read_text() != logged)
            self.fail_with("token", job.trainer(1, {"SAMPAN_JOB_TOKEN": "some other long secret"}))
            trainers[0].go_on()
            self.succeed(*trainers, *servers)
            self.equal_one_process(job, trainers)

    def test_two_hosts_need_a_token(self):
        """In two network namespaces of the test's own, which reach nothing but each other."""
        names = [f"sampan-{os.getpid()}-{side}" for side in "ab"]
        for name in names:
            if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", name], capture_output=True).returncode:
                self.skipTest("network namespaces cannot be made")
            self.addCleanup(subprocess.run, ["ip", "netns", "delete", name], check=True)
        commands = [f"-n {names[0]} link add wire type veth peer name wire netns {names[1]}"]
        for number, name in enumerate(names, start=1):
            commands += [f"-n {name} address add 192.0.2.{number}/24 dev wire"]
            commands += [f"-n {name} link set {link} up" for link in ("wire", "lo")]
        for command in commands:
            subprocess.run(["ip", *command.split()], check=True)
        hosts = [["ip", "netns", "exec", name] for name in names]

        job = Job(self)
        job.addresses = [("192.0.2.1", 6174), ("192.0.2.2", 6174)]
        self.fail_with("SAMPAN_JOB_TOKEN", job.server(0, hosts[0]), job.trainer(0, prefix=hosts[1]))
        job.variables["SAMPAN_JOB_TOKEN"] = "a secret of some length"
        trainers = [job.trainer(rank, prefix=hosts[rank % 2]) for rank in range(3)]
        self.succeed(job.server(0, hosts[0]), job.server(1, hosts[1]), *trainers)
        self.equal_one_process(job, trainers)


if __name__ == "__main__":
    unittest.main(argv=[sys.argv[0], "--verbose", *sys.argv[2:]])
