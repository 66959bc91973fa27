"""Turn a triangle mesh into every voxel that it touches, and draw them.

python examples/mesh_to_voxels.py bunny.obj --resolution 96 --out bunny.png
python examples/mesh_to_voxels.py --quick
"""

import argparse
import math
import sys
from itertools import pairwise
from pathlib import Path

import torch
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from torch import Tensor

from ascend3d.files import atomic_write
from ascend3d.sparse import GridBatch, sparse_grid_from_mesh

# Screen right, screen up and towards the viewer, for a mesh whose y axis points up.
CAMERA = torch.tensor([[0.906, 0.0, -0.423], [-0.145, 0.940, -0.310], [0.397, 0.342, 0.852]])
SIDE_COLORS = torch.tensor([[0.16, 0.36, 0.58], [0.68, 0.83, 0.95], [0.33, 0.58, 0.82]])


def read_obj(path: Path) -> tuple[Tensor, Tensor]:
    """The vertices and triangles of a Wavefront file. Larger faces are cut into fans."""
    vertices, triangles = [], []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        kind, *fields = line.partition("#")[0].split() or [""]
        try:
            if kind == "v":
                x, y, z = map(float, fields[:3])
                vertices.append((x, y, z))
            elif kind == "f":
                given = [int(field.partition("/")[0]) for field in fields]
                first, *others = (n - 1 if n >= 0 else len(vertices) + n for n in given)
                triangles += [(first, *edge) for edge in pairwise(others)]
        except ValueError:
            raise ValueError(f"{path}, line {number}: cannot read {line[:60]!r}") from None
    if not triangles or not vertices:
        raise ValueError(f"{path} holds no faces; it must be a Wavefront .obj file in UTF-8")
    return torch.tensor(vertices, dtype=torch.float64), torch.tensor(triangles)


def make_torus(steps: int = 48) -> tuple[Tensor, Tensor]:
    angles = torch.arange(steps) * (2 * math.pi / steps)
    around, across = torch.meshgrid(angles, angles, indexing="ij")
    radius = 1 + 0.4 * across.cos()
    vertices = torch.stack([radius * around.cos(), 0.4 * across.sin(), radius * around.sin()], -1)
    here = torch.arange(steps * steps).view(steps, steps)
    halves = [
        torch.stack([here, here.roll(1, axis), here.roll((1, 1), (0, 1))], -1) for axis in (0, 1)
    ]
    return vertices.view(-1, 3), torch.cat(halves).view(-1, 3)


def draw(grid: GridBatch, title: str) -> Figure:
    """Paint the voxels' exposed sides that face the camera, the farthest voxel first."""
    ijk, units = grid.ijk.jdata, torch.eye(3)
    square = torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    sides, depths, colors = [], [], []
    for axis in range(3):
        exposed = ijk[~grid.coords_in_active_voxel(ijk + units[axis].int()).jdata].float()
        corners = units[axis] + square @ units[[(axis + 1) % 3, (axis + 2) % 3]]
        sides.append((exposed[:, None] + corners) @ CAMERA[:2].T)
        depths.append(exposed @ CAMERA[2])
        colors.append(SIDE_COLORS[axis].expand(len(exposed), 3))
    order = torch.cat(depths).argsort()
    paint = torch.cat(colors)[order].numpy()
    figure = Figure(figsize=(7, 7), layout="tight")
    axes = figure.add_subplot(aspect="equal")
    axes.add_collection(
        PolyCollection(
            torch.cat(sides)[order].numpy(),
            facecolors=paint,
            edgecolors=0.8 * paint,
            linewidths=0.3,
        )
    )
    axes.autoscale()
    axes.set_axis_off()
    axes.set_title(title)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("mesh", nargs="?", type=Path, help="an .obj file (default: a torus)")
    parser.add_argument("--resolution", type=int, default=64, help="voxels along the longest side")
    parser.add_argument("--out", type=Path, default=Path("voxels.png"))
    parser.add_argument("--quick", action="store_true", help="a resolution of 16")
    arguments = parser.parse_args()
    if arguments.resolution < 1:
        parser.error(f"--resolution must be at least 1, got {arguments.resolution}")

    try:
        vertices, faces = read_obj(arguments.mesh) if arguments.mesh else make_torus()
        low, high = vertices.aminmax(dim=0)
        size = float((high - low).max()) / (16 if arguments.quick else arguments.resolution)
        grid = sparse_grid_from_mesh(vertices, faces, voxel_sizes=size, origins=low)
        summary = f"{len(faces):,} triangles touch {grid.total_voxels:,} voxels of size {size:.3g}"
        with atomic_write(arguments.out) as draft:
            draw(grid, summary).savefig(draft, dpi=120)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(f"{summary}. The index takes {grid.total_bytes:,} bytes. Wrote {arguments.out}")


if __name__ == "__main__":
    main()
