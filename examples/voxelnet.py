"""VoxelNet's trunk, from a scan to a bird's-eye map, checked layer by layer against plain PyTorch.

    python examples/voxelnet.py scan.bin
    python examples/voxelnet.py --device ascend950 --quick

OpenPCDet has no VoxelNet. From another model's config this takes the data settings alone. Its
encoder and its 2-D layers have the parameter names of OpenPCDet's.
"""

import argparse
import math
import sys
from functools import partial
from pathlib import Path

from detection.command import Job, build_networks, load_job, make_parser, run_command
from detection.comparison import run_and_compare
from detection.layers import NORM, BevBackbone, Operators, Scatter, VoxelEncoder
from detection.picture import draw
from torch import Tensor, nn

import ascend3d
from ascend3d.memory import require_memory
from ascend3d.testing.execution import Execution

PAPER_CONFIG = Path(__file__).parent / "detection" / "voxelnet.yaml"
DENSE_GRIDS_IN_MEMORY = 5  # both networks' grids, the layers after them and the comparison


class VoxelNet(nn.Module):
    def __init__(self, job: Job, operators: Operators) -> None:
        super().__init__()
        model = job.config.get("MODEL", {})
        if model.get("NAME") != "VoxelNet":
            model = ascend3d.load_config(PAPER_CONFIG)["MODEL"]
        self.vfe = VoxelEncoder(model["VFE"], job.points.shape[1], job.processor, pillars=False)
        self.scatter = Scatter(job.processor, operators)
        channels, grid = self.vfe.channels, self.scatter.grid
        size = DENSE_GRIDS_IN_MEMORY * 4 * channels * math.prod(grid)
        require_memory(size, f"a dense grid of {grid} cells (a larger VOXEL_SIZE makes fewer)")

        self.backbone_3d, depth = nn.Sequential(), grid[2]
        middle = (
            model["BACKBONE_3D"][key] for key in ("NUM_FILTERS", "DEPTH_STRIDES", "DEPTH_PADDINGS")
        )
        for width, stride, padding in zip(*middle, strict=True):
            conv = operators.conv3d(channels, width, 3, (stride, 1, 1), (padding, 1, 1), bias=False)
            nn.init.kaiming_normal_(conv.weight)
            self.backbone_3d.extend([conv, nn.BatchNorm3d(width, **NORM), nn.ReLU(inplace=True)])
            channels, depth = width, (depth + 2 * padding - 3) // stride + 1
            if depth < 1:
                raise ValueError(f"the 3-D layers need a grid more than {grid[2]} voxels tall")
        self.backbone_2d = BevBackbone(model["BACKBONE_2D"], channels * depth, operators)

    def forward(self, voxels: Tensor, num_points: Tensor, coords: Tensor) -> Tensor:
        grid = self.scatter(self.vfe(voxels, num_points, coords), coords)
        middle = self.backbone_3d(grid.unflatten(1, (self.vfe.channels, -1)))
        return self.backbone_2d(middle.flatten(1, 2))


def run(arguments: argparse.Namespace) -> bool:
    execution = Execution(arguments.device)
    job = load_job(arguments)
    network, plain = build_networks(partial(VoxelNet, job), arguments)
    features, agrees = run_and_compare(network, plain, job.inputs, execution)
    weights = "the checkpoint's weights" if arguments.checkpoint else "random weights"
    limits = job.processor.point_cloud_range
    draw(arguments.out, f"VoxelNet's trunk with {weights}", job.points, limits, features)
    return agrees


def main() -> int:
    return run_command(make_parser(__doc__, "voxelnet"), run)


if __name__ == "__main__":
    sys.exit(main())
