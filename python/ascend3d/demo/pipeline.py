"""From a scan to balls and a bird's-eye feature map, scaled to whatever the scan shows."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ascend3d.data import DataProcessor, collate, scatter_pillars
from ascend3d.demo.checks import Check, check_operator
from ascend3d.ops.ball_query import ball_query
from ascend3d.ops.furthest_point_sample import furthest_point_sample
from ascend3d.ops.voxel_conv import voxel_conv

_MOST_POINTS = 150_000  # The golden model is slow.
_CENTERS = 512
_SAMPLES = 32
_HEIGHT_SLICES = 16
_CELLS = (432, 432, _HEIGHT_SLICES)  # As wide as PointPillars' map.
_FILTERS = 32
_MARGIN = 0.05


@dataclass(frozen=True)
class Result:
    """Everything that the picture shows. `extent` is the left, right, bottom and top of the map."""

    points: np.ndarray
    extent: tuple[float, float, float, float]
    centers: np.ndarray
    radius: float
    balls: np.ndarray
    features: np.ndarray
    checks: list[Check]


def run_pipeline(scan: np.ndarray, soc: str) -> Result:
    """Voxelise the scan, then sample centres, query balls and convolve, checking each step."""
    scan = scan[np.isfinite(scan[:, :3]).all(1), :3]
    if not len(scan):
        raise ValueError("the scan has no point with finite coordinates")
    # Shuffled as in training, so that a ball's first points spread over it.
    scan = scan[np.random.default_rng(0).permutation(len(scan))[:_MOST_POINTS]]
    low, high = _view(scan)
    # In the view's own frame, where float32 can tell voxels apart even for map coordinates.
    local, size = (scan - low).astype(np.float32), high - low
    processor = _processor(size)
    sample = processor({"points": local})
    points = torch.from_numpy(sample["points"])
    print(f"Kept {len(points):,} points in {len(sample['voxels']):,} voxels.")

    count, radius = min(_CENTERS, len(points)), float(f"{size[0] / 60:.1g}")
    picks, sampling = check_operator(soc, furthest_point_sample, points[None], count)
    centers = points[picks[0].long()]
    arguments = points.T[None], centers[:, None], 0.0, radius, _SAMPLES
    balls, query = check_operator(soc, ball_query, *arguments)

    batch = collate([sample])
    density = torch.from_numpy(batch["voxel_num_points"]).float().log1p()[:, None]
    bev = scatter_pillars(density, torch.from_numpy(batch["voxel_coords"]), 1, _CELLS)
    features, convolution = check_operator(soc, voxel_conv, bev.half(), *_filters(), padding=1)

    return Result(
        points.numpy() + low,
        (low[0], high[0], low[1], high[1]),
        centers.numpy() + low,
        radius,
        balls[:, 0].numpy(),
        features[0].float().numpy(),
        [*sampling, *query, *convolution],
    )


def _view(scan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a box, square from above, around all but the outliers."""
    low, high = np.quantile(scan.astype(np.float64), [0.01, 0.99], axis=0, method="nearest")
    size = np.maximum(high - low, 1e-3) * (1 + 2 * _MARGIN)
    size[:2] = size[:2].max()
    return (low + high - size) / 2, (low + high + size) / 2


def _processor(size: np.ndarray) -> DataProcessor:
    steps = [
        {"NAME": "mask_points_and_boxes_outside_range", "REMOVE_OUTSIDE_BOXES": True},
        {
            "NAME": "transform_points_to_voxels",
            "VOXEL_SIZE": (size / _CELLS).tolist(),
            "MAX_POINTS_PER_VOXEL": 8,
            "MAX_NUMBER_OF_VOXELS": {"train": _MOST_POINTS, "test": _MOST_POINTS},
        },
    ]
    return DataProcessor(steps, [0, 0, 0, *size], training=False, num_point_features=3)


def _filters() -> tuple[Tensor, Tensor]:
    """Random filters and biases. The first three blur the low, middle and high slices."""
    generator = torch.Generator().manual_seed(0)
    weight = torch.randn(_FILTERS, _HEIGHT_SLICES, 3, 3, generator=generator) / 12
    bias = torch.randn(_FILTERS, generator=generator)
    blur = torch.tensor([0.25, 0.5, 0.25])
    weight[:3], bias[:3] = 0, 0
    for channel, slices in enumerate(torch.arange(_HEIGHT_SLICES).chunk(3)):
        weight[channel, slices] = torch.outer(blur, blur)
    return weight.half(), bias.half()
