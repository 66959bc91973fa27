"""The test vectors of mmcv and pytorch_cluster."""

import json
import math

import pytest
import torch
from torch.nn.functional import pad
from torch.testing import assert_close

import ascend3d
from ascend3d import pointnet2
from ascend3d.data import batch2offset
from ascend3d.testing import Execution

FLOATS = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
EXECUTIONS = pytest.mark.parametrize("execution", ["cpu", "ascend910b"])


@pytest.fixture
def vectors(shared_data):
    """Yields each case's inputs, parameters, expected outputs and tolerance."""

    def tensors(values, dtype):
        given = {name: torch.tensor(value, dtype=torch.float64) for name, value in values.items()}
        is_index = ("idx", "cnt", "batch", "ptr", "pairs")
        return {
            name: value.to(torch.int32 if any(word in name for word in is_index) else dtype)
            for name, value in given.items()
        }

    def read(name, dtype=torch.float32):
        cases = json.loads((shared_data / "vectors" / f"{name}.json").read_text())["cases"]
        assert cases
        for case in cases:
            inputs, expected = (tensors(case[part], dtype) for part in ("inputs", "expected"))
            yield inputs, case["params"], expected, {"atol": case["atol"], "rtol": 0}

    return read


def cluster_stack(inputs, points, batch):
    """pytorch_cluster's plane points and batch vector as 3-D points and offsets."""
    clouds = inputs.get(batch, torch.zeros(len(inputs[points]), dtype=torch.int32))
    return pad(inputs[points], (0, 1)), batch2offset(clouds)


def pairs(idx):
    return {(query, point) for query, row in enumerate(idx.tolist()) for point in row if point >= 0}


@FLOATS
@EXECUTIONS
def test_ball_query(vectors, dtype, execution):
    for inputs, params, expected, close in vectors("ball_query", dtype):
        with Execution(execution).active():
            idx = pointnet2.ball_query(*params.values(), inputs["xyz"], inputs["new_xyz"])
        assert_close(idx, expected["idx"], **close)


@FLOATS
@EXECUTIONS
def test_ball_query_stacked(vectors, dtype, execution):
    for inputs, params, expected, close in vectors("ball_query_stacked", dtype):
        names = ("xyz", "new_xyz", "xyz_batch_cnt", "new_xyz_batch_cnt")
        with Execution(execution).active():
            idx = pointnet2.ball_query(0, *params.values(), *(inputs[name] for name in names))
        assert_close(idx, expected["idx"], **close)


@EXECUTIONS
def test_radius_stacked(vectors, execution):
    for inputs, params, expected, _ in vectors("radius_stacked"):
        xyz, offset = cluster_stack(inputs, "x", "batch_x")
        centers, new_offset = cluster_stack(inputs, "y", "batch_y")
        with Execution(execution).active():
            idx = pointnet2.ball_query(
                0, *params.values(), xyz, centers, offset=offset, new_offset=new_offset
            )
        assert pairs(idx) == set(map(tuple, expected["pairs"].tolist()))


@EXECUTIONS
def test_fps(vectors, execution):
    for inputs, params, expected, close in vectors("fps"):
        with Execution(execution).active():
            idx = pointnet2.furthest_point_sample(inputs["xyz"], params["npoint"])
        assert_close(idx, expected["idx"], **close)


@EXECUTIONS
def test_fps_stacked(vectors, execution):
    for inputs, params, expected, close in vectors("fps_stacked"):
        xyz, offset = cluster_stack(inputs, "x", "batch")
        counts = [math.ceil(n * params["ratio"]) for n in ascend3d.data.offset2bincount(offset)]
        with Execution(execution).active():
            idx = pointnet2.furthest_point_sample(
                xyz, offset=offset, new_offset=torch.tensor(counts).cumsum(0)
            )
        if "idx" in expected:
            assert_close(idx, expected["idx"], **close)
        else:
            assert_close(idx.sort().values, expected["idx_sorted"], **close)


@FLOATS
def test_fps_with_dist(vectors, dtype):
    for inputs, params, expected, close in vectors("fps_with_dist", dtype):
        idx = pointnet2.furthest_point_sample_with_dist(inputs["dist"], params["npoint"])
        assert_close(idx, expected["idx"], **close)


@FLOATS
def test_knn(vectors, dtype):
    for inputs, params, expected, close in vectors("knn", dtype):
        xyz, centers = inputs["xyz"], inputs["new_xyz"]
        assert_close(pointnet2.knn(params["k"], xyz, centers), expected["idx"], **close)
        assert_close(pointnet2.knn(params["k"], xyz.mT, centers.mT, True), expected["idx"], **close)


def test_knn_stacked(vectors):
    for inputs, params, expected, _ in vectors("knn_stacked"):
        xyz, offset = cluster_stack(inputs, "x", "batch_x")
        centers, new_offset = cluster_stack(inputs, "y", "batch_y")
        idx = pointnet2.knn(params["k"], xyz, centers, offset=offset, new_offset=new_offset)
        assert pairs(idx) == set(map(tuple, expected["pairs"].tolist()))


@FLOATS
def test_three_nn(vectors, dtype):
    for inputs, _, expected, close in vectors("three_nn", dtype):
        found = pointnet2.three_nn(inputs["unknown"], inputs["known"])
        assert_close(found, (expected["dist"], expected["idx"]), **close)


@FLOATS
def test_three_interpolate(vectors, dtype):
    for inputs, _, expected, close in vectors("three_interpolate", dtype):
        assert_close(pointnet2.three_interpolate(*inputs.values()), expected["output"], **close)


@FLOATS
def test_gather_points(vectors, dtype):
    for inputs, _, expected, close in vectors("gather_points", dtype):
        assert_close(pointnet2.gather_points(*inputs.values()), expected["output"], **close)


@FLOATS
def test_group_points(vectors, dtype):
    for inputs, _, expected, close in vectors("group_points", dtype):
        features = inputs["features"].requires_grad_()
        output = pointnet2.grouping_operation(features, inputs["idx"])
        if "output" in expected:
            assert_close(output, expected["output"], **close)
        else:
            output.backward(inputs["grad_output"])
            assert_close(features.grad, expected["grad_features"], **close)


@FLOATS
def test_group_points_stacked(vectors, dtype):
    for inputs, _, expected, close in vectors("group_points_stacked", dtype):
        names = ("features", "idx", "features_batch_cnt", "idx_batch_cnt")
        output = pointnet2.grouping_operation(*(inputs[name] for name in names))
        assert_close(output, expected["output"], **close)
