"""The extension modules, called with the arguments that OpenPCDet's Python passes them."""

from importlib import import_module

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from ascend3d import golden

pytestmark = pytest.mark.usefixtures("installed")

BOXES = torch.tensor(
    [
        [0, 0, 0, 4, 2, 2, 0],
        [1, 0, 0, 4, 2, 2, 0],
        [0, 0, 0, 4, 2, 2, np.pi / 2],
        [9, 9, 0, 1, 1, 1, 0],
    ]
)


def extension(path):
    return import_module(f"pcdet.ops.{path}.{path.rpartition('.')[2]}_cuda")


def random(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(sum(shape)))


def unwritten(*shape, dtype=torch.float32):
    return torch.full(shape, -77, dtype=dtype)


def balls(xyz, centers, radius, count):
    """(M, count) for one cloud, with [-1, 0, ...] for an empty ball."""
    rows = []
    for hits in torch.cdist(centers.double(), xyz.double()) < radius:
        found = hits.nonzero()[:, 0].tolist()
        rows.append((found + found[:1] * count)[:count] or [-1] + [0] * (count - 1))
    return torch.tensor(rows, dtype=torch.int32)


def test_overlaps():
    module = extension("iou3d_nms")
    areas, ious, first = [8.0, 6, 4, 0], [1, 0.6, 1 / 3, 0], BOXES[:1]
    for name, other, expected in [
        ("boxes_overlap_bev_gpu", first, areas),
        ("boxes_iou_bev_gpu", first, ious),
        ("boxes_iou_bev_cpu", first, ious),
        ("boxes_aligned_overlap_bev_gpu", first.repeat(4, 1), areas),
        ("paired_boxes_overlap_bev_gpu", first.repeat(4, 1), areas),
        ("boxes_aligned_iou_bev_cpu", first.repeat(4, 1), ious),
    ]:
        getattr(module, name)(BOXES, other, out := unwritten(4, 1))
        assert_close(out[:, 0], torch.tensor(expected))


@pytest.mark.parametrize(("name", "kept"), [("nms_gpu", [0, 2, 3]), ("nms_normal_gpu", [0, 3])])
def test_nms(name, kept):
    nms, keep = getattr(extension("iou3d_nms"), name), unwritten(4, dtype=torch.long)
    assert keep[: nms(BOXES, keep, 0.5)].tolist() == kept
    assert nms(BOXES[:0], keep[:0], 0.5) == 0


def test_points_in_boxes():
    module = extension("roiaware_pool3d")
    points = torch.tensor([[0, 0, 0], [2.005, 0, 0], [9, 9, 0], [0, 0, 1.005]])
    module.points_in_boxes_gpu(BOXES[None], points[None], first := unwritten(1, 4, dtype=torch.int))
    assert first.tolist() == [[0, 1, 3, -1]]
    module.points_in_boxes_cpu(BOXES, points, inside := unwritten(4, 4, dtype=torch.int))
    assert inside.tolist() == [[1, 1, 0, 0], [1, 1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0]]


def test_roi_point_pooling():
    points, features = torch.tensor([[[0.0, 0, 0], [2.5, 0, 0]]]), torch.tensor([[[5.0], [6]]])
    out, empty = unwritten(1, 4, 3, 4), unwritten(1, 4, dtype=torch.int)
    extension("roipoint_pool3d").forward(points, BOXES[None], features, out, empty)
    assert out[0, :, :, 3].tolist() == [[5, 5, 5], [5, 6, 5], [5, 5, 5], [0, 0, 0]]
    assert (out[0, 1, :, 0].tolist(), empty.tolist()) == ([0, 2.5, 0], [[0, 0, 0, 1]])


@pytest.mark.parametrize(("criterion", "value"), [(-1, 1 / 32), (0, 1), (1, 1 / 32), (2, 0.25)])
def test_kitti_evaluation_turns_clockwise(criterion, value):
    module = import_module("pcdet.datasets.kitti.kitti_object_eval_python.rotate_iou")
    boxes = np.array([[0, 0, 8, 1, np.pi / 4], [-1000, -1000, -1, -1, -10]])
    queries = np.array([[2, -2, 0.5, 0.5, 0], [2, 2, 0.5, 0.5, 0]])
    overlap = module.rotate_iou_gpu_eval(boxes, queries, criterion)
    np.testing.assert_allclose(overlap, [[value, 0], [0, 0]], atol=1e-6)


def test_batch_queries():
    module = extension("pointnet2.pointnet2_batch")
    xyz, centers = random(2, 50, 3), random(2, 7, 3)
    module.ball_query_wrapper(2, 50, 7, 0.3, 4, centers, xyz, out := unwritten(2, 7, 4).int())
    expected = torch.stack([balls(*pair, 0.3, 4) for pair in zip(xyz, centers, strict=True)])
    assert_close(out, expected.clamp(min=0))

    picks = unwritten(2, 9).int()
    module.farthest_point_sampling_wrapper(2, 50, 9, xyz, unwritten(2, 50), picks)
    np.testing.assert_array_equal(picks, golden.furthest_point_sample(xyz.numpy(), 9))

    squared, index = unwritten(2, 7, 3), unwritten(2, 7, 3).int()
    module.three_nn_wrapper(2, 7, 50, centers, xyz, squared, index)
    nearest = (centers[:, :, None] - xyz[:, None]).square().sum(3).topk(3, largest=False)
    assert_close((squared, index.long()), tuple(nearest))


def test_batch_features_and_gradients():
    module = extension("pointnet2.pointnet2_batch")
    features, weight = random(2, 5, 6).requires_grad_(), random(2, 7, 3)
    index = (random(2, 7, 3) * 6).int()
    grouped = torch.stack([features[cloud][:, index[cloud]] for cloud in range(2)])
    for name, sizes, grad_sizes, arguments, expected in [
        ("group_points", (6, 7, 3), (6, 7, 3), [index], grouped),
        ("gather_points", (6, 7), (6, 7), [index[..., 0].contiguous()], grouped[..., 0]),
        ("three_interpolate", (6, 7), (7, 6), [index, weight], (grouped * weight[:, None]).sum(3)),
    ]:
        out, upstream, total = (
            unwritten(*expected.shape),
            random(*expected.shape),
            0 * random(2, 5, 6),
        )
        with torch.no_grad():
            getattr(module, f"{name}_wrapper")(2, 5, *sizes, features, *arguments, out)
            getattr(module, f"{name}_grad_wrapper")(2, 5, *grad_sizes, upstream, *arguments, total)
        assert_close(out, expected)
        assert_close(total, torch.autograd.grad(expected, features, upstream, retain_graph=True)[0])


def test_stacked_queries():
    module = extension("pointnet2.pointnet2_stack")
    xyz, centers = random(50, 3), random(7, 3)
    centers[-1] = 9
    counts, center_counts = torch.tensor([20, 30]).int(), torch.tensor([3, 4]).int()
    out = unwritten(7, 4).int()
    module.ball_query_wrapper(2, 7, 0.4, 4, centers, center_counts, xyz, counts, out)
    assert_close(out[:3], balls(xyz[:20], centers[:3], 0.4, 4))
    assert_close(out[3:], balls(xyz[20:], centers[3:], 0.4, 4))

    picks = unwritten(7).int()
    module.stack_farthest_point_sampling_wrapper(xyz, unwritten(50), counts, picks, center_counts)
    expected = golden.furthest_point_sample(xyz[None, 20:].numpy(), 4)[0]
    np.testing.assert_array_equal(picks[3:], expected + 20)
    module.farthest_point_sampling_wrapper(1, 30, 4, xyz[None, 20:], None, picks[None, :4])
    np.testing.assert_array_equal(picks[:4], expected)

    squared, index = unwritten(7, 3), unwritten(7, 3).int()
    module.three_nn_wrapper(centers, center_counts, xyz, counts, squared, index)
    distances = (centers[:, None] - xyz).square().sum(2)
    distances[:3, 20:] = distances[3:, :20] = np.inf
    assert_close((squared, index.long()), tuple(distances.topk(3, largest=False)))


def test_stacked_features_and_gradients():
    module = extension("pointnet2.pointnet2_stack")
    features, weight = random(10, 5).requires_grad_(), random(7, 3)
    counts, index_counts = torch.tensor([4, 6]).int(), torch.tensor([2, 5]).int()
    local = (random(7, 3) * 4).int()
    rows = local + torch.tensor([0, 0, 4, 4, 4, 4, 4]).int()[:, None]
    grouped, blended = unwritten(7, 5, 3), unwritten(7, 5)
    totals = torch.zeros(2, 10, 5)
    with torch.no_grad():
        module.group_points_wrapper(2, 7, 5, 3, features, counts, local, index_counts, grouped)
        module.group_points_grad_wrapper(
            2, 7, 5, 10, 3, random(7, 5, 3), local, index_counts, counts, totals[0]
        )
        module.three_interpolate_wrapper(features, rows, weight, blended)
        module.three_interpolate_grad_wrapper(random(7, 5), rows, weight, totals[1])
    expected = features[rows].transpose(1, 2), (features[rows] * weight[..., None]).sum(1)
    assert_close((grouped, blended), expected)
    for total, output in zip(totals, expected, strict=True):
        assert_close(total, torch.autograd.grad(output, features, random(*output.shape))[0])
