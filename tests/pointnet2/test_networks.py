"""Whole networks: eager, simulated, compiled, as GE graphs and in ONNX."""

from collections import Counter

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from torch.testing import assert_close

import ascend3d
from ascend3d import golden
from ascend3d.nn import FeaturePropagation, SetAbstraction
from tests.framework.graphs import ge_graph
from tests.pointnet2.clouds import make, on_x_axis
from tests.pointnet2.networks import FusionSampler, Segmenter

XYZ = make("normal", 0, 2, 60)
NETWORKS = pytest.mark.parametrize("network", [Segmenter, FusionSampler])


def test_set_abstraction_pools_each_ball():
    layer = SetAbstraction([1, 5], 2, radius=1.5, num_sample=4).eval()
    centers, pooled = layer(on_x_axis(0, 1, 9, 8.5), torch.tensor([[[1.0, 2, 3, 4]]]))
    assert torch.equal(centers, on_x_axis(0, 9))
    balls = torch.tensor([[[0, 0, 0, 1], [1, 0, 0, 2]], [[0, 0, 0, 3], [-0.5, 0, 0, 4]]])
    (weight,) = [each for each in layer.parameters() if each.dim() == 4]
    expected = (balls @ weight.flatten(1).T / (1 + 1e-5) ** 0.5).relu().amax(1)
    assert_close(pooled[0].T, expected)


def test_feature_propagation_weighs_by_inverse_distance():
    layer = FeaturePropagation([1, 1]).eval()
    torch.nn.init.ones_(next(layer.parameters()))
    target, source = on_x_axis(0, 1, torch.nan), on_x_axis(0, 4)
    output = layer(target, source, None, torch.tensor([[[10.0, 50.0]]]))
    assert_close(output, torch.tensor([[[10.0, 20.0, 0.0]]]), rtol=1e-4, atol=0)


def test_simulated_kernels_give_the_same_output(soc):
    model = Segmenter().eval()
    with ascend3d.simulate(soc) as run:
        simulated = model(XYZ)
    assert torch.equal(simulated, model(XYZ))
    assert len(run.launches) == 5


@pytest.mark.npu
@NETWORKS
def test_on_the_npu(network):
    model = network().eval()
    expected = model(XYZ)
    assert_close(model.to("npu")(XYZ.to("npu")).cpu(), expected, rtol=1e-2, atol=1e-2)


def test_training_under_autocast_reaches_every_parameter():
    model = Segmenter()
    with torch.autocast("cpu", torch.bfloat16):
        model(XYZ).square().mean().backward()
    assert all(each.grad.isfinite().all() and each.grad.any() for each in model.parameters())


def test_training_compiles_whole():
    model = Segmenter()
    results = []
    for run in (model, torch.compile(model, backend="aot_eager", fullgraph=True)):
        output = run(XYZ)
        results.append((output, torch.autograd.grad(output.square().mean(), model.parameters())))
    assert_close(*results)


def test_one_compiled_graph_takes_every_size():
    model = FusionSampler()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=True)
    assert torch.equal(compiled(XYZ), model(XYZ))
    with torch.compiler.set_stance("fail_on_recompile"):
        other = make("normal", 1, 5, 33)
        assert torch.equal(compiled(other), model(other))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("furthest_point_sample", (XYZ, 5)),
        ("furthest_point_sample_with_dist", (XYZ.mT, 5, True)),
        ("knn", (XYZ, XYZ[:, :7], 5)),
    ],
)
def test_registration(name, arguments):
    torch.library.opcheck(getattr(torch.ops.ascend3d, name), arguments)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_whole_network_is_one_ge_graph(dynamic):
    types = Counter(node.type for node in ge_graph(Segmenter().eval(), XYZ, dynamic=dynamic))
    assert (types["Ascend3dFurthestPointSample"], types["Ascend3dBallQuery"]) == (2, 3)
    assert types["Conv2D"] == 8


def test_fusion_sampling_is_one_ge_graph():
    types = Counter(node.type for node in ge_graph(FusionSampler(), XYZ))
    assert (types["Ascend3dFurthestPointSample"], types["ArgMaxWithValue"]) == (1, 2)


class FurthestPointSample(OpRun):
    op_domain = "ascend3d"

    def _run(self, points_xyz, num_points):
        return (golden.furthest_point_sample(points_xyz, num_points),)


class BallQuery(OpRun):
    op_domain = "ascend3d"

    def _run(self, xyz, center_xyz, min_radius, max_radius, sample_num, **_):
        return (golden.ball_query(xyz, center_xyz, min_radius, max_radius, sample_num),)


@NETWORKS
@pytest.mark.parametrize("dynamo", [True, False])
def test_the_onnx_model_computes_the_same_on_another_cloud(network, dynamo, tmp_path):
    model, path = network().eval(), tmp_path / "model.onnx"
    if dynamo and torch.__version__ < "2.8":
        pytest.skip("this Dynamo exporter does not tell the model that it is being exported")
    if np.__version__ < "2":
        pytest.skip("ONNX's reference evaluator gathers from at most 32 elements on NumPy 1")
    if dynamo:
        options = {"dynamic_shapes": [{1: torch.export.Dim.DYNAMIC}]}
    else:
        options = {"dynamic_axes": {"xyz": {1: "N"}}, "opset_version": 16}
    torch.onnx.export(model, (XYZ,), path, input_names=["xyz"], dynamo=dynamo, **options)
    onnx.checker.check_model(path, full_check=True)
    other = make("normal", 1, 2, 45)
    evaluator = ReferenceEvaluator(str(path), new_ops=[FurthestPointSample, BallQuery])
    (output,) = evaluator.run(None, {"xyz": other.numpy()})
    np.testing.assert_allclose(output, model(other).detach(), atol=1e-5)
