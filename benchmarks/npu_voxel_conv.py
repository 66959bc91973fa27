"""VoxelConv on the simulated ascend950. Every figure is an estimate, from cold device memory.

Each launch of our kernel is checked against PyTorch's float32 convolution before it is reported.
A figure in brackets repeats the one before it with every unpublished latency doubled.

- The roofline is the slower of cube peak and moving each tensor once at 1.6 TB/s. It leaves out
  launch overhead, as do the cycles. A memory-bound layer can exceed it, because its output is
  still in the write-back L2 cache when the launch ends.
- The baseline is a tile-by-tile schedule (`baselines/voxel_conv.py`), which is 2-D only. Its
  best BN and BC are found by running every even split of the filters on a crop of one image.
- The built-in's times were measured by the vendor on a 950PR, with bias, and published with
  cann-bench (level3/conv_2d). Ours beside them include launch overhead.
"""

import contextlib
import math
from collections.abc import Iterable
from statistics import geometric_mean
from typing import NamedTuple

import torch

from ascend3d import simulate, voxel_conv
from ascend3d.chips import find_chip
from ascend3d.sim.report import Launch
from ascend3d.testing.comparison import compare
from ascend3d.testing.workloads import CONV_WORKLOADS
from benchmarks.baselines.voxel_conv import BM, tiled_conv
from benchmarks.harness import print_table

CHIP = find_chip("ascend950")
PEAK_MACS = CHIP.cube_cores * 4096
MEMORY_BYTES = 1.6e6 / CHIP.clock_mhz
CROP_TILES = 8 * CHIP.cube_cores

Pair = tuple[float, float]


class Layer(NamedTuple):
    name: str
    x: tuple[int, ...]
    weight: tuple[int, ...]
    stride: int | tuple[int, ...] = 1
    padding: int | tuple[int, ...] = 1
    dilation: int = 1
    groups: int = 1
    dtype: torch.dtype = torch.float16

    @property
    def shapes(self) -> str:
        return ", ".join("x".join(map(str, shape)) for shape in (self.x, self.weight))


WORKLOADS = [Layer(w.name, w.x_shape, w.weight_shape, w.stride, w.padding) for w in CONV_WORKLOADS]

BF16 = torch.bfloat16
BUILT_IN_MICROSECONDS = {
    Layer("1", (2, 64, 32, 32), (64, 64, 3, 3)): 7.61,
    Layer("3", (2, 256, 128, 128), (256, 256, 5, 5), padding=2, dtype=BF16): 316.86,
    Layer("4", (8, 512, 64, 64), (512, 512, 3, 3), stride=2): 197.10,
    Layer("6", (2, 2048, 16, 16), (2048, 2048, 1, 1), padding=0, dtype=BF16): 22.84,
    Layer("7", (3, 63, 31, 31), (63, 63, 3, 3)): 8.60,
    Layer("9", (3, 47, 23, 23), (47, 47, 5, 5), stride=2, padding=2, dtype=BF16): 7.24,
    Layer("18", (2, 255, 127, 127), (255, 255, 3, 3), dilation=3, dtype=BF16): 176.22,
}

OTHER_SHAPES = [
    Layer("Batch 1", (1, 256, 62, 54), (256, 256, 3, 3)),
    Layer("Odd sizes", (2, 70, 125, 107), (90, 70, 3, 3)),
    Layer("3 channels", (2, 3, 375, 1242), (32, 3, 3, 3)),
    Layer("10 channels", (2, 10, 496, 432), (64, 10, 3, 3)),
    Layer("Depthwise", (2, 64, 124, 108), (64, 1, 3, 3), groups=64),
    Layer("5x5", (2, 64, 124, 108), (64, 64, 5, 5), padding=2),
    Layer("7x7, stride 2", (2, 3, 224, 224), (64, 3, 7, 7), stride=2, padding=3),
    Layer("Wide rows", (1, 64, 200, 1408), (64, 64, 3, 3)),
    Layer("1-D", (8, 64, 16384), (128, 64, 3)),
    Layer("3-D, depth stride 2", (1, 128, 10, 200, 176), (64, 128, 3, 3, 3), stride=(2, 1, 1)),
]


def run_ours(layer: Layer, with_bias: bool = False) -> tuple[Launch, float]:
    """The checked launch, and the roofline in cycles."""
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (
        torch.randn(shape, generator=generator)
        for shape in (layer.x, layer.weight, layer.weight[:1])
    )
    weight /= weight[0].numel() ** 0.5
    tensors = [tensor.to(layer.dtype) for tensor in (x, weight, bias)[: 2 + with_bias]]
    names = ("stride", "padding", "dilation", "groups")
    attributes = {name: getattr(layer, name) for name in names}
    with simulate(CHIP) as run:
        y = voxel_conv(*tensors, **attributes)
    reference = getattr(torch.nn.functional, f"conv{x.ndim - 2}d")
    comparison = compare(y, reference(*(t.float() for t in tensors), **attributes).numpy())
    if not comparison.passed:
        raise AssertionError(f"{layer.name}: {comparison}")
    moved = sum(tensor.nbytes for tensor in (*tensors, y))
    return run.launches[0], max(y.numel() * weight[0].numel() / PEAK_MACS, moved / MEMORY_BYTES)


def run_baseline(layer: Layer, bn: int, bc: int) -> Launch:
    x, weight = (torch.zeros(shape, dtype=layer.dtype) for shape in (layer.x, layer.weight))
    assert isinstance(layer.stride, int)
    assert isinstance(layer.padding, int)
    with simulate(CHIP) as run:
        tiled_conv(
            x,
            weight,
            stride=(layer.stride,) * 2,
            padding=(layer.padding,) * 4,
            groups=layer.groups,
            bn=bn,
            bc=bc,
        )
    return run.launches[0]


def best_tile(layer: Layer) -> tuple[int, int]:
    _, channels, height, width = layer.x
    rows = math.ceil(CROP_TILES * BM / width / layer.groups) * layer.stride**2
    crop = layer._replace(x=(1, channels, min(rows + layer.weight[2], height), width))
    fractals = math.ceil(layer.weight[0] / layer.groups / 16)
    cycles = {}
    for bn in {16 * math.ceil(fractals / parts) for parts in range(1, fractals + 1)}:
        for bc in (16, 32) if layer.weight[1] > 16 else (16,):
            with contextlib.suppress(ValueError):
                cycles[bn, bc] = run_baseline(crop, bn, bc).cycles
    return min(cycles, key=cycles.__getitem__)


def share(roofline: float, ours: Launch) -> Pair:
    return roofline / ours.cycles, roofline / ours.pessimistic_cycles


def gain(theirs: Launch, ours: Launch) -> Pair:
    return theirs.cycles / ours.cycles, theirs.pessimistic_cycles / ours.pessimistic_cycles


def percent(pair: Pair) -> str:
    return "{:.0%} ({:.0%})".format(*pair)


def times(pair: Pair) -> str:
    return "{:.1f}x ({:.1f}x)".format(*pair)


def mean(pairs: Iterable[Pair]) -> Pair:
    nominal, pessimistic = zip(*pairs, strict=True)
    return geometric_mean(nominal), geometric_mean(pessimistic)


def report_workloads() -> None:
    rows, shares, default_gains, best_gains = [], [], [], []
    for layer in WORKLOADS:
        ours, roofline = run_ours(layer)
        if layer.x[0] == 4 or len(layer.x) == 5:
            shares.append(share(roofline, ours))
        baseline = ["", "", ""]
        if len(layer.x) == 4:
            tile = best_tile(layer)
            default_gains.append(gain(run_baseline(layer, 16, 16), ours))
            best_gains.append(gain(run_baseline(layer, *tile), ours))
            baseline = [times(default_gains[-1]), times(best_gains[-1]), "{}, {}".format(*tile)]
        rows.append([layer.name, f"{ours.cycles:,}", percent(share(roofline, ours)), *baseline])
    means = [percent(mean(shares)), times(mean(default_gains)), times(mean(best_gains))]
    rows.append(["Geometric mean (roofline: batch 4 and 3-D)", "", *means, ""])
    rows.append(["Target", "", "88%, each 80%", "12x", "5x", ""])
    header = ["Workload", "Cycles", "Of roofline", "Over default tile", "Over best tile", "BN, BC"]
    print_table("VoxelConv on ascend950, estimated", header, rows)


def report_built_in() -> None:
    rows = []
    for layer, theirs in BUILT_IN_MICROSECONDS.items():
        ours, _ = run_ours(layer, with_bias=True)
        slower = ours.microseconds + (ours.pessimistic_cycles - ours.cycles) / CHIP.clock_mhz
        ratio = times((theirs / ours.microseconds, theirs / slower))
        rows.append([layer.name, layer.shapes, theirs, ours.microseconds, ratio])
    header = ["Case", "Shapes", "Built-in, measured us", "Ours, estimated us", "Ratio (target 1x)"]
    print_table("VoxelConv's estimates beside the vendor's built-in convolution", header, rows)


def report_other_shapes() -> None:
    rows = []
    for layer in OTHER_SHAPES:
        ours, roofline = run_ours(layer)
        best = run_baseline(layer, *best_tile(layer)) if len(layer.x) == 4 else None
        figures = [percent(share(roofline, ours)), times(gain(best, ours)) if best else ""]
        rows.append([layer.name, layer.shapes, f"{ours.cycles:,}", *figures])
    header = ["Kind", "Shapes", "Cycles", "Of roofline", "Over best tile"]
    print_table("VoxelConv on other shapes, estimated", header, rows)


def main() -> None:
    report_workloads()
    report_built_in()
    report_other_shapes()
