"""The examples' command line: a scan, a config and weights."""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

import ascend3d
from ascend3d.pcdet import load_checkpoint
from ascend3d.testing.scenes import street_scene
from detection.layers import ASCEND3D, PLAIN, Config, Operators

QUICK_CELLS = 64


@dataclass(frozen=True)
class Job:
    """A scan, voxelised as its config says."""

    config: Config
    processor: ascend3d.DataProcessor
    points: np.ndarray
    inputs: tuple[Tensor, ...]  # voxels, their numbers of points, and their sample, z, y, x
    max_voxels: int


def make_parser(description: str | None, name: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("scan", nargs="?", type=Path, help=".bin, .npy, .pcd or .ply; default: a generated street")
    add("--columns", type=int, help="values per point of a .bin; default: the config's features")
    config = Path(__file__).with_name(f"{name}.yaml")
    add("--config", type=Path, default=config, help="an OpenPCDet model config")
    add("--checkpoint", type=Path, help="an OpenPCDet checkpoint; default: random weights")
    add("--device", default="cpu", help="cpu, npu, or ascend950 for the simulator")
    add("--quick", action="store_true", help=f"only {QUICK_CELLS} x {QUICK_CELLS} cells, ahead")
    add("--out", type=Path, default=Path(f"{name}.png"), help="the picture to write")
    return parser


def run_command(parser: argparse.ArgumentParser, run: Callable[[argparse.Namespace], bool]) -> int:
    """The exit status: 1 if the networks disagree, and 2 for bad input."""
    try:
        return 0 if run(parser.parse_args()) else 1
    except (ValueError, TypeError, OSError, RuntimeError, ImportError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 2


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blames the config at `path` for a key that is missing or has the wrong form."""
    try:
        yield
    except KeyError as error:
        raise ValueError(f"{path}: this example needs the key {error}") from None
    except (ValueError, TypeError, AttributeError, IndexError) as error:
        raise ValueError(f"{path}: {error}") from None


def load_job(arguments: argparse.Namespace) -> Job:
    config = ascend3d.load_config(arguments.config)
    processor = ascend3d.DataProcessor.from_yaml(arguments.config)
    data = config.get("DATA_CONFIG", config)
    steps = [step for step in data["DATA_PROCESSOR"] if "MAX_NUMBER_OF_VOXELS" in step]
    if not steps or steps[-1].get("DOUBLE_FLIP"):
        raise ValueError(
            f"{arguments.config}: this example needs the step transform_points_to_voxels, "
            "without DOUBLE_FLIP"
        )
    if arguments.quick:
        limits, size = processor.point_cloud_range.copy(), np.array(processor.voxel_size)
        limits[:2] = 4, -QUICK_CELLS / 2 * size[1]
        limits[3:5] = limits[:2] + QUICK_CELLS * size[:2]
        processor = ascend3d.DataProcessor(data["DATA_PROCESSOR"], limits, False, None)
    points = _read_scan(arguments, data.get("POINT_FEATURE_ENCODING"))
    batch = ascend3d.collate([processor({"points": points})])
    keys = "voxels", "voxel_num_points", "voxel_coords"
    print(f"{len(points):,} points fill {len(batch['voxels']):,} voxels.")
    limit = steps[-1]["MAX_NUMBER_OF_VOXELS"]
    return Job(
        config,
        processor,
        batch["points"][:, 1:],
        tuple(torch.from_numpy(batch[key]) for key in keys),
        int(limit["test"] if isinstance(limit, dict) else limit),
    )


def _read_scan(arguments: argparse.Namespace, encoding: Config | None) -> np.ndarray:
    """The features that the config uses, taking the scan's columns for those that it lists."""
    source = used = ["x", "y", "z", "intensity"]
    with reading(arguments.config):
        if encoding is not None:
            source, used = encoding["src_feature_list"], encoding["used_feature_list"]
        wanted = [0, 1, 2, *(source.index(name) for name in used if name not in ("x", "y", "z"))]
    if arguments.scan is None:
        print("No scan was given, so this is a generated street.")
        points = street_scene()
    else:
        columns = arguments.columns
        if columns is None and arguments.scan.suffix.lower() == ".bin":
            columns = len(source)
            print(f"Reading {columns} columns, as the config has; --columns sets another number.")
        points = ascend3d.read_points(arguments.scan, columns)
    if missing := source[points.shape[1] :]:
        print(f"The scan has no {', '.join(missing)}; zeros stand in.")
    points = np.pad(points, [(0, 0), (0, len(missing))])[:, wanted]
    return points[np.isfinite(points).all(axis=1)]


def build_networks(
    build: Callable[[Operators], nn.Module], arguments: argparse.Namespace
) -> tuple[nn.Module, nn.Module]:
    """The network on ascend3d and in plain PyTorch, with the same weights."""
    torch.manual_seed(0)
    with reading(arguments.config):
        network, plain = build(ASCEND3D).eval(), build(PLAIN).eval()
    if arguments.checkpoint is None:
        print("No checkpoint was given, so the weights are random.")
    else:
        state = load_checkpoint(arguments.checkpoint)
        for name, own in network.state_dict().items():
            if name not in state or state[name].shape != own.shape:
                raise ValueError(
                    f"{arguments.checkpoint} does not fit {arguments.config}: "
                    f"it has no {name} of shape {tuple(own.shape)}"
                )
        unused = set(network.load_state_dict(state, strict=False).unexpected_keys) - {"global_step"}
        print(f"Loaded {arguments.checkpoint}; {len(unused)} of its tensors have no layer here.")
    plain.load_state_dict(network.state_dict())
    return network, plain
