"""Bad input is refused by name."""

import re

import pytest
import torch

from ascend3d import pointnet2 as p
from ascend3d.nn import FeaturePropagation, MultiScaleSetAbstraction, SetAbstraction

XYZ, ROWS, FEATURES = torch.rand(2, 6, 3), torch.rand(6, 3), torch.rand(2, 4, 6)
IDX = torch.zeros(2, 5, 3, dtype=torch.int32)

WRONG_VALUES = {
    "points_xyz must be (B, N, 3), got (2, 3, 6)": lambda: p.furthest_point_sample(XYZ.mT, 2),
    "num_points must be from 0": lambda: p.furthest_point_sample(XYZ, -1),
    "points_xyz must hold at least 1 point": lambda: p.furthest_point_sample(XYZ[:, :0], 1),
    "cloud 1 is empty": lambda: p.furthest_point_sample(ROWS, 1, offset=[6, 6]),
    "num_points or new_offset": lambda: p.furthest_point_sample(ROWS, 1, new_offset=[2]),
    "points_dist must be (B, N, N)": lambda: p.furthest_point_sample_with_dist(XYZ, 2),
    "points_dist must hold": lambda: p.furthest_point_sample_with_dist(XYZ[:, :0, :0], 2),
    "center_xyz must be (B, N, 3)": lambda: torch.ops.ascend3d.knn(XYZ, XYZ[:, :, :2], 1),
    "k must be from 1": lambda: p.knn(0, XYZ),
    "k = 2000000000 is too large for memory": lambda: p.knn(2_000_000_000, XYZ),
    "center_xyz must have the batch size of xyz, 2, got 1": lambda: p.knn(1, XYZ, XYZ[:1]),
    "xyz must be (B, 3, N)": lambda: p.knn(1, XYZ, XYZ, True),
    "new_offset: offset must be sorted": lambda: p.knn(1, ROWS, offset=[6], new_offset=[7, 6]),
    "source must be on cpu": lambda: p.three_nn(XYZ, XYZ.to("meta")),
    "max_radius must be greater": lambda: p.ball_query(2, 1, 4, ROWS, ROWS, [6], [6]),
    "xyz_batch_cnt must add up to": lambda: p.ball_query(0, 1, 4, ROWS, ROWS, [5], [6]),
    "xyz_batch_cnt must not be negative": lambda: p.ball_query(0, 1, 4, ROWS, ROWS, [7, -1], [6]),
    "as many clouds as xyz_batch_cnt": lambda: p.ball_query(0, 1, 4, ROWS, ROWS, [6], [3, 3]),
    "not both": lambda: p.ball_query(0, 1, 4, ROWS, ROWS, [6], [6], offset=[6]),
    "indices must have the batch size": lambda: p.grouping_operation(FEATURES, IDX[:1]),
    "indices_batch_cnt must add up": lambda: p.grouping_operation(ROWS, IDX[0], [6], [4]),
    "weight must have the shape of indices": lambda: p.three_interpolate(FEATURES, IDX, XYZ),
    "with the 6 points of points_xyz": lambda: p.QueryAndGroup(1, 2)(XYZ, XYZ, FEATURES.mT),
    "features must be given when": lambda: p.QueryAndGroup(1, 2, use_xyz=False)(XYZ, XYZ),
    "normalize_xyz needs": lambda: p.QueryAndGroup(None, 2, normalize_xyz=True),
    "return_unique_cnt needs": lambda: p.QueryAndGroup(1, 2, return_unique_cnt=True),
    "fps_mod_list takes D-FPS, F-FPS or FS": lambda: p.PointsSampler([2], ["FPS"]),
    "one entry per range": lambda: p.PointsSampler([2, 2]),
    "-1 only last": lambda: p.PointsSampler([2, 2], ["FS", "FS"], [-1, -1]),
    "must not exceed N = 6": lambda: p.PointsSampler([2], ["D-FPS"], [7])(XYZ, None),
    "features must be given for FS": lambda: p.PointsSampler([2], ["FS"])(XYZ, None),
    "one entry per scale": lambda: MultiScaleSetAbstraction(4, [1, 2], [3], [[0, 4]]),
    "mlp_channels[0] = 7 channels, got 4": lambda: SetAbstraction([7, 8])(XYZ, FEATURES),
    "mlp_channels must hold": lambda: FeaturePropagation([4]),
}
WRONG_TYPES = {
    "points_xyz must be a torch.Tensor": lambda: p.furthest_point_sample(XYZ.numpy(), 2),
    "points_xyz must have a floating-point": lambda: p.furthest_point_sample(XYZ.int(), 2),
    "num_points must be an int, got 0.5": lambda: p.furthest_point_sample(XYZ, 0.5),
    "num_points must be an int, got None": lambda: p.furthest_point_sample(XYZ),
    "k must be an int": lambda: p.knn(2.0, XYZ),
    "new_offset must hold one integer per cloud": lambda: p.knn(1, ROWS, ROWS, offset=[6]),
    "offset must hold integers": lambda: p.knn(1, ROWS, offset=torch.tensor([6.0])),
    "indices must be int32 or int64": lambda: p.grouping_operation(FEATURES, IDX.float()),
}


@pytest.mark.parametrize("message", WRONG_VALUES)
def test_wrong_value(message):
    with pytest.raises(ValueError, match=re.escape(message)):
        WRONG_VALUES[message]()


@pytest.mark.parametrize("message", WRONG_TYPES)
def test_wrong_type(message):
    with pytest.raises(TypeError, match=re.escape(message)):
        WRONG_TYPES[message]()
