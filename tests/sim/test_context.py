import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from ascend3d.sim import Output, run_kernel, simulate
from ascend3d.sim.context import active_run
from tests.sim.kernels import run_source


def test_blocks_nest_and_end_on_an_error():
    with simulate("ascend950") as outer:
        with pytest.raises(KeyError), simulate("Ascend910B4") as inner:  # noqa: PT012
            assert active_run() is inner
            assert inner.chip.vector_cores == 40
            raise KeyError
        assert active_run() is outer
    assert active_run() is None


def test_other_threads_and_forked_workers_do_not_simulate():
    with simulate("ascend950"):
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(active_run).result() is None
        with multiprocessing.get_context("fork").Pool(1) as workers:
            assert workers.apply(active_run) is None


def test_threads_simulate_at_once():
    text = "__global__ void f(__gm__ int* y, int value) { *y = value; }"

    def echo(value):
        return run_source(text, "f", [Output((), torch.int32), value])[0].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(echo, range(16))) == list(range(16))


def test_run_kernel_needs_a_block():
    with pytest.raises(RuntimeError, match="inside `with simulate"):
        run_kernel("kernel.cpp", "f", [])


def test_importing_the_package_loads_no_more_of_the_simulator():
    code = "import sys, ascend3d; print(*sorted(m for m in sys.modules if 'ascend3d.sim' in m))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["ascend3d.sim", "ascend3d.sim.context"]
