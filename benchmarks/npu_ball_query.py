"""BallQuery's estimated cycles against a plain vector scan. Nothing here is measured on a device.

Both kernels run on the simulator from cold memory, without launch overhead, and must give the CPU
path's indices. The baseline (baselines/ball_query_scan.cpp) is the product's own direct scan, which
the tiling also chooses where a filter cannot pay. "Doubled" is the same ratio with every
unpublished latency of the timing model doubled. The ideal scan needs no baseline: 9 cycles for
every 64 points up to each ball's last needed hit, spread evenly over the vector cores.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np
import torch
from torch import Tensor

from ascend3d import ball_query, simulate
from ascend3d.testing.workloads import BALL_QUERY_WORKLOADS, BallQueryWorkload
from benchmarks.baselines.ball_query import plain_scan
from benchmarks.harness import print_table, room_scan, street_scan

SOCS = ("ascend950", "ascend910b")
IDEAL_CYCLES_PER_POINT = 9 / 64

OTHER_SHAPES = (
    BallQueryWorkload("One centre", "street", 1, 16_384, 1, 0.5, 32),
    BallQueryWorkload("One centre, all points in its ball", "street", 1, 16_384, 1, 500.0, 32),
    BallQueryWorkload("500 centres, all points in each ball", "street", 1, 16_384, 500, 500.0, 32),
    BallQueryWorkload("4,096 centres, all points in each ball", "street", 1, 16_384, 4096, 500, 32),
    BallQueryWorkload("Odd sizes", "street", 3, 7001, 333, 1.1, 7),
    BallQueryWorkload("Many small clouds", "object", 200, 128, 32, 0.4, 16),
    BallQueryWorkload("Second layer of PointNet++", "object", 32, 512, 128, 0.4, 64),
    BallQueryWorkload("512 samples a ball", "street", 1, 16_384, 256, 4.0, 512),
)


@dataclass(frozen=True)
class Case:
    name: str
    xyz: Tensor
    center_xyz: Tensor
    radius: float
    sample_num: int


@dataclass(frozen=True)
class Comparison:
    cycles: int
    baseline_cycles: int
    doubled_ratio: float
    ideal_cycles: float

    @property
    def ratio(self) -> float:
        return self.baseline_cycles / self.cycles


def case_of(workload: BallQueryWorkload) -> Case:
    inputs = workload.inputs(street_scan(), room_scan())
    return Case(workload.name, *inputs, workload.radius, workload.sample_num)


def other_cases() -> Iterator[Case]:
    yield from map(case_of, OTHER_SHAPES)
    rng = np.random.default_rng(0)
    points = rng.choice(street_scan()[:, :3], 1_000_000) + rng.normal(0, 0.02, (1_000_000, 3))
    xyz = torch.from_numpy(points.T[None]).float().contiguous()
    for centers in (1, 256):
        center_xyz = xyz[:, :, :centers].permute(2, 0, 1).contiguous()
        yield Case(f"A million points, M = {centers}", xyz, center_xyz, 0.05, 32)


def points_looked_at(indices: Tensor, points: int) -> int:
    """How many points a scan sees in all, if each ball stops at its last needed hit."""
    is_full = indices[..., -1] > indices[..., 0]
    return int(torch.where(is_full, indices[..., -1] + 1, points).sum())


def compare(case: Case, soc: str) -> Comparison:
    inputs = (case.xyz, case.center_xyz)
    expected = ball_query(*inputs, 0.0, case.radius, case.sample_num)
    with simulate(soc) as ours:
        indices = ball_query(*inputs, 0.0, case.radius, case.sample_num)
    with simulate(soc) as baseline:
        scanned = plain_scan(baseline, *inputs, case.radius, case.sample_num)
    if not (torch.equal(indices, expected) and torch.equal(scanned, expected)):
        raise AssertionError(f"{case.name}: the results differ on {soc}")
    ideal = IDEAL_CYCLES_PER_POINT * points_looked_at(expected, case.xyz.shape[2])
    return Comparison(
        ours.cycles,
        baseline.cycles,
        baseline.pessimistic_cycles / ours.pessimistic_cycles,
        ideal / ours.chip.vector_cores,
    )


def main() -> None:
    workloads, others = list(map(case_of, BALL_QUERY_WORKLOADS)), list(other_cases())
    header = ["Workload", "Cycles", "Plain scan", "Ratio", "Doubled", "Share of the ideal scan"]
    for soc in SOCS:
        results = [compare(case, soc) for case in workloads]
        rows = [
            [case.name, *_cells(result), result.cycles / result.ideal_cycles]
            for case, result in zip(workloads, results, strict=True)
        ]
        means = [
            geometric_mean(getattr(r, key) for r in results) for key in ("ratio", "doubled_ratio")
        ]
        rows.append(["Geometric mean", "", "", *means, ""])
        print_table(f"BallQuery on {soc}, estimated", header, rows)
        rows = [[case.name, *_cells(compare(case, soc))] for case in others]
        print_table(f"BallQuery on {soc}, other shapes, estimated", header[:-1], rows)


def _cells(result: Comparison) -> list[object]:
    return [f"{result.cycles:,}", f"{result.baseline_cycles:,}", result.ratio, result.doubled_ratio]
