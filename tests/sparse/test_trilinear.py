import pytest
import torch
import torch.nn.functional as F

import ascend3d.sparse as fvdb
from ascend3d.sparse import point_features


@pytest.mark.parametrize("portable", [False, True])
def test_both_routes_equal_grid_sample_across_leaves_and_nodes(portable, monkeypatch):
    if portable:
        monkeypatch.setattr(point_features, "is_readable", lambda _: False)
    torch.manual_seed(0)
    grid = fvdb.sparse_grid_from_dense(1, 12, -3, mask=torch.rand(12, 12, 12) < 0.6)
    points = torch.rand(5000, 3, dtype=torch.float64) * 14 - 4.5
    values = torch.randn(grid.total_voxels, 5, dtype=torch.float64, requires_grad=True)
    dense = grid.read_into_dense(values, -3, 12).movedim(-1, 1)
    where = ((points + 3) / 11 * 2 - 1).flip(1).view(1, 1, 1, -1, 3)
    expected = F.grid_sample(dense, where, align_corners=True).view(5, -1).T
    sampled = grid.sample_trilinear(points, values).jdata
    torch.testing.assert_close(sampled, expected)

    rows = torch.randn_like(sampled)
    (adjoint,) = torch.autograd.grad(expected, values, rows)
    torch.testing.assert_close(torch.autograd.grad(sampled, values, rows)[0], adjoint)
    torch.testing.assert_close(grid.splat_trilinear(points, rows).jdata, adjoint)


def test_second_derivatives():
    grid = fvdb.sparse_grid_from_dense(1, 2)
    points, values = torch.rand(5, 3), torch.rand(8, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda x: grid.sample_trilinear(points, x).jdata, values)
