"""No launch beats the chip's cube peak, vector peak or memory bandwidth."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import ascend3d
from ascend3d.chips import CHIPS
from ascend3d.sim.report import Run
from ascend3d.sim.timing import model_for
from ascend3d.testing.workloads import BALL_QUERY_WORKLOADS
from tests.timing import records
from tests.timing.bounds import MACS_PER_CYCLE, assert_within_physical_bounds, memory_cycles

MB = 1024 * 1024


@pytest.fixture
def checked_launches(monkeypatch):
    """Holds every launch of the test to the bounds that its own record implies."""
    add_launch = Run.add_launch

    def checking(run, name, cores, sites):
        assert_within_physical_bounds(run.chip, cores)
        return add_launch(run, name, cores, sites)

    monkeypatch.setattr(Run, "add_launch", checking)


def test_point_kernels(soc, checked_launches):
    workload = replace(BALL_QUERY_WORKLOADS[0], clouds=4, centers=64)
    xyz, centers = workload.inputs()
    with ascend3d.simulate(soc) as run:
        ascend3d.ball_query(xyz, centers, 0.0, workload.radius, workload.sample_num)
        ascend3d.furthest_point_sample(xyz.transpose(1, 2), 32)
    query, sample = run.launches
    assert query.cycles >= memory_cycles(run.chip, centers.nbytes)
    assert sample.cycles >= memory_cycles(run.chip, xyz.nbytes)


@pytest.mark.parametrize(
    ("x_shape", "weight_shape"),
    [((1, 64, 128, 128), (64, 64, 3, 3)), ((2, 384, 124, 216), (16, 384, 1, 1))],
    ids=["bound by the cube", "bound by memory"],
)
def test_convolution_against_its_shapes(x_shape, weight_shape, checked_launches):
    pytest.importorskip("cannbotdsl")
    x, weight = (torch.ones(shape, dtype=torch.float16) for shape in (x_shape, weight_shape))
    with ascend3d.simulate("ascend950") as run:
        y = ascend3d.voxel_conv(x, weight)
    assert run.cycles >= y.numel() * weight[0].numel() / MACS_PER_CYCLE / run.chip.cube_cores
    assert run.cycles >= memory_cycles(run.chip, x.nbytes + weight.nbytes)


sizes = st.integers(1, 255)
transfers = st.builds(
    lambda make, size, address, rows, pitch, flags: make(
        size, address, rows=rows, pitch=pitch, flags=flags
    ),
    st.sampled_from([records.load, records.store]),
    st.integers(1, 2048),
    st.integers(0, 64 * MB),
    sizes,
    st.integers(0, 4096),
    st.sampled_from([0, records.BYPASS_L2, records.CONTINUES]),
)
instructions = st.one_of(
    transfers,
    st.builds(records.mmad, sizes, sizes, sizes),
    st.builds(records.vector, st.sampled_from(["Arithmetic", "Compare", "Duplicate"]), sizes),
)


@given(
    chip=st.sampled_from(list(CHIPS.values())),
    program=st.lists(instructions, min_size=1, max_size=30),
    others=st.lists(st.lists(instructions, max_size=5), max_size=8),
    copies=st.integers(1, 70),
)
def test_any_program(chip, program, others, copies):
    kind = "cube" if chip.separate_cores else "vector"
    assert_within_physical_bounds(chip, records.cores(*[program] * copies, *others, kind=kind))


@pytest.mark.parametrize(
    ("constant", "bound"), [("gm_bandwidth", "memory bandwidth"), ("l2_bandwidth", "L2 bandwidth")]
)
def test_the_check_notices_a_model_that_is_too_fast(constant, bound):
    chip, apart = CHIPS["ascend950"], constant == "gm_bandwidth"
    cores = records.cores(
        *([records.load(MB, core * MB * apart)] * (1 if apart else 8) for core in range(64))
    )
    model = model_for(chip)
    assert_within_physical_bounds(chip, cores, model)
    with pytest.raises(AssertionError, match=bound):
        assert_within_physical_bounds(
            chip, cores, replace(model, **{constant: 2 * getattr(model, constant)})
        )
