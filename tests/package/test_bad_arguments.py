"""Bad arguments that would otherwise surface as another library's error."""

import numpy as np
import pytest
import torch

import ascend3d
from ascend3d import boxes, pointnet2, sparse

XYZ, ROWS, HUGE = torch.ones(1, 3, 3), torch.ones(3, 7), 10**400
JAGGED = sparse.JaggedTensor(ROWS)
MASK = [{"NAME": "mask_points_and_boxes_outside_range", "REMOVE_OUTSIDE_BOXES": True}]


def grid():
    return sparse.sparse_grid_from_dense(1, (3, 1, 1))


def mask(gt_boxes):
    return ascend3d.DataProcessor(MASK, [0, 0, 0, 1, 1, 1], True, None)({"gt_boxes": gt_boxes})


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("max_radius", lambda: ascend3d.ball_query(XYZ, XYZ, 0, HUGE, 1)),
        ("xyz", lambda: ascend3d.ball_query(XYZ.to_sparse(), XYZ, 0, 1, 1)),
        ("threshold", lambda: boxes.nms(ROWS, ROWS[:, 0], HUGE)),
        ("shapes", lambda: ascend3d.infer_shape("BallQuery", None)),
        ("offset", lambda: ascend3d.offset2batch(torch.tensor([2**50]))),
        ("batch", lambda: ascend3d.batch2offset(torch.tensor([2**50]))),
        ("grid_size", lambda: ascend3d.scatter_pillars(ROWS, ROWS[:, :4], 1, 5)),
        ("gt_boxes", lambda: mask(5)),
        ("gt_boxes", lambda: mask(np.full((1, 7), "1"))),
        ("offset", lambda: pointnet2.knn(1, XYZ[0], offset=["3"])),
        ("points_xyz", lambda: pointnet2.QueryAndGroup(1.0, 1)(XYZ.long(), XYZ)),
        ("ijk", lambda: sparse.sparse_grid_from_ijk([[0, 0, 0]])),
        ("origins", lambda: sparse.sparse_grid_from_points(XYZ[0], origins=HUGE)),
        ("lengths", lambda: sparse.JaggedTensor.from_data_and_lengths(ROWS, 3)),
        ("offsets", lambda: sparse.JaggedTensor.from_data_and_offsets(ROWS, torch.tensor(0))),
        ("dim", lambda: JAGGED.jsum(None)),
        ("data", lambda: JAGGED.to(torch.complex64).jmax()),
        ("tensors", lambda: sparse.jcat(None)),
        ("other", lambda: grid().is_same(None)),
        ("xyz", lambda: grid().points_in_active_voxel(XYZ[0] / 0)),
        ("default_value", lambda: grid().fill_to_grid(ROWS, grid(), None)),
        ("other_data", lambda: sparse.nn.FillToGrid()(sparse.VDBTensor(grid(), ROWS), ROWS)),
    ],
)
def test_the_error_names_the_argument(name, call):
    with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b"):
        call()
