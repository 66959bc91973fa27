"""Samples into one batch, laid out as OpenPCDet's models read it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from ascend3d.compiling import uncompiled

_CONCATENATED = ("voxels", "voxel_num_points")
_NUMBERED = ("points", "voxel_coords")
_PADDED_BOXES = ("gt_boxes", "gt_boxes2d", "roi_boxes", "roi_scores", "roi_labels")
_PADDED_IMAGES = ("images", "depth_maps", "points_2d")
_LISTED = ("calib", "gt_names")


@uncompiled
def collate(samples: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Batches samples as OpenPCDet does; a `collate_fn` for a `DataLoader`.

    `voxels` and `voxel_num_points` are concatenated. So are `points` and `voxel_coords`, with the
    sample's number as a new first column. `gt_boxes` is padded with zeros to float32 (B, most
    boxes, D), and likewise 2-D boxes and RoIs; images, depth maps and `points_2d` are padded in
    their own dtype. `calib` and `gt_names` stay lists. Any other value is stacked.

    Args:
        samples: Dicts of arrays with the same keys, as `DataProcessor` returns them. A sample may
            have no points, voxels or boxes.

    Returns:
        A dict of arrays, with `batch_size`, and with `offset` where the samples have `points`:
        int64 (B,), the running count of points. Under `DOUBLE_FLIP` the four variants of a
        sample's voxels are adjacent and `batch_size` is 4 B, while `points` and `offset` have B.

    Raises:
        ValueError: There are no samples, or their keys or shapes do not match.
    """
    if not isinstance(samples, Sequence) or not all(isinstance(s, Mapping) for s in samples):
        raise TypeError(f"samples must be a list of dicts, got {type(samples).__name__}")
    if not samples:
        raise ValueError("samples must hold at least one sample, got none")
    for index, sample in enumerate(samples):
        if difference := sample.keys() ^ samples[0].keys():
            raise ValueError(
                f"samples must have the same keys, but 0 and {index} differ in {sorted(difference)}"
            )
    batch: dict[str, Any] = {}
    batch_size = len(samples)
    for key in samples[0]:
        values = [sample[key] for sample in samples]
        if key in _CONCATENATED + _NUMBERED and isinstance(values[0], list):
            values = [variant for variants in values for variant in variants]
            batch_size = len(values)
        try:
            batch[key] = _combine(key, values)
        except ValueError as error:
            raise ValueError(f"the samples' {key!r} cannot be batched: {error}") from None
        if key == "points":
            batch["offset"] = np.cumsum([len(points) for points in values], dtype=np.int64)
    batch["batch_size"] = batch_size
    return batch


def _combine(key: str, values: list[Any]) -> Any:
    if key in _LISTED:
        return values
    if key == "camera_imgs":
        return torch.stack([torch.stack(list(images)) for images in values])
    arrays = [np.asarray(value) for value in values]
    if key in _CONCATENATED:
        return np.concatenate(arrays)
    if key in _NUMBERED:
        return _number_rows(arrays)
    if key in _PADDED_BOXES:
        return _pad(arrays, np.dtype(np.float32), ragged_axes=(0 if key.startswith("gt") else 1,))
    if key in _PADDED_IMAGES:
        return _pad(arrays, np.result_type(*arrays), ragged_axes=(0, 1))
    return np.stack(arrays)


def _number_rows(tables: list[np.ndarray]) -> np.ndarray:
    if any(table.ndim != 2 or table.shape[1:] != tables[0].shape[1:] for table in tables):
        raise ValueError(f"each must be (N, C) with one C, got {[t.shape for t in tables]}")
    width = tables[0].shape[1]
    result = np.empty((sum(map(len, tables)), 1 + width), np.result_type(*tables))
    # NumPy copies a row as one record several times faster than as a loop of a few values.
    row = np.dtype((np.void, width * result.itemsize))
    start = 0
    for number, table in enumerate(tables):
        part = result[start : start + len(table)]
        part[:, 0] = number
        part[:, 1:].view(row)[:] = np.ascontiguousarray(table, result.dtype).view(row)
        start += len(table)
    return result


def _pad(arrays: list[np.ndarray], dtype: np.dtype, ragged_axes: tuple[int, ...]) -> np.ndarray:
    # An empty sample's shape says nothing: users write it as (0,), (0, 7) or (0, 8).
    shapes = [array.shape for array in arrays if array.size] or [
        max((array.shape for array in arrays), key=len)
    ]
    fixed = {
        tuple(-1 if axis in ragged_axes else size for axis, size in enumerate(shape))
        for shape in shapes
    }
    if len(fixed) > 1:
        raise ValueError(f"their shapes may differ only on axes {ragged_axes}, got {shapes}")
    result = np.zeros((len(arrays), *map(max, zip(*shapes, strict=True))), dtype)
    for number, array in enumerate(arrays):
        if array.size:
            result[number][tuple(map(slice, array.shape))] = array
    return result
