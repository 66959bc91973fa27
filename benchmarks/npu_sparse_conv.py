"""The sparse convolution kernel against a gather, matmul and scatter per kernel offset.

All figures are the simulator's estimated cycles on ascend950, in float16, with 3x3x3 kernels on a
street scan under SECOND's settings. Inputs start cold, and launch overhead is left out: it would
count once for the kernel and about 80 times for the baseline. Both get their tables ready-made.
Rows come in tree order, as every strided layer gives them, or in the order of a shuffled scan, as
spconv's first layers get them in training. Both results are checked.
"""

from statistics import geometric_mean

import torch

import ascend3d
from ascend3d.sparse.geometry import Geometry
from ascend3d.sparse.topology import Topology
from ascend3d.testing.comparison import compare
from benchmarks.baselines.sparse_conv import gather_matmul_scatter
from benchmarks.harness import print_table
from benchmarks.sparse_inputs import second_indices

# Row order, stride, channels.
WORKLOADS = [
    ("tree", 1, 16),
    ("tree", 1, 64),
    ("tree", 2, 16),
    ("tree", 2, 64),
    ("shuffled", 1, 16),
]


def measure(order: str, stride: int, channels: int) -> list[object]:
    voxels = second_indices(shuffled=order == "shuffled").numpy()
    fine = Topology.merging(voxels)[0] if order == "tree" else Topology.in_given_order(voxels)
    geometry = Geometry.centered((3, 3, 3), (stride,) * 3)
    table = fine.own_table(geometry) if stride == 1 else fine.reached_coarse(geometry)[1]
    torch.manual_seed(0)
    features = torch.randn(len(voxels), channels).half()
    weight = (torch.randn(channels, 27, channels) / (4 * channels) ** 0.5).half()
    expected = table.convolve(features.float(), weight.float())

    with ascend3d.simulate("ascend950") as ours:
        assert compare(table.convolve(features, weight), expected.numpy()).passed
    with ascend3d.simulate("ascend950") as plain:
        result = gather_matmul_scatter(features, weight, table, submanifold=stride == 1)
    # The baseline rounds to float16 after every offset.
    torch.testing.assert_close(result.float(), expected, rtol=0.01, atol=0.02)
    return [
        f"{'Submanifold' if stride == 1 else 'Stride 2'}, {channels} channels, {order} order",
        f"{len(table.tensors()[0]):,}",
        f"{ours.cycles:,.0f}",
        f"{plain.cycles:,.0f}",
        plain.cycles / ours.cycles,
        plain.pessimistic_cycles / ours.pessimistic_cycles,
    ]


def main() -> None:
    rows = [measure(*workload) for workload in WORKLOADS]
    means = [geometric_mean(row[column] for row in rows) for column in (4, 5)]
    print_table(
        "Sparse convolution on ascend950, estimated cycles",
        ["Workload", "Pairs", "Kernel", "Baseline", "Ratio", "Ratio, latencies doubled"],
        [*rows, ["Geometric mean", "", "", "", *means]],
    )
