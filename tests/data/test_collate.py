import numpy as np
import pytest

from ascend3d.data import batch2offset, collate, offset2batch


def sample(count, boxes):
    values = np.arange(count * 4, dtype=np.float32).reshape(count, 4) + 1
    return {
        "points": values,
        "voxels": values[:, None],
        "voxel_coords": values[:, :3].astype(np.int32),
        "voxel_num_points": np.ones(count, np.int32),
        "gt_boxes": np.ones((boxes, 8)) if boxes else np.array([]),
        "frame_id": f"{count}",
        "calib": object(),
    }


def test_openpcdets_layout_with_empty_samples():
    samples = [sample(0, 0), sample(2, 1), sample(0, 2), sample(1, 0), sample(0, 0)]
    batch = collate(samples)
    points = np.float32([[1, 1, 2, 3, 4], [1, 5, 6, 7, 8], [3, 1, 2, 3, 4]])
    boxes = np.zeros((5, 2, 8), np.float32)
    boxes[1, 0] = boxes[2] = 1
    for key, expected in {
        "points": points,
        "voxels": points[:, None, 1:],
        "voxel_coords": np.int32(points[:, :4]),
        "voxel_num_points": np.int32([1, 1, 1]),
        "gt_boxes": boxes,
        "frame_id": np.array(list("02010")),
        "offset": np.int64([0, 2, 2, 3, 3]),
    }.items():
        np.testing.assert_array_equal(batch[key], expected, strict=True)
    assert batch["calib"] == [each["calib"] for each in samples]
    owners = offset2batch(batch["offset"])
    assert owners.tolist() == [1, 1, 3]
    assert batch2offset(owners, batch["batch_size"]).tolist() == [0, 2, 2, 3, 3]


def test_double_flip_makes_four_adjacent_samples():
    samples = [sample(1, 1), sample(2, 1)]
    for each in samples:
        each |= {key: [each[key]] * 4 for key in ("voxels", "voxel_coords", "voxel_num_points")}
    batch = collate(samples)
    assert batch["voxel_coords"][:, 0].tolist() == [0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 7, 7]
    assert (batch["batch_size"], len(batch["voxels"]), batch["offset"].tolist()) == (8, 12, [1, 3])


def test_images_and_rois_are_padded():
    batch = collate(
        [
            {"images": np.ones((1, 2, 3), np.uint8), "roi_scores": np.ones((2, 1))},
            {"images": np.ones((2, 1, 3), np.uint8), "roi_scores": np.ones((2, 2))},
        ]
    )
    assert batch["images"].dtype == np.uint8
    assert batch["images"][..., 0].tolist() == [[[1, 1], [0, 0]], [[1, 0], [1, 0]]]
    assert batch["roi_scores"].tolist() == [[[1, 0], [1, 0]], [[1, 1], [1, 1]]]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"extra": 1}, "differ in .'extra'"),
        ({"points": np.zeros((1, 5))}, "'points' cannot be batched"),
        ({"gt_boxes": np.zeros((1, 7))}, "'gt_boxes' cannot be batched"),
        ({"frame_id": ["a", "b"]}, "'frame_id' cannot be batched"),
    ],
)
def test_mismatched_samples_are_errors(second, message):
    with pytest.raises(ValueError, match=message):
        collate([sample(1, 1), sample(1, 1) | second])
