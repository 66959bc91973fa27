"""Random convolutions from the whole declared range, and a way to run a schedule."""

import random
from typing import NamedTuple

import torch

from ascend3d import simulate
from ascend3d.op_host.voxel_conv import tiling
from ascend3d.op_host.voxel_conv.declaration import OPERATOR
from ascend3d.sim.dsl import simulate_plan
from ascend3d.testing.comparison import compare, golden_result


class Case(NamedTuple):
    x: tuple[int, ...]
    weight: tuple[int, ...]
    attributes: dict
    dtype: str = "float16"
    bias: str | None = "float32"

    @property
    def problem(self):
        shapes = [self.x, self.weight, self.weight[:1] if self.bias else None]
        return OPERATOR.resolve(shapes, [self.dtype, self.dtype, self.bias], self.attributes)

    def tensors(self):
        generator = torch.Generator().manual_seed(0)
        x, weight, bias = (
            torch.randn(shape, generator=generator)
            for shape in (self.x, self.weight, self.weight[:1])
        )
        dtype = getattr(torch, self.dtype)
        bias = bias.to(getattr(torch, self.bias)) if self.bias else None
        return x.to(dtype), (weight / weight[0].numel() ** 0.5).to(dtype), bias


def random_case(seed):
    """Small enough to simulate at once; one choice in five is extreme."""
    rng = random.Random(seed)

    def pick(usual, extreme):
        return rng.choice(extreme if rng.random() < 0.2 else usual)

    while True:
        axes = rng.choice([1, 2, 2, 2, 3])
        sizes = [pick(range(1, 40), [1, 64, 257, 500, 1408, 20_000]) for _ in range(axes)]
        taps = [pick([1, 2, 3, 3], [4, 5, 7, 9, 17, 70]) for _ in range(axes)]
        groups = pick([1], [2, 3, 16])
        channels, filters = (pick(range(1, 70), [1, 16, 32, 128, 300]) for _ in range(2))
        attributes = {
            "stride": tuple(pick([1, 1, 2], [3, 4, 17, 63]) for _ in range(axes)),
            "padding": tuple(pick([0, 0, 1, 2], [5, 40, 255]) for _ in range(2 * axes)),
            "dilation": tuple(pick([1], [2, 3, 12, 255]) for _ in range(axes)),
            "groups": groups,
            "tile_shape": pick([None], [(16, 16, 16), (32, 48, 32), (128, 64, 16)]),
            "block_num": pick([None], [1, 3, 7]),
        }
        dtype = rng.choice(["float16", "bfloat16"])
        x = (rng.choice([1, 1, 2, 3]), groups * channels, *sizes)
        weight = (groups * filters, channels, *taps)
        case = Case(x, weight, attributes, dtype, rng.choice([None, dtype, "float32"]))
        try:
            (y,) = case.problem.output_shapes
        except ValueError:  # the filter is larger than the padded input
            continue
        padded = torch.Size(x[:2]).numel()
        for axis, size in enumerate(sizes):
            padded *= size + sum(attributes["padding"][2 * axis : 2 * axis + 2])
        rows = y[0] * groups * torch.Size(y[2:-1]).numel() * -(-y[-1] // 16)
        steps = rows * -(-filters // 16) * -(-channels // 16) * torch.Size(taps).numel()
        if padded < 2e7 and steps < 1e5 and torch.Size(y).numel() < 2e6:
            return case


def check_schedule(case, schedule):
    """Run one schedule on the simulator, and compare the result with the golden model."""
    tensors, plan = case.tensors(), tiling.plan_with(case.problem, schedule)
    with simulate("ascend950") as run:
        (y,) = simulate_plan(run, case.problem, tensors, plan)
    comparison = compare(y, golden_result("voxel_conv", *tensors, **case.attributes))
    assert comparison.passed, f"{case} on {schedule}: {comparison}"
