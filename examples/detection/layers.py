"""The layers of both trunks, under OpenPCDet's parameter names.

Each takes an `Operators`, so one definition gives the network on ascend3d and in plain PyTorch.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

import ascend3d
from ascend3d.nn import VoxelConv2d, VoxelConv3d

Config = Mapping[str, Any]
NORM: dict[str, Any] = {"eps": 1e-3, "momentum": 0.01}


class VoxelUpsample(nn.ConvTranspose2d):
    """A transposed convolution whose stride is its size: a 1x1 convolution, then a shuffle."""

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        weight = self.weight.flatten(1).T[..., None, None]
        return nn.functional.pixel_shuffle(ascend3d.voxel_conv(input, weight), self.stride[0])


def plain_scatter(features: Tensor, coords: Tensor, batch_size: int, grid: Sequence[int]) -> Tensor:
    canvas = features.new_zeros(batch_size, features.shape[1], *reversed(grid))
    sample, z, y, x = coords.long().T
    canvas[sample, :, z, y, x] = features
    return canvas.flatten(1, 2)


@dataclass(frozen=True)
class Operators:
    conv2d: type[nn.Conv2d]
    conv3d: type[nn.Conv3d]
    upsample: type[nn.ConvTranspose2d]
    scatter: Callable[..., Tensor]


ASCEND3D = Operators(VoxelConv2d, VoxelConv3d, VoxelUpsample, ascend3d.scatter_pillars)
PLAIN = Operators(nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d, plain_scatter)


class PointLayer(nn.Module):
    """A linear layer on each point; all but the last append their voxel's maximum to each."""

    def __init__(self, inputs: int, outputs: int, use_norm: bool, last: bool) -> None:
        super().__init__()
        width = outputs if last else outputs // 2
        self.linear = nn.Linear(inputs, width, bias=not use_norm)
        self.norm = nn.BatchNorm1d(width, **NORM) if use_norm else nn.Identity()
        self.last = last

    def forward(self, points: Tensor, mask: Tensor | None) -> Tensor:
        features = self.norm(self.linear(points.flatten(0, 1))).relu_()
        features = features.unflatten(0, points.shape[:2])
        if mask is not None:
            features = features * mask
        strongest = features.amax(1)
        if self.last:
            return strongest
        return torch.cat([features, strongest[:, None].expand_as(features)], 2)


class VoxelEncoder(nn.Module):
    """One feature vector for each voxel, from its points and their offsets from their mean.

    A pillar's points also get their offsets from its centre, and, as in OpenPCDet, its empty slots
    take part in the maximum. VoxelNet's do not.
    """

    def __init__(
        self, config: Config, columns: int, processor: ascend3d.DataProcessor, pillars: bool
    ) -> None:
        super().__init__()
        self.pillars = pillars
        self.first_column = 0 if config.get("USE_ABSLOTE_XYZ", True) else 3
        self.with_distance = bool(config.get("WITH_DISTANCE", False))
        inputs = columns - self.first_column + (6 if pillars else 3) + self.with_distance
        widths = [inputs, *config["NUM_FILTERS"]]
        self.pfn_layers = nn.ModuleList(
            PointLayer(widths[i - 1], widths[i], config.get("USE_NORM", True), i == len(widths) - 1)
            for i in range(1, len(widths))
        )
        self.channels = widths[-1]
        size = torch.tensor(processor.voxel_size)
        first_center = torch.from_numpy(processor.point_cloud_range[:3]) + size / 2
        self.size = nn.Buffer(size, persistent=False)
        self.first_center = nn.Buffer(first_center, persistent=False)

    def forward(self, voxels: Tensor, num_points: Tensor, coords: Tensor) -> Tensor:
        counts = num_points[:, None, None].float()
        xyz = voxels[..., :3]
        mean = xyz.sum(1, keepdim=True) / counts.clamp(min=1)
        parts = [voxels[..., self.first_column :], xyz - mean]
        if self.pillars:
            centers = coords[:, [3, 2, 1]].float() * self.size + self.first_center
            parts.append(xyz - centers[:, None])
        if self.with_distance:
            parts.append(xyz.square().sum(2, keepdim=True).sqrt())
        slots = torch.arange(voxels.shape[1], device=voxels.device, dtype=torch.float32)
        mask = (slots[:, None] < counts).float()
        features = torch.cat(parts, 2) * mask
        for layer in self.pfn_layers:
            features = layer(features, None if self.pillars else mask)
        return features


class Scatter(nn.Module):
    """One sample's voxel features onto the dense grid, in the convolutions' dtype."""

    def __init__(self, processor: ascend3d.DataProcessor, operators: Operators) -> None:
        super().__init__()
        assert processor.grid_size is not None
        self.grid, self.scatter = processor.grid_size.tolist(), operators.scatter
        self.dtype = torch.float32

    def forward(self, features: Tensor, coords: Tensor) -> Tensor:
        return self.scatter(features.to(self.dtype), coords, 1, self.grid)


class BevBackbone(nn.Module):
    """Blocks of 3x3 convolutions at falling resolutions, each resampled to one and concatenated."""

    def __init__(self, config: Config, channels: int, operators: Operators) -> None:
        super().__init__()
        self.blocks, self.deblocks = nn.ModuleList(), nn.ModuleList()
        levels = zip(
            config["LAYER_NUMS"],
            config["LAYER_STRIDES"],
            config["NUM_FILTERS"],
            config["UPSAMPLE_STRIDES"],
            config["NUM_UPSAMPLE_FILTERS"],
            strict=True,
        )
        for layers, stride, width, scale, scaled_width in levels:
            # OpenPCDet has a padding layer at index 0; here the convolution pads.
            block: list[nn.Module] = [nn.Identity()]
            for step in (stride, *[1] * layers):
                block += _with_norm(operators.conv2d(channels, width, 3, step, 1, bias=False))
                channels = width
            self.blocks.append(nn.Sequential(*block))
            upwards = scale > 1 or (scale == 1 and not config.get("USE_CONV_FOR_NO_STRIDE"))
            resample = operators.upsample if upwards else operators.conv2d
            size = round(scale if upwards else 1 / scale)
            layer = resample(width, scaled_width, size, size, bias=False)
            self.deblocks.append(nn.Sequential(*_with_norm(layer)))
        self.channels = sum(config["NUM_UPSAMPLE_FILTERS"])

    def forward(self, features: Tensor) -> Tensor:
        maps = []
        for block, deblock in zip(self.blocks, self.deblocks, strict=True):
            features = block(features)
            maps.append(deblock(features))
        return torch.cat(maps, 1)


def _with_norm(conv: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    # A scale that keeps a random network's activations from fading layer by layer.
    taps = conv.weight[0, 0].numel() if isinstance(conv, nn.Conv2d) else 1
    nn.init.normal_(conv.weight, std=(2 / (conv.in_channels * taps)) ** 0.5)
    return [conv, nn.BatchNorm2d(conv.out_channels, **NORM), nn.ReLU(inplace=True)]
