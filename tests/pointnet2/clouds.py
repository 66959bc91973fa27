"""Clouds for the tests."""

import numpy as np
import torch
from hypothesis import strategies as st


def on_x_axis(*xs):
    """One cloud, (1, N, 3)."""
    return torch.tensor([[(x, 0, 0) for x in xs]], dtype=torch.float32)


def _spoilt(rng, shape):
    values = rng.integers(-3, 4, shape).astype(float)
    mask = rng.random(shape) < 0.1
    values[mask] = rng.choice([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e19], mask.sum())
    return values


KINDS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lattice": lambda rng, shape: rng.integers(-3, 4, shape),
    "one place": lambda rng, shape: np.ones(shape),
    "a line": lambda rng, shape: rng.integers(0, 500, shape) * [0, 1, 0],
    "far from the origin": lambda rng, shape: rng.uniform(0, 20, shape) + np.array([5e5, 4e6, 0]),
    "every scale": lambda rng, shape: (
        rng.normal(size=shape) * 10 ** rng.uniform(-30, 15, (*shape[:-1], 1))
    ),
    "underflowing": lambda rng, shape: rng.normal(size=shape) * 1e-22,
    "not finite": _spoilt,
}

kinds = st.sampled_from(sorted(KINDS))
seeds = st.integers(0, 2**32 - 1)
# Either side of a leaf, of a node and of two levels of nodes.
sizes = st.integers(1, 40) | st.integers(150, 300) | st.integers(2000, 4200)


def make(kind, seed, *shape):
    """Points of shape (*shape, 3)."""
    values = KINDS[kind](np.random.default_rng(seed), (*shape, 3))
    return torch.from_numpy(values.astype(np.float32))
