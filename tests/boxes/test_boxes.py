import math

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ascend3d import boxes, golden
from ascend3d.testing import assert_matches_golden


def flat(*rows):
    """Boxes given as x, y, dx, dy, heading."""
    return torch.tensor([[x, y, 0, dx, dy, 1, heading] for x, y, dx, dy, heading in rows]).float()


def scattered(rng, count, extent, size=(0.5, 5)):
    low, high = [0, 0, -1, *[size[0]] * 3, -7], [extent, extent, 1, *[size[1]] * 3, 7]
    return torch.tensor(rng.uniform(low, high, (count, 7))).float()


def shapely_ious(a, b):
    """Shapely's IoUs, on a fine lattice: its plain overlay fails on nearly shared edges."""
    unit = max(*a[3:5], *b[3:5], 1e-30)

    def polygon(box):
        upright = shapely.box(*(side / 2 / unit for side in (-box[3], -box[4], box[3], box[4])))
        turned = shapely.affinity.rotate(upright, box[6], origin=(0, 0), use_radians=True)
        return shapely.affinity.translate(turned, (box[0] - a[0]) / unit, (box[1] - a[1]) / unit)

    areas = a[3] * a[4], b[3] * b[4]
    if min(areas) == 0:
        return 0, 0
    shared = shapely.intersection(polygon(a), polygon(b), grid_size=1e-12).area * unit**2
    height = min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2)
    volume = shared * max(height, 0)
    return shared / (sum(areas) - shared), volume / (areas[0] * a[5] + areas[1] * b[5] - volume)


@st.composite
def awkward_pairs(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    scale = draw(st.sampled_from([1e-6, 1e-2, 1, 1, 1e5]))
    a = np.r_[rng.normal(size=3), rng.uniform(0.1, 5, 3), 0] * scale
    a[6] = draw(st.sampled_from([0, math.pi / 4, math.pi / 2, rng.uniform(-7, 7)]))
    b = a.copy()
    along, across = draw(
        st.sampled_from([(0, 0), (1, 0), (0, -1), (1, 1), (0.5, 0), (0.5, 1), rng.random(2)])
    )
    shift = complex(along * a[3], across * a[4]) * np.exp(1j * a[6])
    b[:3] += shift.real, shift.imag, draw(st.sampled_from([0, 0.3, 2])) * a[5]
    b[3:5] *= draw(st.sampled_from([(1, 1), (1, 1), (0.5, 0.5), (1, 0.5), (0, 1), (1e3, 1e-3)]))
    b[6] += draw(st.sampled_from([0, 0, 1e-7, -1e-4, math.pi / 2, math.pi, rng.uniform(0, 7)]))
    pair = np.stack([a, b])
    pair[:, :2] += draw(st.sampled_from([0, 1e4]))
    return torch.tensor(pair).to(draw(st.sampled_from([torch.float32, torch.float64])))


@settings(max_examples=1000)
@given(awkward_pairs())
def test_iou_agrees_with_shapely(pair):
    expected = shapely_ious(*pair.tolist())
    for name, value in zip(("iou_bev", "iou_3d"), expected, strict=True):
        for iou in (getattr(boxes, name)(pair, pair), getattr(golden, name)(*[pair.numpy()] * 2)):
            assert iou.min() >= 0
            assert iou.max() <= 1
            assert [iou[0, 1], iou[1, 0]] == pytest.approx([value] * 2, abs=1e-5)


@pytest.mark.parametrize(
    "box", [(0, 0, 180.64222, 136.36337, 0.95596486), (1, 1, 1, 1, 0.3), (0, 0, 2, 2, math.pi / 4)]
)
def test_a_box_has_iou_one_with_itself(box):
    assert boxes.iou_bev(flat(box), flat(box)) == boxes.iou_3d(flat(box), flat(box)) == 1


def test_nearly_the_same_box_turned_a_quarter():
    a, b = flat((46.83, 44.03, 3.9, 1.63, 0)), flat((46.83, 44.03, 1.63, 3.9, 1.45))
    assert boxes.iou_bev(a, b).item() == pytest.approx(0.854834, abs=1e-6)


@pytest.mark.parametrize("measure", [boxes.iou_bev, boxes.iou_3d, boxes.overlap_bev])
def test_matrices_and_aligned_rows(measure):
    rng = np.random.default_rng(0)
    a, b = scattered(rng, 1500, 60), scattered(rng, 70, 60)
    matrix = assert_matches_golden(measure, a, b)
    assert matrix.dtype == torch.float32
    assert matrix.count_nonzero() > 300
    partner = matrix.argmax(1)
    assert torch.equal(measure(a, b[partner], aligned=True), matrix.amax(1))


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    threshold=st.sampled_from([0, 0.01, 0.3, 0.7, 1]),
    pre_max=st.sampled_from([None, 0, 17, 1000]),
    giants=st.sampled_from([0, 1, 30]),
    offset=st.sampled_from([0, -1e4, 1e30]),
)
def test_nms_matches_golden(seed, threshold, pre_max, giants, offset):
    rng = np.random.default_rng(seed)
    rows = scattered(rng, 60, 15)[rng.integers(0, 60, 80)]
    rows[:giants, 3:5] *= 1e4
    rows[::3, 0] += offset
    scores = torch.tensor(rng.choice([-np.inf, -0.0, 0, 0.5, 0.7, np.inf], 80))
    kept = assert_matches_golden(boxes.nms, rows, scores, threshold, pre_max)
    assert kept.dtype == torch.int64


def test_nms_keeps_boxes_that_only_touch_or_meet_the_threshold():
    rows = flat((0, 0, 2, 2, 0), (2, 0, 2, 2, 0), (0, 0, 2, 1, 0))
    assert boxes.nms(rows, torch.ones(3), 0).tolist() == [0, 1]
    assert boxes.nms(rows, torch.ones(3), 0.5).tolist() == [0, 1, 2]


def test_nms_is_exact_on_the_boxes_of_mmcvs_test():
    rng = np.random.RandomState(42)
    rows, scores = torch.tensor(rng.rand(555, 7)).float(), torch.tensor(rng.rand(555)).float()
    assert len(boxes.nms(rows, scores, 0.3)) == 179


def test_nms_takes_more_boxes_than_a_pair_matrix_could():
    lattice = torch.cartesian_prod(torch.arange(400.0), torch.arange(400.0)) * 3
    rows = torch.cat([lattice, torch.tensor([0, 2, 2, 1, 0.3]).expand(len(lattice), 5)], 1)
    kept = boxes.nms(rows.repeat(2, 1), torch.zeros(2 * len(rows)), 0.5)
    assert torch.equal(kept, torch.arange(len(rows)))


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.sampled_from([0, 1, 40]), st.sampled_from([0, 50, 12_000]))
def test_points_match_golden(seed, box_count, point_count):
    rng = np.random.default_rng(seed)
    rows = scattered(rng, 2 * box_count, 20).view(2, box_count, 7)
    rows[0, :1, 3] = 1e6
    points = torch.tensor(rng.uniform([0, 0, -2], [20, 20, 2], (2, point_count, 3))).float()
    points[:, :3] = torch.tensor([np.nan, np.inf, -3e38])[: points.shape[1], None]
    assert assert_matches_golden(boxes.points_in_boxes, points, rows).dtype == torch.int32
    features = torch.tensor(rng.random((2, point_count, 2))).float()
    assert_matches_golden(boxes.roi_point_pool, points, features, rows, 9)


@pytest.mark.parametrize("quarters", range(-2, 5))
def test_a_point_on_a_face_is_inside(quarters):
    size = (2, 4) if quarters % 2 else (4, 2)
    box = torch.tensor([[[10, 20, 1, *size, 2, quarters * math.pi / 2]]]).float()
    on = torch.tensor([[12, 20.5, 1], [9, 19, 1], [10, 20, 2], [8, 21, 0]])
    beyond = on + torch.tensor([[1, 0, 0], [0, -1, 0], [0, 0, 1], [-1, 0, 0]]) * 1e-4
    assert boxes.points_in_boxes(torch.stack([on, beyond]), box.expand(2, 1, 7)).tolist() == [
        [0] * 4,
        [-1] * 4,
    ]


def test_pooling_repeats_points_and_passes_gradients():
    points = torch.tensor([[[0.0, 0, 0], [9, 9, 9], [0.5, 0, 0]]])
    features = torch.tensor([[[1.0], [2], [3]]], requires_grad=True)
    rows = flat((0, 0, 2, 2, 0), (50, 0, 2, 2, 0))[None]
    pooled, empty = boxes.roi_point_pool(points, features, rows, 3)
    assert pooled[0, :, :, 3].tolist() == [[1, 3, 1], [0, 0, 0]]
    assert empty.tolist() == [[False, True]]
    pooled.sum().backward()
    assert features.grad.flatten().tolist() == [2, 0, 1]


def test_no_boxes_give_empty_results():
    none, one = torch.zeros(0, 7), flat((0, 0, 1, 1, 0))
    assert boxes.iou_bev(none, one).shape == (0, 1)
    assert boxes.iou_3d(one, none).shape == (1, 0)
    assert boxes.nms(none, torch.zeros(0), 0.5).shape == (0,)


GOOD = flat((0, 0, 1, 1, 0), (1, 0, 1, 1, 0))
SCORES = torch.ones(2)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: boxes.iou_bev(GOOD, flat((0,) * 5, (np.nan,) * 5)), ValueError, "^b .* row 1$"),
        (lambda: boxes.iou_3d(flat((0, 0, -1, 1, 0)), GOOD), ValueError, "negative size.* row 0$"),
        (lambda: boxes.iou_bev(GOOD[:, :5], GOOD), ValueError, r"\(N, 7\), got \(2, 5\)"),
        (lambda: boxes.iou_bev(GOOD, GOOD[:1], aligned=True), ValueError, r"\(2, 7\), got"),
        (lambda: boxes.iou_bev(GOOD.int(), GOOD), TypeError, "floating-point"),
        (lambda: boxes.iou_bev(GOOD.tolist(), GOOD), TypeError, "Tensor, got list"),
        (lambda: boxes.iou_bev(GOOD, GOOD.to("meta")), ValueError, "b must be on cpu"),
        (lambda: boxes.iou_bev(*[GOOD[:1].expand(10**6, 7)] * 2), ValueError, "too large"),
        (lambda: boxes.nms(GOOD, torch.tensor([1, np.nan]), 0.5), ValueError, "NaN.* row 1"),
        (lambda: boxes.nms(GOOD, SCORES[:1], 0.5), ValueError, r"scores .*\(2\)"),
        (lambda: boxes.nms(GOOD, SCORES, np.nan), ValueError, "from 0 to 1"),
        (lambda: boxes.nms(GOOD, SCORES, "0.5"), TypeError, "threshold"),
        (lambda: boxes.nms(GOOD, SCORES, 0.5, -1), ValueError, "pre_max"),
        (lambda: boxes.points_in_boxes(torch.ones(2, 4, 3), GOOD[None]), ValueError, r"\(2, T, 7"),
        (
            lambda: boxes.points_in_boxes(torch.ones(1, 4, 3), GOOD[None] / 0),
            ValueError,
            "row 0, 0",
        ),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
