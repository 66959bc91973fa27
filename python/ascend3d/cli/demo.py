"""Put a LiDAR scan through the kernels, check them against the golden model, and draw it."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", nargs="?", type=Path, help=".bin, .npy, .pcd or .ply (default: a generated street)"
    )
    parser.add_argument("--columns", type=int, help="of a .bin file: 4 for KITTI, 5 for nuScenes")
    parser.add_argument("--soc", default="ascend950", help="the chip (default: %(default)s)")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("ascend3d-output", "demo.png"),
        help="the picture (default: %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    from ascend3d.chips import find_chip
    from ascend3d.data import read_points
    from ascend3d.demo.picture import draw
    from ascend3d.demo.pipeline import run_pipeline
    from ascend3d.tables import format_table
    from ascend3d.testing.scenes import street_scene

    find_chip(arguments.soc)
    if arguments.file is None:
        source, points = "a generated street", street_scene()
    else:
        source, points = str(arguments.file), read_points(arguments.file, arguments.columns)
    print(f"Read {len(points):,} points from {source}.", flush=True)
    result = run_pipeline(points, arguments.soc)

    header = ("Operator", "Shape", "Execution", "Against the golden model", "Time")
    print(f"\n{format_table(header, [check.row for check in result.checks])}\n")
    for note in dict.fromkeys(check.note for check in result.checks if check.note):
        print(f"Note: {note}")
    print("CPU times are measured. Simulator times are estimates for the chip.")
    draw(result, arguments.out)
    print(f"Wrote {arguments.out}")
    return 1 if any(check.failed for check in result.checks) else 0
