import json
import math
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
import yaml
from onnx.reference import ReferenceEvaluator

from ascend3d import load_config

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL_BACKBONE = {
    "LAYER_NUMS": [0],
    "LAYER_STRIDES": [2],
    "NUM_FILTERS": [16],
    "UPSAMPLE_STRIDES": [2],
    "NUM_UPSAMPLE_FILTERS": [16],
}
# Each has an opset 18 parser in the ONNX plugins of CANN's ops-nn, ops-math or GE.
ATC_NODES = {
    *("Add", "BatchNormalization", "Cast", "Clip", "Concat", "ConstantOfShape", "Conv"),
    *(
        "DepthToSpace",
        "Div",
        "Expand",
        "Gather",
        "GatherND",
        "Gemm",
        "Less",
        "MatMul",
        "Max",
        "Mul",
    ),
    *("Range", "ReduceMax", "ReduceSum", "Relu", "Reshape", "ScatterND", "Slice", "Squeeze"),
    *("Sub", "Transpose", "Unsqueeze", "Where"),
}


@pytest.fixture
def example(monkeypatch, tmp_path, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments, status=0):
        monkeypatch.setattr(sys, "argv", [name, "--quick", *map(str, arguments)])
        with torch.random.fork_rng():
            assert import_module(name).main() == status
        return "".join(capsys.readouterr())

    return run


def small_config(name, **parts):
    config = load_config(EXAMPLES / "detection" / f"{name}.yaml")
    config["DATA_CONFIG"]["DATA_PROCESSOR"][1]["MAX_NUMBER_OF_VOXELS"] = 3000
    config["MODEL"] |= {"BACKBONE_2D": SMALL_BACKBONE} | parts
    config["MODEL"]["VFE"]["NUM_FILTERS"] = [16]
    Path("small.yaml").write_text(yaml.safe_dump(json.loads(json.dumps(config))))
    return "--config", "small.yaml"


@pytest.mark.parametrize("name", ["pointpillars", "voxelnet"])
def test_defaults(example, name):
    printed = example(name)
    assert "the weights are random" in printed
    assert "backbone_2d.deblocks.2.0" in printed
    assert "network agrees" in printed
    assert ("boxes from random weights" in printed) == (name == "pointpillars")
    assert Path(f"{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("scan", "config", "expected"),
    [
        ("kitti_000000.bin", "kitti_models/pointpillar.yaml", "boxes from random weights"),
        ("lamppost.pcd", "kitti_models/pointpillar.yaml", "fill 0 voxels"),
        ("nuscenes_lidar_top.pcd.bin", "nuscenes_models/cbgs_pp_multihead.yaml", "no boxes"),
    ],
)
def test_real_scans_and_configs(example, shared_data, scan, config, expected):
    scan, config = shared_data / "scans" / scan, shared_data / "cfgs" / config
    assert expected in example("pointpillars", scan, "--config", config)


def test_a_wrong_operator_fails_the_comparison(example, monkeypatch):
    layers = import_module("detection.layers")
    right = layers.VoxelUpsample.forward
    monkeypatch.setattr(layers.VoxelUpsample, "forward", lambda *given: right(*given).flip(3))
    assert "DOES NOT AGREE" in example("pointpillars", *small_config("pointpillars"), status=1)


def test_on_the_simulator(example):
    pytest.importorskip("cannbotdsl")
    middle = {"NUM_FILTERS": [16], "DEPTH_STRIDES": [2], "DEPTH_PADDINGS": [1]}
    config = small_config("voxelnet", BACKBONE_3D=middle)
    printed = example("voxelnet", *config, "--device", "ascend950")
    assert "3 kernel launches take an estimated" in printed


def checkpoint_that_sees_everywhere():
    """OpenPCDet's names. The second anchor of each cell scores 0.73 as a Cyclist."""
    state = {"global_step": torch.zeros(1)}
    for conv, norm, shape in [
        ("vfe.pfn_layers.0.linear", "vfe.pfn_layers.0.norm", (16, 10)),
        ("backbone_2d.blocks.0.1", "backbone_2d.blocks.0.2", (16, 16, 3, 3)),
        ("backbone_2d.deblocks.0.0", "backbone_2d.deblocks.0.1", (16, 16, 2, 2)),
    ]:
        state[f"{conv}.weight"] = torch.zeros(shape)
        state |= torch.nn.BatchNorm1d(16).state_dict(prefix=f"{norm}.")
    logits, residuals, directions = torch.full((6, 3), -9.0), torch.zeros(6, 7), torch.zeros(6, 2)
    logits[1, 2], directions[1, 1] = 1, 1
    residuals[1] = torch.tensor([0.5, -1, 1, math.log(2), 0, 0, -1])
    for name, bias in {"cls": logits, "box": residuals, "dir_cls": directions}.items():
        state[f"dense_head.conv_{name}.weight"] = torch.zeros(bias.numel(), 16, 1, 1)
        state[f"dense_head.conv_{name}.bias"] = bias.flatten()
    return state


def test_a_checkpoint_decodes_to_known_boxes(example):
    config, state = small_config("pointpillars"), checkpoint_that_sees_everywhere()
    torch.save({"model_state": state, "optimizer_state": {"lr": np.float64(1)}}, "epoch.pth")
    printed = example("pointpillars", *config, "--checkpoint", "epoch.pth")
    assert "random" not in printed
    best = next(line for line in printed.splitlines() if "Cyclist" in line).split("|")[2:-1]
    diagonal = math.hypot(3.9, 1.6)  # The first cell's anchor is at (4, -5.12, -1).
    expected = [0.73, 4 + diagonal / 2, -5.12 - diagonal, 0.56, 7.8, 1.6, 1.56, 0.57 + 2 * math.pi]
    assert list(map(float, best)) == pytest.approx(expected, abs=0.006)

    del state["dense_head.conv_box.bias"]
    torch.save(state, "epoch.pth")
    printed = example("pointpillars", *config, "--checkpoint", "epoch.pth", status=2)
    assert "no dense_head.conv_box.bias of shape (42,)" in printed


def test_onnx_has_only_nodes_that_atc_parses_and_ignores_padding(example, monkeypatch):
    script, seen = import_module("pointpillars"), {}
    compare = script.run_and_compare

    def spy(network, plain, inputs, execution):
        seen["inputs"], seen["maps"] = inputs, plain(*inputs)[1:]
        return compare(network, plain, inputs, execution)

    monkeypatch.setattr(script, "run_and_compare", spy)
    example("pointpillars", *small_config("pointpillars"), "--onnx", "model.onnx")
    model = onnx.load("model.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 18)]
    nodes = {node.op_type for node in model.graph.node}
    assert {"ScatterND", "Conv"} <= nodes
    if torch.__version__ >= "2.9":  # The list is of what the Dynamo exporter writes.
        assert nodes <= ATC_NODES
    feeds = {}
    for value, rows, filler in zip(model.graph.input, seen["inputs"], (0, 0, -1), strict=True):
        assert value.type.tensor_type.shape.dim[0].dim_value == 3000 > len(rows) > 0
        feeds[value.name] = np.full((3000, *rows.shape[1:]), filler, rows.numpy().dtype)
        feeds[value.name][-len(rows) :] = rows
    outputs = ReferenceEvaluator(model).run(None, feeds)
    for actual, expected in zip(outputs, seen["maps"], strict=True):
        np.testing.assert_allclose(actual, expected.detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.pcd"], "absent.pcd"),
        (["--device", "gpu"], "device must be"),
        (["--config", EXAMPLES / "detection" / "voxelnet.yaml"], "voxelnet.yaml: "),
    ],
)
def test_bad_input_is_reported(example, arguments, message):
    assert message in example("pointpillars", *arguments, status=2)
