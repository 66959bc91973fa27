"""The benchmark workloads, shared by the benchmarks and `ascend3d bench`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from ascend3d.ops.furthest_point_sample import furthest_point_sample
from ascend3d.testing.scenes import object_scene, room_scene, street_scene


@dataclass(frozen=True)
class BallQueryWorkload:
    """Balls around farthest-point samples of `clouds` clouds."""

    name: str
    scene: Literal["object", "room", "street", "street in scan order"]
    clouds: int
    points: int
    centers: int
    radius: float
    sample_num: int

    def inputs(
        self, street: np.ndarray | None = None, room: np.ndarray | None = None
    ) -> tuple[Tensor, Tensor]:
        """float32 `xyz` and `center_xyz`, cut from real scans where given, else generated."""
        rng = np.random.default_rng(0)
        if self.scene == "object":
            clouds = [object_scene(self.points, seed) for seed in range(self.clouds)]
        else:
            if self.scene == "room":
                scan = room_scene(5 * self.points) if room is None else room
            else:
                scan = street_scene() if street is None else street
            in_order = self.scene == "street in scan order"
            clouds = [
                (scan if in_order else rng.permutation(scan))[: self.points, :3]
                for _ in range(self.clouds)
            ]
        points = torch.from_numpy(np.stack(clouds))
        picks = furthest_point_sample(points, self.centers).long()
        centers = points.take_along_dim(picks[..., None], dim=1)
        return points.transpose(1, 2).contiguous(), centers.transpose(0, 1).contiguous()


@dataclass(frozen=True)
class ConvWorkload:
    """One convolution layer."""

    name: str
    x_shape: tuple[int, ...]
    weight_shape: tuple[int, ...]
    stride: int = 1
    padding: int | tuple[int, ...] = 1

    def inputs(self, dtype: torch.dtype = torch.float16) -> tuple[Tensor, Tensor]:
        """Random `x` and `weight`, scaled so that the output is about standard normal."""
        generator = torch.Generator().manual_seed(0)
        weight = torch.randn(self.weight_shape, generator=generator)
        x = torch.randn(self.x_shape, generator=generator)
        return x.to(dtype), (weight / weight[0].numel() ** 0.5).to(dtype)


BALL_QUERY_WORKLOADS = (
    BallQueryWorkload("Object in the unit sphere", "object", 16, 1024, 512, 0.2, 32),
    BallQueryWorkload("Room, shuffled", "room", 4, 20_000, 2048, 0.2, 64),
    BallQueryWorkload("Street, shuffled, 0.5 m", "street", 1, 16_384, 4096, 0.5, 32),
    BallQueryWorkload("Street, shuffled, 0.1 m", "street", 1, 16_384, 4096, 0.1, 16),
    BallQueryWorkload("Street, in scan order", "street in scan order", 1, 120_000, 2048, 0.8, 16),
)

CONV_WORKLOADS = (
    ConvWorkload("64 channels at 128 x 128", (1, 64, 128, 128), (64, 64, 3, 3)),
    ConvWorkload("PointPillars, first layer", (4, 64, 496, 432), (64, 64, 3, 3), stride=2),
    ConvWorkload("PointPillars, block 1", (4, 64, 248, 216), (64, 64, 3, 3)),
    ConvWorkload("PointPillars, block 2", (4, 128, 124, 108), (128, 128, 3, 3)),
    ConvWorkload("PointPillars, block 3", (4, 256, 62, 54), (256, 256, 3, 3)),
    ConvWorkload("PointPillars, head", (4, 384, 248, 216), (72, 384, 1, 1), padding=0),
    ConvWorkload("VoxelNet, middle", (1, 64, 5, 400, 352), (64, 64, 3, 3, 3), padding=(0, 1, 1)),
)
