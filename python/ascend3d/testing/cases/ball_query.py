"""Built-in accuracy cases of the ball query."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ascend3d.testing.cases import Case, MakeInputs, Shapes
from ascend3d.testing.scenes import street_scene


def make_inputs(
    rng: np.random.Generator, shapes: Shapes, attributes: Mapping[str, Any]
) -> list[np.ndarray]:
    """Points in a cube sized so that some balls fill up and others do not."""
    xyz, center_xyz = (np.array(shape) for shape in shapes)
    side = min(attributes["max_radius"], 1e3) * (4 * xyz[2] / attributes["sample_num"]) ** (1 / 3)
    return [side * rng.random(tuple(shape), np.float32) for shape in (xyz, center_xyz)]


def _lattice(rng: np.random.Generator, shapes: Shapes, _: Any) -> list[np.ndarray]:
    """Small whole numbers: duplicates, and many points exactly on a radius of 1, 2 or 3."""
    return [rng.integers(-4, 5, shape).astype(np.float32) for shape in shapes]


def _non_finite(rng: np.random.Generator, shapes: Shapes, _: Any) -> list[np.ndarray]:
    arrays = _lattice(rng, shapes, None)
    for array in arrays:
        spoilt = rng.random(array.shape) < 0.05
        array[spoilt] = rng.choice([np.nan, np.inf, -np.inf, 6e4, -3e38], spoilt.sum())
    return arrays


def _street(rng: np.random.Generator, shapes: Any, _: Any) -> list[np.ndarray]:
    scan = street_scene(int(rng.integers(1000)))[:, :3]
    points = scan[np.sort(rng.permutation(len(scan))[: shapes[0][2]])]
    return [points.T[None], rng.choice(points, shapes[1][0])[:, None]]


def cases(rng: np.random.Generator) -> Iterator[Case]:
    """The edges of the definition, sizes beyond the on-chip buffer, and a few random shapes."""
    table: list[tuple[str, tuple[int, ...], tuple[float, float], MakeInputs | None]] = [
        # B, N, M, sample_num
        ("object", (4, 1024, 128, 32), (0, 0.2), None),
        ("street", (1, 16_384, 1024, 32), (0, 0.5), _street),
        ("on both radii", (2, 777, 65, 40), (1, 3), _lattice),
        ("duplicates inside min_radius", (1, 3000, 70, 16), (0.5, 0.9), _lattice),
        ("NaN, Inf and outliers", (3, 1500, 100, 24), (0, 2), _non_finite),
        ("tiny radius", (1, 2000, 100, 8), (0, 1e-30), _lattice),
        ("huge radius", (1, 600, 100, 700), (0, 1e30), _non_finite),
        ("larger than the buffer", (1, 100_003, 3, 70_001), (0, 6), _lattice),
        ("one of each", (1, 1, 1, 1), (0, 100), _lattice),
        ("no points", (2, 0, 5, 4), (0, 1), None),
        ("no centres", (2, 10, 0, 4), (0, 1), None),
        ("no clouds", (0, 10, 5, 4), (0, 1), None),
    ]
    for _ in range(4):
        sizes = tuple(int(size) for size in rng.integers(1, [6, 9000, 400, 100]))
        table.append(("random", sizes, (rng.choice([0, 0.3]), rng.uniform(0.4, 2)), None))
    for name, (clouds, points, centers, sample_num), (inner, outer), inputs in table:
        shapes = [(clouds, 3, points), (centers, clouds, 3)]
        radii = {"min_radius": float(inner), "max_radius": float(outer)}
        for dtype in ("float32", "float16"):
            yield Case(
                "ball_query", name, shapes, dtype, radii | {"sample_num": sample_num}, inputs
            )
