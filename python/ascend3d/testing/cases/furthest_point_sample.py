"""Built-in accuracy cases of farthest point sampling."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ascend3d.testing.cases import Case, MakeInputs
from ascend3d.testing.scenes import street_scene


def _lattice(rng: np.random.Generator, shapes: Any, _: Any) -> list[np.ndarray]:
    """Small whole numbers: copies, and a tie at nearly every pick."""
    return [rng.integers(-2, 3, shapes[0]).astype(np.float32)]


def _non_finite(rng: np.random.Generator, shapes: Any, _: Any) -> list[np.ndarray]:
    """The first cloud starts with a NaN, and the last holds nothing else."""
    (xyz,) = _lattice(rng, shapes, None)
    spoilt = rng.random(xyz.shape) < 0.05
    xyz[spoilt] = rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e38], spoilt.sum())
    xyz[0, 0, 1] = xyz[-1] = np.nan
    return [xyz]


def _far_away(rng: np.random.Generator, shapes: Any, _: Any) -> list[np.ndarray]:
    return [rng.uniform(0, 30, shapes[0]).astype(np.float32) + np.array([5e5, 4e6, 9], np.float32)]


def _street(rng: np.random.Generator, shapes: Any, _: Any) -> list[np.ndarray]:
    scan = street_scene(int(rng.integers(1000)))[:, :3]
    return [rng.permutation(scan)[None, : shapes[0][1]]]


def cases(rng: np.random.Generator) -> Iterator[Case]:
    """The edges of the definition, sizes beyond the on-chip buffer, and a few random shapes."""
    table: list[tuple[str, tuple[int, ...], MakeInputs | None]] = [
        # B, N, num_points
        ("objects", (4, 1024, 128), None),
        ("street", (1, 16_384, 128), _street),
        ("ties and copies", (2, 777, 140), _lattice),
        ("more samples than points", (3, 10, 25), None),
        ("NaN, Inf and overflow", (3, 300, 170), _non_finite),
        ("far from the origin", (1, 2000, 64), _far_away),
        ("more clouds than cores", (131, 33, 9), None),
        ("larger than the buffer", (1, 100_003, 12), None),
        ("ties across a large cloud", (2, 40_001, 12), _lattice),
        ("one point", (1, 1, 1), None),
        ("no samples", (2, 10, 0), None),
        ("no clouds", (0, 10, 4), None),
    ]
    for _ in range(3):
        table.append(("random", tuple(int(size) for size in rng.integers(1, [6, 5000, 80])), None))
    for name, (clouds, points, num_points), inputs in table:
        shapes, attributes = [(clouds, points, 3)], {"num_points": num_points}
        yield Case("furthest_point_sample", name, shapes, "float32", attributes, inputs)
