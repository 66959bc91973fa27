"""`voxelize` and `DataProcessor` against spconv's CPU voxeliser.

spconv's generator is built before timing starts, and its results are copied out as OpenPCDet does,
since it reuses its buffers. The processor's peer is OpenPCDet's NumPy mask and permutation in front
of it. Both sides are serial whatever the thread count, and are compared bit for bit before they
are timed. Calls take turns over two frames in eight slightly turned poses, so that the branch
predictor cannot learn one input; times are per frame. The large clouds are many such poses.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from cumm import tensorview
from spconv.utils import Point2VoxelCPU3d

from ascend3d.data import DataProcessor, voxelize
from benchmarks.harness import best_ms, print_table, street_scan

SETTINGS = {
    "PointPillars": ([0.16, 0.16, 4], [0, -39.68, -3, 69.12, 39.68, 1], 32),
    "SECOND": ([0.05, 0.05, 0.1], [0, -40, -3, 70.4, 40, 1], 5),
}
MAX_VOXELS = {"train": 16_000, "test": 40_000}

Call = Callable[[np.ndarray], Sequence[np.ndarray]]


def turned(points: np.ndarray, angle: float) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    result = points.copy()
    result[:, :2] = points[:, :2] @ np.array([[cos, sin], [-sin, cos]], np.float32)
    return result


def compare(ours: Call, peer: Call, frames: list[np.ndarray]) -> list[float | str]:
    results = []
    for call in (ours, peer):
        np.random.seed(0)
        results.append(call(frames[0]))
    for mine, theirs in zip(*results, strict=True):
        np.testing.assert_array_equal(mine, theirs)
    del results, mine, theirs
    our_ms, peer_ms = (best_ms(partial(run, call, frames)) / len(frames) for call in (ours, peer))
    return [our_ms, peer_ms, f"{peer_ms / our_ms:.1f}x"]


def run(call: Call, frames: list[np.ndarray]) -> None:
    for frame in frames:
        call(frame)


def voxelizers(name: str, max_voxels: int) -> tuple[Call, Call]:
    size, limits, max_points = SETTINGS[name]
    generator = Point2VoxelCPU3d(size, limits, 4, max_voxels, max_points)
    return (
        lambda points: voxelize(points, size, limits, max_points, max_voxels),
        lambda points: [t.numpy() for t in generator.point_to_voxel(tensorview.from_numpy(points))],
    )


def processors(name: str, mode: str, spconv: Call) -> tuple[Call, Call]:
    size, limits, max_points = SETTINGS[name]
    steps = [
        {"NAME": "mask_points_and_boxes_outside_range", "REMOVE_OUTSIDE_BOXES": True},
        {"NAME": "shuffle_points", "SHUFFLE_ENABLED": {"train": True, "test": False}},
        {
            "NAME": "transform_points_to_voxels",
            "VOXEL_SIZE": size,
            "MAX_POINTS_PER_VOXEL": max_points,
            "MAX_NUMBER_OF_VOXELS": MAX_VOXELS,
        },
    ]
    processor = DataProcessor(steps, limits, mode == "train", 4)
    x0, y0, _, x1, y1, _ = np.array(limits, np.float32)

    def peer(points: np.ndarray) -> list[np.ndarray]:
        x, y = points[:, 0], points[:, 1]
        points = points[(x >= x0) & (x <= x1) & (y >= y0) & (y <= y1)]
        if mode == "train":
            points = points[np.random.permutation(len(points))]
        return [points, *spconv(points)]

    return lambda points: list(processor({"points": points}).values()), peer


def main() -> None:
    frames = [turned(street_scan(index % 2), 0.01 * index) for index in range(8)]
    shuffled = [frame[np.random.default_rng(0).permutation(len(frame))] for frame in frames]
    voxel_rows, processor_rows = [], []
    for name in SETTINGS:
        for mode, limit in MAX_VOXELS.items():
            ours, spconv = voxelizers(name, limit)
            for order, clouds in (("scan", frames), ("shuffled", shuffled)):
                voxel_rows.append([name, f"{limit:,}", order, *compare(ours, spconv, clouds)])
            steps = "mask, shuffle, voxelise" if mode == "train" else "mask, voxelise"
            processor_rows.append([name, steps, *compare(*processors(name, mode, spconv), frames)])
    times = ["ascend3d ms", "Peer ms", "Ratio"]
    print_table("voxelize against spconv", ["Settings", "Voxels", "Order", *times], voxel_rows)
    print_table(
        "DataProcessor against NumPy + spconv", ["Settings", "Steps", *times], processor_rows
    )

    cloud = np.concatenate([turned(street_scan(), 0.003 * index) for index in range(90)])
    size_rows = []
    for limit in (40_000, 4_000_000):
        pair = voxelizers("SECOND", limit)
        for count in (1_000_000, 10_000_000):
            size_rows.append([f"{count:,}", f"{limit:,}", *compare(*pair, [cloud[:count]])])
    print_table("voxelize on large clouds, SECOND", ["Points", "Voxels", *times], size_rows)
