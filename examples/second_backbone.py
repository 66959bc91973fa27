"""SECOND's sparse backbone on a scan, written as for spconv: only the import differs.

python examples/second_backbone.py kitti_000001.bin --checkpoint second_7862.pth
python examples/second_backbone.py --quick --simulate
"""

import argparse
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import ascend3d
import ascend3d.pcdet
import ascend3d.spconv
from ascend3d.data import read_points, voxelize
from ascend3d.tables import format_table
from ascend3d.testing.scenes import street_scene

VOXEL_SIZE, POINT_RANGE = (0.05, 0.05, 0.1), (0, -40, -3, 70.4, 40, 1)
SHAPE = [41, 1600, 1408]  # z, y, x, with one spare layer in z
PREFIX = "backbone_3d."  # of this network's entries in an OpenPCDet checkpoint


def make_backbone(spconv: Any = ascend3d.spconv) -> nn.Module:
    """The layers of OpenPCDet's `VoxelBackBone8x`, under the names that its checkpoints use."""

    def normalised(conv: nn.Module) -> nn.Module:
        norm = nn.BatchNorm1d(conv.out_channels, eps=1e-3, momentum=0.01)
        return spconv.SparseSequential(conv, norm, nn.ReLU())

    def submanifold(inputs: int, outputs: int, key: str) -> nn.Module:
        return normalised(spconv.SubMConv3d(inputs, outputs, 3, bias=False, indice_key=key))

    def stage(inputs: int, outputs: int, padding: Any, key: str) -> nn.Module:
        down = normalised(spconv.SparseConv3d(inputs, outputs, 3, 2, padding, bias=False))
        return spconv.SparseSequential(
            down, *(submanifold(outputs, outputs, key) for _ in range(2))
        )

    return spconv.SparseSequential(
        conv_input=submanifold(4, 16, "subm1"),
        conv1=spconv.SparseSequential(submanifold(16, 16, "subm1")),
        conv2=stage(16, 32, 1, "subm2"),
        conv3=stage(32, 64, 1, "subm3"),
        conv4=stage(64, 64, (0, 1, 1), "subm4"),
        conv_out=normalised(spconv.SparseConv3d(64, 128, (3, 1, 1), (2, 1, 1), bias=False)),
    )


def encode(points: Tensor, max_voxels: int) -> tuple[Tensor, Tensor]:
    """Each voxel's mean point, and its [batch, z, y, x]."""
    voxels, zyx, counts = voxelize(points, VOXEL_SIZE, POINT_RANGE, 5, max_voxels)
    return voxels.sum(1) / counts[:, None], nn.functional.pad(zyx, (1, 0))


def load_checkpoint(backbone: nn.Module, path: Path) -> None:
    """Load the backbone's part of an OpenPCDet checkpoint, of spconv 1 or 2."""
    state = ascend3d.pcdet.load_checkpoint(path)
    own = {key.removeprefix(PREFIX): state[key] for key in state if key.startswith(PREFIX)} or state
    if "conv_input.0.weight" in own and len(own["conv_input.0.weight"]) == 3:
        # spconv 1 keeps the output channels last.
        own = {key: each.movedim(-1, 0) if each.dim() == 5 else each for key, each in own.items()}
    backbone.load_state_dict(own)


def randomise(backbone: nn.Module) -> None:
    """Weights that keep the features' size. The usual ones count on trained normalisation."""
    for weight in backbone.parameters():
        if weight.dim() == 5:
            nn.init.normal_(weight, std=(4 * weight.shape[-1]) ** -0.5)


def run_stages(backbone: nn.Module, features: Tensor, indices: Tensor) -> Tensor:
    """Print what each stage gives, and return the bird's-eye map."""
    x, rows = ascend3d.spconv.SparseConvTensor(features, indices, SHAPE, 1), []
    for name, stage in backbone.named_children():
        start = time.perf_counter()
        x = stage(x)
        milliseconds = f"{(time.perf_counter() - start) * 1e3:.1f}"
        rows.append([name, str(x.spatial_shape), len(x.indices), x.features.shape[1], milliseconds])
    print(format_table(["Stage", "Shape", "Voxels", "Channels", "ms on the CPU"], rows))
    return x.dense().flatten(1, 2)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scan", nargs="?", type=Path, help="default: a generated street")
    parser.add_argument("--columns", type=int, default=4, help="of a raw .bin scan (default: 4)")
    parser.add_argument("--checkpoint", type=Path, help="default: random weights")
    parser.add_argument("--simulate", action="store_true", help="also run the ascend950 kernel")
    parser.add_argument("--quick", action="store_true", help="only 2,000 voxels")
    arguments = parser.parse_args()

    torch.manual_seed(0)
    backbone, scan = make_backbone().eval(), arguments.scan
    try:
        raw = scan is not None and scan.suffix.lower() == ".bin"
        points = read_points(scan, arguments.columns if raw else None) if scan else street_scene()
        if arguments.checkpoint:
            load_checkpoint(backbone, arguments.checkpoint)
        else:
            randomise(backbone)
    except (OSError, ValueError, RuntimeError) as error:
        sys.exit(f"error: {error}")
    # The network takes x, y, z and an intensity, which some scans lack.
    points = nn.functional.pad(torch.from_numpy(points), (0, 1))[:, :4]
    features, indices = encode(points, 2000 if arguments.quick else 40_000)

    # The first call loads compiled code, which the table's times leave out.
    backbone(ascend3d.spconv.SparseConvTensor(features[:1], indices[:1], SHAPE, 1))
    bev = run_stages(backbone, features, indices)
    print(f"\nBird's-eye map: {tuple(bev.shape)}")
    if arguments.simulate:
        with ascend3d.simulate("ascend950") as run:
            x = ascend3d.spconv.SparseConvTensor(features.half(), indices, SHAPE, 1)
            halves = backbone.half()(x).dense().flatten(1, 2)
        error = (halves - bev).abs().max() / bev.abs().max().clamp(min=1e-30)
        print(f"In float16 on the simulated ascend950 it differs by {error:.2%} of its peak.")
        print(f"The {len(run.launches)} convolutions take an estimated {run.microseconds:,.0f} us.")


if __name__ == "__main__":
    main()
