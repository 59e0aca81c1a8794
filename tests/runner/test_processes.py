"""Training in processes of its own: signals, several devices, and real launchers."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import jax
import pytest
from quick import MAZE, MAZE_FLAGS, bits, train

import jaxrl

pytestmark = pytest.mark.skipif(jax.default_backend() != "cpu", reason="a second process would share the GPU")


def command(out, *flags):
    return [sys.executable, "-m", "jaxrl", "train", *MAZE_FLAGS, "--out", str(out), *flags]


def wait_for_a_new_tile(process, out):
    before = len(list(out.glob("tiles/*.npz")))
    while len(list(out.glob("tiles/*.npz"))) == before:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def test_signals_lose_nothing_and_leave_no_lock(tmp_path):
    for number, status in [(signal.SIGTERM, 143), (signal.SIGKILL, -9)]:
        with subprocess.Popen(command(tmp_path, "--seeds", "400"), stderr=subprocess.PIPE) as process:
            wait_for_a_new_tile(process, tmp_path)
            process.send_signal(number)
            assert process.wait() == status
            assert (b"repeat this to resume" in process.stderr.read()) == (number == signal.SIGTERM)
    assert jaxrl.load(tmp_path).missing
    assert bits(train(MAZE, 40, out=tmp_path)) == bits(train(MAZE, 40))


def test_a_reader_that_leaves_early_costs_no_file_and_no_traceback(tmp_path):
    train(MAZE, 2, out=tmp_path)
    with subprocess.Popen(command(tmp_path, "--seeds", "2"), stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
    assert (tmp_path / "maze.png").exists()


def test_four_devices_give_the_bits_of_one(tmp_path):
    subprocess.run(command(tmp_path, "--seeds", "8"), env=os.environ | {"JAX_NUM_CPU_DEVICES": "4"}, check=True)
    assert bits(jaxrl.load(tmp_path)) == bits(train(MAZE, 8))


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs Open MPI")
def test_two_processes_under_mpirun_give_the_bits_of_one(tmp_path):
    as_root = ["--allow-run-as-root"] if os.geteuid() == 0 else []
    launcher = ["mpirun", *as_root, "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-n", "2"]
    done = subprocess.run([*launcher, *command(tmp_path, "--seeds", "8")], capture_output=True, text=True)
    assert sum(map(int, re.findall(r"Trained (\d+)", done.stdout))) == 8, done.stderr
    assert bits(jaxrl.load(tmp_path)) == bits(train(MAZE, 8))


def test_a_truncated_entry_of_the_compile_cache_heals(tmp_path):
    def run(out):
        return subprocess.run(command(tmp_path / out, "--seeds", "2"), capture_output=True, check=True).stderr

    run("first")
    entries = list(Path(os.environ["XDG_CACHE_HOME"]).glob("jaxrl/jit_grade-*-cache"))
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    assert entries and run("second") == b""
    assert min(entry.stat().st_size for entry in entries if entry.exists()) > 100
