"""Farthest point sampling on the CPU against fpsample's bucket methods.

Ours is the public call, checks included. The peer's time is the best over its tree heights. It
counts `start_idx` in its tree's order, so to compare answers its first pick is moved to the front
of the cloud. Both sample one cloud on one thread; on a batch, fpsample runs cloud after cloud.
"""

from functools import partial

import fpsample
import numpy as np
import torch

from ascend3d import pointnet2
from benchmarks.harness import (
    best_ms,
    fastest,
    object_clouds,
    print_table,
    room_scan,
    street_scan,
    thread_counts,
)


def workloads():
    rng = np.random.default_rng(0)
    street = street_scan()[:120_000, :3]
    yield "Street, shuffled", rng.permutation(street)[None, :16_384], 4096
    yield "Street, in scan order", street[None], 4096
    yield "Room, shuffled", np.stack([rng.permutation(room_scan())[:20_000] for _ in "abcd"]), 2048
    yield "Objects", object_clouds(), 512
    yield "Ten streets", np.vstack([street + rng.normal(0, 30, 3) for _ in range(10)])[None], 4096


def sample_fpsample(clouds, count, height):
    return [fpsample.bucket_fps_kdline_sampling(each, count, height, 0) for each in clouds]


def require_same_picks(cloud, count):
    """Allow for the order of picks at equal distances, and for copies of a point."""
    (theirs,) = sample_fpsample([cloud], count, 7)
    rotated = np.roll(cloud, -int(theirs[0]), axis=0)
    ours = pointnet2.furthest_point_sample(torch.from_numpy(rotated)[None], count)[0].numpy()
    shared = set(map(bytes, rotated[ours])) & set(map(bytes, cloud[theirs]))
    assert len(shared) > 0.99 * count


def main() -> None:
    rows = []
    for name, clouds, count in workloads():
        clouds = np.ascontiguousarray(clouds, np.float32)
        require_same_picks(clouds[0], count)
        heights = {f"h = {h}": partial(sample_fpsample, clouds, count, h) for h in range(3, 10)}
        if clouds.shape[1] > 100_000:  # low trees take many times as long
            heights = dict(list(heights.items())[3:])
        sample = partial(pointnet2.furthest_point_sample, torch.from_numpy(clouds), count)
        peer, theirs = fastest(heights, seconds=0.04)
        for threads in thread_counts():
            ours = best_ms(sample, seconds=0.08)
            size = f"{len(clouds)} x {clouds.shape[1]:,} to {count:,}"
            rows.append((name, size, threads, ours, peer, theirs, theirs / ours))
    header = ("Workload", "Points", "Threads", "Ours, ms", "fpsample's best", "Its ms", "Ratio")
    print_table("Farthest point sampling on the CPU", header, rows)
