"""The Ascend kernel, on the simulator and as a GE node."""

import numpy as np
import pytest
import torch

import ascend3d
from ascend3d.chips import CHIPS
from ascend3d.framework.ge_types import LAUNCH_TYPE
from ascend3d.op_host.declaration import NoKernelError
from ascend3d.op_host.plan import plan_for
from ascend3d.op_kernel.lowering import lower
from ascend3d.sim import KernelError
from ascend3d.sparse import nn
from ascend3d.sparse.geometry import Geometry
from ascend3d.sparse.topology import Topology
from ascend3d.testing import assert_matches_golden
from ascend3d.testing.cases import Case, built_in_cases
from ascend3d.testing.comparison import compare
from benchmarks.baselines.sparse_conv import gather_matmul_scatter
from benchmarks.sparse_inputs import second_indices
from tests.framework.graphs import ge_graph
from tests.sparse.support import cells, dense_convolution, random_tensor

pytest.importorskip("cannbotdsl")

CASES = [
    case
    for case in built_in_cases("sparse_conv", np.random.default_rng(0))
    if case.dtype != "float32"
]


def first_layer(rows=300, blocks=3, pairs=900, dtype="float16"):
    shapes = [(rows, 4), (16, 27, 4), (pairs, 2), (27, blocks + 1), (16,)]
    return Case("sparse_conv", "first layer", shapes, dtype)


def tensors_of(case):
    return case.tensors(np.random.default_rng(0))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_matches_the_golden_model(case):
    with ascend3d.simulate("ascend950") as run:
        assert_matches_golden(ascend3d.sparse_conv, *tensors_of(case))
    assert len(run.launches) == (not case.problem().is_empty)


@pytest.mark.parametrize(
    ("dtype", "channels", "kernel", "stride", "transposed"),
    [(torch.float16, (1, 1), 1, 1, False), (torch.bfloat16, (41, 9), (3, 1, 1), 2, True)],
)
def test_layers_equal_the_dense_convolution_and_train(dtype, channels, kernel, stride, transposed):
    x = random_tensor(channels=channels[0], reach=4, dtype=dtype)
    layer = nn.SparseConv3d(*channels, kernel, stride, transposed=transposed).to(dtype)
    layer.bias.data = layer.bias.data.float()
    with ascend3d.simulate("ascend950") as run:
        y = layer(x)
        y.jdata.sum().backward()
    wide = [each.detach().double() for each in (x.jdata, layer.weight, layer.bias)]
    dense, origin = dense_convolution(layer, x.grid, *wide, half=6)
    assert compare(y.jdata, dense[cells(y.grid, origin)].numpy()).passed
    assert (layer.bias.grad == y.total_voxels).all()
    assert len(run.launches) == 1


def test_all_frames_share_one_program_without_atomics():
    problems = [first_layer(*sizes).problem() for sizes in ((300, 3, 900), (40_000, 313, 7))]
    small, large = (plan_for(problem, CHIPS["ascend950"]).program for problem in problems)
    assert small == large
    assert "atomic" not in lower(small).source.partition("__global__")[2]


def test_empty_taps_cost_no_gather_and_no_mmad():
    features, weight, pairs, starts, bias = tensors_of(first_layer(blocks=2, pairs=27 * 8))
    weight[:, 1:] = torch.nan  # A product with the zeros of an empty tap would show.
    only_first = pairs[: starts[0, -1]], starts.clamp(max=starts[0, -1])
    with ascend3d.simulate("ascend950") as run:
        y = ascend3d.sparse_conv(features, weight, *only_first, bias)
        ascend3d.sparse_conv(features, weight, pairs, starts, bias)
    assert y.isfinite().all()
    assert run.launches[0].cycles < 0.6 * run.launches[1].cycles


@pytest.mark.parametrize("stride", [1, 2])
def test_is_twice_as_fast_as_gather_matmul_scatter(stride):
    fine = Topology.merging(second_indices(shuffled=False).numpy())[0]
    geometry = Geometry.centered((3, 3, 3), (stride,) * 3)
    table = fine.own_table(geometry) if stride == 1 else fine.reached_coarse(geometry)[1]
    features, weight = torch.randn(fine.count, 64).half(), (torch.randn(64, 27, 64) / 16).half()
    with ascend3d.simulate("ascend950") as ours:
        y = table.convolve(features, weight)
    with ascend3d.simulate("ascend950") as plain:
        expected = gather_matmul_scatter(features, weight, table, submanifold=stride == 1)
    torch.testing.assert_close(y, expected, rtol=0.01, atol=0.02)
    assert plain.cycles >= 2 * ours.cycles
    assert plain.pessimistic_cycles >= 2 * ours.pessimistic_cycles


def test_a_row_out_of_range_fails_the_launch():
    tensors = tensors_of(first_layer())
    tensors[2][5, 0] = 300
    with ascend3d.simulate("ascend950"), pytest.raises(KernelError, match="features"):
        ascend3d.sparse_conv(*tensors)


@pytest.mark.parametrize(("chip", "dtype"), [("ascend910b", "float16"), ("ascend950", "float32")])
def test_the_simulator_never_swaps_in_the_cpu_code(chip, dtype):
    with ascend3d.simulate(chip), pytest.raises(NoKernelError):
        ascend3d.sparse_conv(*tensors_of(first_layer(dtype=dtype)))


@pytest.mark.parametrize(
    ("chip", "dtype", "has_kernel"),
    [
        ("ascend950", "float16", True),
        ("ascend950", "float32", False),
        ("ascend910b", "float16", False),
    ],
)
def test_ge_gets_the_kernel_or_built_in_operators(chip, dtype, has_kernel):
    nodes = ge_graph(ascend3d.sparse_conv, *tensors_of(first_layer(dtype=dtype)), soc=chip)
    types = {node.type for node in nodes}
    assert (LAUNCH_TYPE in types) == has_kernel
    assert any("MatMul" in name for name in types) != has_kernel


def test_ge_gets_the_operators_node_for_frames_of_any_size():
    nodes = ge_graph(
        ascend3d.sparse_conv, *tensors_of(first_layer()), dynamic=True, soc="ascend950"
    )
    assert "Ascend3dSparseConv" in {node.type for node in nodes}
