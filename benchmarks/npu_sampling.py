"""Farthest point sampling's estimated time for a pick. Nothing here is measured on a device.

The kernel runs on the simulator from cold memory and must give the CPU path's indices. A batch's
clouds are sampled side by side, so the time is that of the launch over the picks of one cloud.
"Doubled" is the same with every unpublished latency of the timing model doubled.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ascend3d import furthest_point_sample, simulate
from benchmarks.harness import object_clouds, print_table, room_scan, street_scan

SOCS = ("ascend950", "ascend910b")


def workloads() -> Iterator[tuple[str, Tensor, int]]:
    rng = np.random.default_rng(0)

    def shuffled(scan: np.ndarray, clouds: int, points: int) -> Tensor:
        return torch.from_numpy(
            np.stack([rng.permutation(scan)[:points, :3] for _ in range(clouds)])
        )

    yield "Objects", torch.from_numpy(object_clouds()), 512
    yield "Rooms, shuffled", shuffled(room_scan(), 4, 20_000), 2048
    yield "Street, shuffled", shuffled(street_scan(), 1, 16_384), 4096
    yield "Street, in scan order", torch.from_numpy(street_scan()[None, :120_000, :3]), 4096


def measure(name: str, points: Tensor, picks: int, soc: str) -> list[object]:
    with simulate(soc) as run:
        indices = furthest_point_sample(points, picks)
    if not torch.equal(indices, furthest_point_sample(points, picks)):
        raise AssertionError(f"{name}: the results differ on {soc}")
    (launch,) = run.launches
    pipe = launch.limiting_pipe
    return [
        name,
        f"{len(points)} x {points.shape[1]:,} to {picks:,}",
        launch.blocks,
        launch.cycles / picks,
        launch.pessimistic_cycles / picks,
        launch.microseconds / picks,
        f"{pipe}, {launch.pipe_share[pipe]:.0%} busy",
    ]


def main() -> None:
    header = [
        "Workload",
        "Shape",
        "Cores",
        "Cycles a pick",
        "Doubled",
        "µs a pick",
        "Limiting pipe",
    ]
    cases = list(workloads())
    for soc in SOCS:
        rows = [measure(*case, soc) for case in cases]
        print_table(f"Farthest point sampling on {soc}, estimated", header, rows)
