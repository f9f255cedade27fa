#!/usr/bin/env python3
"""Runs sampan_launch on small programs, and watches the real processes."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

LAUNCHER = Path(sys.argv[1]).resolve() / "sampan_launch"
PATIENCE = 60

PRELUDE = """
import json, os, signal, socket, sys, time
env = os.environ
is_server, rank = env.get("TRAINING_ROLE") == "PSERVER", int(env.get("PADDLE_TRAINER_ID", -1))
signal.alarm(120)
"""
# It leaves a grandchild in a session of its own. Both are deaf to SIGTERM, and say who they are.
STUBBORN = """
signal.signal(signal.SIGTERM, signal.SIG_IGN)
parent = os.getppid()
if os.fork() == 0:
    os.setsid()
os.write(1, f"{os.getpid()} {parent}\\n".encode())
time.sleep(120)
"""


def command(flags, code):
    return [LAUNCHER, *flags.split(), "--", sys.executable, "-I", "-S", "-u", "-c", PRELUDE + code]


def run(flags, code, *arguments, **options):
    return subprocess.run([*command(flags, code), *arguments], capture_output=True, timeout=PATIENCE, **options)


def by_label(output):
    lines = {}
    for line in output.decode().split("\n")[:-1]:
        label, _, text = line.removeprefix("[").partition("] ")
        lines.setdefault(label, []).append(text)
    return lines


def state(pid):
    """R, S, T and so on; Z once it has ended."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


class LaunchTest(unittest.TestCase):
    def start(self, flags, code, lines):
        """The launcher, and the words after the label in its first lines."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        job = self.enterContext(subprocess.Popen(command(flags, code), bufsize=0, start_new_session=True, **pipes))
        self.addCleanup(job.kill)
        words = []
        for _ in range(lines):
            self.assertTrue(select.select([job.stdout], [], [], PATIENCE)[0])
            words.append(job.stdout.readline().decode().split()[2:])
        return job, words

    def assert_soon(self, wanted, pids):
        deadline = time.monotonic() + PATIENCE
        while any(state(pid) not in wanted for pid in pids):
            self.assertLess(time.monotonic(), deadline, [state(pid) for pid in pids])
            time.sleep(0.02)

    def environments(self, flags):
        stale = {"RANK": "7", "TRAINING_ROLE": "PSERVER", "PADDLE_PSERVERS": "old", "SLURM_PROCID": "7", "KEPT": "yes"}
        code = """
if port := env.get("PADDLE_PORT") or (rank == 0 and env.get("MASTER_PORT")):
    socket.create_server(("127.0.0.1", int(port))).close()
print(json.dumps(dict(env)))
"""
        result = run(flags, code, env=os.environ | stale)
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        found = {label: json.loads(lines[0]) for label, lines in by_label(result.stdout).items()}
        for env in found.values():
            self.assertEqual((env["KEPT"], env.get("PADDLE_PSERVERS"), env.get("SLURM_PROCID")), ("yes", None, None))
        return found

    def test_the_variables_of_a_job_with_servers(self):
        found = self.environments("--servers 2 --trainers=3")
        self.assertEqual(sorted(found), ["server 0", "server 1", "trainer 0", "trainer 1", "trainer 2"])
        addresses = ["{POD_IP}:{PADDLE_PORT}".format(**found[f"server {rank}"]) for rank in range(2)]
        self.assertEqual(len(set(addresses)), 2)
        for label, env in found.items():
            role, rank = label.split()
            part = ("PSERVER", None) if role == "server" else ("TRAINER", rank)
            self.assertEqual((env["TRAINING_ROLE"], env.get("PADDLE_TRAINER_ID")), part)
            self.assertEqual((env["TRAINERS"], env["PADDLE_PSERVERS_IP_PORT_LIST"]), ("3", ",".join(addresses)))
            self.assertNotIn("RANK", env)

    def test_the_variables_of_a_collective_job(self):
        found = self.environments("--trainers 2")
        master = "{MASTER_ADDR}:{MASTER_PORT}".format(**found["trainer 0"])
        for rank in "01":
            env = found[f"trainer {rank}"]
            self.assertEqual({env[name] for name in ("RANK", "LOCAL_RANK", "PADDLE_TRAINER_ID")}, {rank})
            self.assertEqual((env["WORLD_SIZE"], env["PADDLE_TRAINERS_NUM"], env["PADDLE_MASTER"]), ("2", "2", master))
            self.assertNotIn("TRAINING_ROLE", env)

    def test_a_job_gets_a_token_of_its_own_unless_it_is_given_one(self):
        def tokens(flags, given):
            result = run(flags, 'print(env["SAMPAN_JOB_TOKEN"])', env=os.environ | {"SAMPAN_JOB_TOKEN": given})
            return {lines[0] for lines in by_label(result.stdout).values()}

        (first,), (second,) = tokens("--trainers 2", ""), tokens("--servers 1 --trainers 2", " ")
        self.assertRegex(first, "^[0-9a-f]{64}$")
        self.assertNotEqual(first, second)
        self.assertEqual(tokens("--trainers 2", "a secret"), {"a secret"})

    def test_arguments_arrive_as_they_are(self):
        arguments = ["", "a b", "$HOME", "*", "'; echo no", "--", "--servers", "two\nlines", "日本"]
        result = run("", "print(json.dumps(sys.argv[1:]))", *arguments)
        self.assertEqual(json.loads(by_label(result.stdout)["trainer 0"][0]), arguments)

    def test_odd_lines(self):
        code = r"""
for piece in b"par", b"tial\n\n", b"\r10%\r20%\r", b"\ndos\r\n", b"x" * (2**20 + 5), b"\n\0last":
    sys.stdout.buffer.write(piece)
    time.sleep(0.02)
sys.stderr.write("apart")
"""
        result = run("--trainers 2", code)
        lines = ["partial", "", "10%", "20%", "dos", "x" * 2**20, "x" * 5, "\0last"]
        self.assertTrue(by_label(result.stdout) == {"trainer 0": lines, "trainer 1": lines})
        self.assertEqual(by_label(result.stderr), {"trainer 0": ["apart"], "trainer 1": ["apart"]})

    def test_lines_stay_whole_and_in_order_on_one_pipe(self):
        code = """
import random
random.seed(rank)
for i in range(300):
    print(i, str(rank) * random.randrange(20000), file=sys.stderr if rank == 1 else sys.stdout)
"""
        output = subprocess.check_output(command("--trainers 3", code), stderr=subprocess.STDOUT, timeout=PATIENCE)
        found = by_label(output)
        self.assertEqual(len(found), 3)
        for label, lines in found.items():
            self.assertEqual([line.rstrip(label[-1]) for line in lines], [f"{i} " for i in range(300)])

    def test_a_failed_collective_job_has_its_say_and_then_ends(self):
        code = """
if rank == 0:
    print("out of luck", file=sys.stderr)
    sys.exit(3)
time.sleep(120)
"""
        result = run("--trainers 2 --grace 0", code)
        self.assertEqual(result.returncode, 3)
        self.assertRegex(result.stderr, rb"(?s)out of luck\nsampan_launch: trainer 0 exited with status 3\n.*SIGTERM")
        result = run("--trainers 2", "time.sleep(rank / 2); print('why'); sys.exit(1)")
        self.assertEqual(by_label(result.stdout), {"trainer 0": ["why"], "trainer 1": ["why"]})

    def test_trainers_outlive_a_trainer_but_not_a_server(self):
        with tempfile.TemporaryDirectory() as folder:
            code = """
if rank == 1:
    open("lost", "w").close()
    os.kill(os.getpid(), signal.SIGKILL)
while not os.path.exists("lost"):
    time.sleep(0.02)
time.sleep(120 if is_server else 0.5)
print("finished")
"""
            result = run("--servers 1 --trainers 2 --grace 0", code, cwd=folder)
        self.assertEqual((result.returncode, result.stdout), (137, b"[trainer 0] finished\n"))
        self.assertIn(b"first, trainer 1 was ended by signal 9", result.stderr)
        result = run("--servers 1 --grace 0", "sys.exit(4) if is_server else time.sleep(120)")
        self.assertEqual(result.returncode, 4)

    def test_each_signal_to_its_group_arrives_once(self):
        code = """
wanted = {signal.SIGUSR1, signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid())
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(number.name)
"""
        job, words = self.start("--servers 1", code, 2)
        pids = [pid for (pid,) in words]
        os.killpg(job.pid, signal.SIGTSTP)
        self.assert_soon("T", [job.pid, *pids])
        os.killpg(job.pid, signal.SIGCONT)
        self.assert_soon("RS", pids)
        for number in (signal.SIGUSR1, signal.SIGINT):
            os.killpg(job.pid, number)
            self.assertEqual([job.stdout.readline().split()[2].decode() for _ in pids], [number.name] * 2)
        os.killpg(job.pid, signal.SIGTERM)
        self.assertEqual((job.communicate(timeout=PATIENCE), job.returncode), ((b"", b""), 0))

    def test_nothing_is_left_behind(self):
        endings = {
            "SIGTERM": (lambda job, _: job.terminate(), 137),
            "SIGKILL": (lambda job, _: job.kill(), -9),
            "SIGKILL to its group": (lambda job, _: os.killpg(job.pid, signal.SIGKILL), -9),
            "SIGKILL to the supervisor": (lambda _, supervisor: os.kill(supervisor, signal.SIGKILL), 137),
            "a closed pipe": (lambda job, _: job.stdout.close(), 141),
        }
        for name, (end, status) in endings.items():
            with self.subTest(name):
                job, words = self.start("--servers 1 --grace 0", STUBBORN, 4)
                end(job, int(words[0][1]))
                self.assertEqual(job.wait(PATIENCE), status)
                self.assert_soon("Z", [pid for pair in words for pid in pair])

    def test_a_job_that_succeeds_leaves_no_daemon(self):
        result = run("", "print(pid) if (pid := os.fork()) else (os.setsid(), time.sleep(120))")
        self.assertEqual((result.returncode, state(by_label(result.stdout)["trainer 0"][0])), (0, "Z"))

    def test_a_reader_that_stalls_holds_up_no_signal(self):
        job, [[pid]] = self.start("--grace 1", "print(os.getpid())\nwhile True: print('x' * 9999)", 1)
        with contextlib.suppress(subprocess.TimeoutExpired):
            job.wait(0.5)
        job.terminate()
        self.assertEqual((job.wait(PATIENCE), state(pid)), (143, "Z"))

    def test_bad_usage(self):
        for arguments, status, message in [
            ([], 2, "name the program"),
            (["--trainers", "0", "true"], 2, "--trainers needs a whole number from 1"),
            (["--servers=two", "true"], 2, "not 'two'"),
            (["--servers"], 2, "--servers needs"),
            (["--lr=1", "true"], 2, "no flag named '--lr'"),
            (["--", "./absent"], 127, "cannot run './absent': No such file"),
            (["--", "/"], 126, "cannot run '/'"),
        ]:
            result = subprocess.run([LAUNCHER, *arguments], capture_output=True, text=True, timeout=PATIENCE)
            self.assertEqual(result.returncode, status, arguments)
            self.assertIn(message, result.stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
