"""Forks at the moments at which a worker, or its parent, would otherwise wait for ever."""

import multiprocessing
import os
import subprocess
import sys
import threading

import pytest
import torch

from ascend3d import forks, toolchain, voxel_conv

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

FIRST_CALL = """
import faulthandler, os, sys, threading, time, torch, ascend3d

def query():
    xyz = torch.tensor([[[0.9, 0.5, 0.1, 5], [0] * 4, [0] * 4]])
    assert ascend3d.ball_query(xyz, torch.zeros(1, 1, 3), 0, 1, 5).tolist() == [[[0, 1, 2, 0, 0]]]

def fork():
    if not (child := os.fork()):
        faulthandler.dump_traceback_later(300, exit=True)
        query()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0

threading.Thread(target=query).start()
while "numba" not in sys.modules:
    time.sleep(0.001)
fork()

from numba.core.compiler_lock import global_compiler_lock

def compile_slowly():
    with global_compiler_lock:
        started.set()
        time.sleep(0.2)

started = threading.Event()
threading.Thread(target=compile_slowly).start()
started.wait()
query = global_compiler_lock.acquire
fork()
"""


def test_a_fork_while_another_thread_imports_or_compiles():
    subprocess.run([sys.executable, "-c", FIRST_CALL], check=True)


@pytest.mark.skipif(forks._pause_openmp is None, reason="this OpenMP cannot end its threads")
def test_a_worker_may_use_threads_after_the_parent_has():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert _convolve() == 144
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(_convolve).get(300) == 144
        assert _convolve() == 144
    finally:
        torch.set_num_threads(before)


def _convolve():
    return voxel_conv(torch.ones(1, 16, 128, 128), torch.ones(16, 16, 3, 3)).mean().item()


def test_a_program_gets_the_end_of_its_input_while_a_worker_lives(tmp_path):
    gate, text, results = tmp_path / "gate", "x" * 1_000_000, []
    os.mkfifo(gate)
    program = "import sys; open(sys.argv[1]).read(); print(len(sys.stdin.read()))"
    command = [sys.executable, "-c", program, gate]
    thread = threading.Thread(
        target=lambda: results.append(toolchain.run_program(command, stdin=text).stdout)
    )
    thread.start()
    with gate.open("w") as held:
        reading, writing = os.pipe()
        if not (worker := os.fork()):
            held.close()
            os._exit(len(os.read(reading, 1)))
    thread.join(300)
    finished = list(results)
    os.write(writing, b"x")
    os.waitpid(worker, 0)
    os.close(reading), os.close(writing)
    assert finished == ["1000000\n"]
