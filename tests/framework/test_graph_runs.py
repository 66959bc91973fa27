"""The graphs that the real TorchAir emits, run node by node down to the simulated kernels."""

import sys
import warnings

import pytest
import torch

from ascend3d import pointnet2
from ascend3d.op_host import operators
from ascend3d.toolchain import ToolchainError
from tests.framework import calls
from tests.framework.machine import on_machine
from tests.framework.stand_in.ge import GRAPHS

each_operator = pytest.mark.parametrize("name", [each.name for each in operators()])
each_dsl_operator = pytest.mark.parametrize(
    "name", [each.name for each in operators() if each.kernel.language == "dsl"]
)
static_and_dynamic = pytest.mark.parametrize("sizes", [(7,), (7, 9, 13)], ids=["static", "dynamic"])


def _with_graphs(check, *arguments):
    GRAPHS.clear()
    return check(*arguments), GRAPHS


def our_types(nodes):
    return [node.type for node in nodes if node.type.startswith("Ascend3d")]


@each_operator
@static_and_dynamic
def test_one_compiled_graph_equals_eager_calls_and_the_golden_model(name, sizes):
    call = name, torch.float16, sizes
    results, graphs = on_machine("ascend950", _with_graphs, calls.check_compiled, *call)
    assert [len(our_types(nodes)) for nodes in graphs] == [1]
    eager = on_machine("ascend950", calls.eager_results, *call)
    torch.testing.assert_close(results, eager, rtol=0, atol=0)


@each_dsl_operator
@static_and_dynamic
def test_built_in_nodes_equal_the_golden_model(name, sizes):
    call = name, torch.float32, sizes
    _, graphs = on_machine("ascend950", _with_graphs, calls.check_compiled, *call)
    assert [our_types(nodes) for nodes in graphs] == [[]]


@each_operator
@pytest.mark.parametrize(("unknown", "mark"), [("sizes", -1), ("ranks", -2)])
def test_one_graph_of_ir_nodes_runs_at_several_shapes(name, unknown, mark):
    call = name, torch.float16, (7, 9, 13), unknown
    _, (nodes,) = on_machine("ascend950", _with_graphs, calls.check_built_graph, *call)
    assert {size for node in nodes if node.type == "Data" for size in node.shape} == {mark}


def test_a_convolution_node_runs_the_built_in_on_another_chip():
    on_machine("ascend910b", calls.check_built_graph, "voxel_conv", torch.float16, (7, 9), "sizes")


def _without_ges_python_package(check, *arguments):
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
        patch.setitem(sys.modules, "ge.custom_op", None)
        warnings.simplefilter("always")
        _, graphs = _with_graphs(check, *arguments)
    return graphs, [str(each.message) for each in caught]


def test_before_cann_9_2_a_compiled_convolution_is_the_built_in_and_says_so():
    call = calls.check_compiled, "voxel_conv", torch.float16, (7,)
    (nodes,), messages = on_machine("ascend950", _without_ges_python_package, *call)
    assert not our_types(nodes)
    assert any("CANN 9.2" in message for message in messages)
    call = calls.check_built_graph, "voxel_conv", torch.float16, (7,), "sizes"
    with pytest.raises(ToolchainError, match=r"CANN 9\.2"):
        on_machine("ascend950", _without_ges_python_package, *call)


def _sample_and_group(points):
    picked = pointnet2.furthest_point_sample(points, 6)
    centers = pointnet2.gather_points(points.transpose(1, 2), picked).transpose(1, 2)
    neighbors = pointnet2.ball_query(0.0, 0.3, 4, points, centers)
    return neighbors, pointnet2.grouping_operation(points.transpose(1, 2), neighbors)


def _compiled_sample_and_group(points, dynamic):
    return [each.cpu() for each in calls.compiled(_sample_and_group, dynamic)(points.npu())]


@pytest.mark.parametrize("dynamic", [False, True])
def test_sampling_querying_and_grouping_equal_the_cpu(dynamic):
    points = torch.rand(2, 90, 3, generator=torch.Generator().manual_seed(0))
    results, graphs = on_machine(
        "ascend950", _with_graphs, _compiled_sample_and_group, points, dynamic
    )
    assert [our_types(nodes) for nodes in graphs] == [
        ["Ascend3dFurthestPointSample", "Ascend3dBallQuery"]
    ]
    torch.testing.assert_close(results, list(_sample_and_group(points)), rtol=0, atol=0)
