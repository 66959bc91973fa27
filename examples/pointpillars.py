"""PointPillars, from a scan to boxes, checked layer by layer against plain PyTorch.

python examples/pointpillars.py scan.bin --config pointpillar.yaml --checkpoint epoch_80.pth
python examples/pointpillars.py --device ascend950 --quick
python examples/pointpillars.py --onnx pointpillars.onnx
"""

import argparse
import sys
from functools import partial
from pathlib import Path

import torch
from detection.command import Job, build_networks, load_job, make_parser, reading, run_command
from detection.comparison import run_and_compare
from detection.head import AnchorHead, Detections
from detection.layers import BevBackbone, Operators, Scatter, VoxelEncoder
from detection.picture import draw
from torch import Tensor, nn

from ascend3d.files import atomic_write
from ascend3d.tables import format_table
from ascend3d.testing.execution import Execution

ATC_NEWEST_OPSET = 18
LISTED_BOXES = 5


class PointPillars(nn.Module):
    """Gives the bird's-eye features, and the head's maps if it is one that this example has."""

    def __init__(self, job: Job, operators: Operators) -> None:
        super().__init__()
        model = job.config["MODEL"]
        self.map_to_bev = Scatter(job.processor, operators)
        if model["VFE"]["NAME"] != "PillarVFE" or self.map_to_bev.grid[2] != 1:
            raise ValueError("PointPillars needs a PillarVFE, and voxels as tall as the range")
        self.vfe = VoxelEncoder(model["VFE"], job.points.shape[1], job.processor, pillars=True)
        self.backbone_2d = BevBackbone(model["BACKBONE_2D"], self.vfe.channels, operators)
        self.dense_head = None
        if (head := model["DENSE_HEAD"])["NAME"] == "AnchorHeadSingle":
            classes = 1 if head.get("CLASS_AGNOSTIC") else len(job.config["CLASS_NAMES"])
            self.dense_head = AnchorHead(head, self.backbone_2d.channels, classes, operators)

    def forward(self, voxels: Tensor, num_points: Tensor, coords: Tensor) -> list[Tensor]:
        features = self.backbone_2d(self.map_to_bev(self.vfe(voxels, num_points, coords), coords))
        return [features, *(self.dense_head(features) if self.dense_head else [])]


class Deployed(nn.Module):
    """The network without the outputs that only the picture needs."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, voxels: Tensor, num_points: Tensor, coords: Tensor) -> list[Tensor]:
        features, *maps = self.network(voxels, num_points, coords)
        return maps or [features]


def export_onnx(network: nn.Module, job: Job, path: Path) -> None:
    """ATC wants static shapes, so the pillars are padded to the config's limit."""
    padded = tuple(
        torch.cat([rows, rows.new_full((job.max_voxels - len(rows), *rows.shape[1:]), filler)])
        for rows, filler in zip(job.inputs, (0, 0, -1), strict=True)
    )
    head = network.dense_head
    outputs = [name.removeprefix("conv_") for name, _ in head.named_children()] if head else ["bev"]
    with atomic_write(path) as draft:
        torch.onnx.export(
            Deployed(network).eval(),
            padded,
            draft,
            input_names=["voxels", "voxel_num_points", "voxel_coords"],
            output_names=outputs,
            opset_version=ATC_NEWEST_OPSET,
            external_data=False,
            verbose=False,
        )
    print(
        f"Wrote {path}, for {job.max_voxels:,} pillars. Pad voxel_coords with -1, the rest with 0."
    )


def print_boxes(detections: Detections, class_names: list[str]) -> None:
    rows = [
        [class_names[label], *(f"{value:.2f}" for value in (score, *box))]
        for box, score, label in zip(
            *(part[:LISTED_BOXES].tolist() for part in detections), strict=True
        )
    ]
    print(format_table(["Class", "Score", "x", "y", "z", "dx", "dy", "dz", "Heading"], rows))


def run(arguments: argparse.Namespace) -> bool:
    execution = Execution(arguments.device)
    job = load_job(arguments)
    network, plain = build_networks(partial(PointPillars, job), arguments)
    if arguments.onnx:
        export_onnx(network, job, arguments.onnx)
    (features, *maps), agrees = run_and_compare(network, plain, job.inputs, execution)

    limits, names = job.processor.point_cloud_range, job.config.get("CLASS_NAMES", [])
    source = "the checkpoint's weights" if arguments.checkpoint else "random weights"
    if maps:
        with reading(arguments.config):
            settings = job.config["MODEL"]["POST_PROCESSING"]
            detections = network.dense_head.detect(maps, limits, settings)
        title = f"{len(detections.boxes)} boxes from {source}"
        print(f"{title}." if arguments.checkpoint else f"{title}: they mean nothing.")
        print_boxes(detections, names)
    else:
        detections, title = None, f"the trunk with {source}"
        print("There are no boxes: of OpenPCDet's heads, this example has only AnchorHeadSingle.")
    draw(arguments.out, f"PointPillars: {title}", job.points, limits, features, detections, names)
    return agrees


def main() -> int:
    parser = make_parser(__doc__, "pointpillars")
    parser.add_argument("--onnx", type=Path, help="also export the network to this file")
    return run_command(parser, run)


if __name__ == "__main__":
    sys.exit(main())
