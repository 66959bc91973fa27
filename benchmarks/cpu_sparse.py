"""Sparse convolution against spconv, and the growth of the index grid.

A convolution is timed from plain indices and features to its output, so each call builds the grid
and the neighbour table anew. The voxels are a street scan's under SECOND's settings, the kernel is
3x3x3 and the dtype float32. Results are compared on one thread only, because spconv's are wrong on
more. A training step adds the gradients of the features and the weight; spconv's CPU build needs a
stand-in for a CUDA call to run it at all.

Grids are built from shuffled coordinates: a surface, a solid, and voxels so far apart that each has
a leaf to itself. Bytes are those of the index, without features.
"""

import time
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any
from unittest import mock

import numpy as np
import spconv.pytorch
import torch

import ascend3d.spconv
from ascend3d.sparse import sparse_grid_from_ijk
from benchmarks.harness import best_ms, print_table, thread_counts
from benchmarks.sparse_inputs import SECOND_SHAPE, second_indices

LAYERS = {"Submanifold": ("SubMConv3d", 1), "Stride 2": ("SparseConv3d", 2)}


def make_call(
    library: Any, layer: str, channels: int, indices: torch.Tensor, train: bool
) -> Callable[[], Any]:
    name, stride = LAYERS[layer]
    module = getattr(library, name)(channels, channels, 3, stride, padding=1, bias=False)
    torch.manual_seed(0)
    torch.nn.init.normal_(module.weight, std=channels**-0.5)
    features = torch.randn(len(indices), channels, requires_grad=train)

    @torch.set_grad_enabled(train)
    def call() -> Any:
        y = module(library.SparseConvTensor(features, indices, SECOND_SHAPE, 1))
        if train:
            torch.autograd.grad(y.features, [features, module.weight], y.features.detach())
        return y

    return call


def by_coordinate(tensor: Any) -> tuple[torch.Tensor, torch.Tensor]:
    order = np.lexsort(tensor.indices.numpy().T)
    return tensor.indices[order], tensor.features[order]


def compare_convolutions(threads: int, train: bool) -> None:
    rows = []
    for shuffled in (True,) if train else (False, True):
        indices = second_indices(shuffled)
        for layer in LAYERS:
            for channels in (16, 64):
                ours, theirs = (
                    make_call(library, layer, channels, indices, train)
                    for library in (ascend3d.spconv, spconv.pytorch)
                )
                if threads == 1:
                    torch.testing.assert_close(
                        by_coordinate(ours()), by_coordinate(theirs()), rtol=1e-4, atol=1e-4
                    )
                our_ms, their_ms = best_ms(ours), best_ms(theirs)
                name = f"{layer}, {channels} channels, {'shuffled' if shuffled else 'scan order'}"
                rows.append([name, our_ms, their_ms, their_ms / our_ms])
    rows.append(["Geometric mean", "", "", geometric_mean(row[-1] for row in rows)])
    job = "training step" if train else "forward"
    title = f"Sparse convolution, {job}, {len(indices):,} voxels, {threads} thread(s)"
    print_table(title, ["Workload", "ascend3d ms", "spconv ms", "Ratio"], rows)


def coordinates(kind: str, count: int) -> torch.Tensor:
    rng = np.random.default_rng(0)
    if kind == "Scattered":
        return torch.from_numpy(rng.integers(0, round(32 * count ** (1 / 3)), (count, 3), np.int32))
    number = rng.permutation(np.arange(count, dtype=np.int32))
    side = round(count ** (1 / 2 if kind == "Surface" else 1 / 3))
    i, j = number % side, number // side % side
    k = 40 * np.sin(i / 90) + 40 * np.cos(j / 70) if kind == "Surface" else number // side**2
    return torch.from_numpy(np.stack([i, j, k.astype(np.int32)], 1))


def measure_growth() -> None:
    rows = []
    for kind in ("Surface", "Solid", "Scattered"):
        for count in (1_000_000, 10_000_000):
            ijk = coordinates(kind, count)
            sparse_grid_from_ijk(ijk)
            start = time.perf_counter()
            grid = sparse_grid_from_ijk(ijk)
            seconds = time.perf_counter() - start
            size = grid.total_bytes / grid.total_voxels
            rows.append(
                [kind, f"{grid.total_voxels:,}", seconds * 1e3, seconds * 1e9 / count, size]
            )
    print_table(
        "Building a grid", ["Shape", "Voxels", "ms", "ns per voxel", "Bytes per voxel"], rows
    )


def main() -> None:
    with mock.patch("spconv.pytorch.ops.get_current_stream", return_value=0):
        for threads in thread_counts():
            compare_convolutions(threads, train=False)
            compare_convolutions(threads, train=True)
    measure_growth()
