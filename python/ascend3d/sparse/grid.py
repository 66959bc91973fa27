"""A batch of sparse voxel grids: where their voxels are, apart from any features."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend3d.cpu.index_tree import grid_bounds
from ascend3d.data.arguments import as_count
from ascend3d.memory import require_memory
from ascend3d.ops.registration import require_tensor
from ascend3d.sparse.compiling import uncompiled
from ascend3d.sparse.coordinates import Frames, as_triples, to_voxels
from ascend3d.sparse.geometry import Geometry, per_axis
from ascend3d.sparse.jagged import JaggedTensor, as_mask, as_rows, select_members
from ascend3d.sparse.neighbor_table import NeighborTable
from ascend3d.sparse.segments import extreme_groups, mean_groups, per_row, sum_groups, take_rows
from ascend3d.sparse.topology import Topology, spread

PerAxis = int | Sequence[int] | Tensor
Rows = JaggedTensor | Tensor


class GridBatch:
    """Unchanging sparse grids over signed int32 coordinates, each with a voxel size and an origin.

    The `sparse_grid_from_*` functions make one. An integer coordinate is a voxel's centre:
    `world = ijk * voxel_size + origin`. Rows are in fVDB's tree order, whatever order voxels came
    in. Points and coordinates are jagged, with a member per grid, or one tensor for a batch of one.
    Features are jagged and match the grids member by member, or one tensor with all rows.

    The index lives on the host. Coordinates on an NPU are copied there, and results copied back.

    Attributes:
        device: Where the grid's own tensors, such as `ijk`, are returned.
    """

    def __init__(self, topology: Topology, frames: Frames, device: torch.device | str) -> None:
        self.topology, self.frames, self.device = topology, frames, torch.device(device)
        self._bounds = grid_bounds(topology.tree, topology.count, len(frames.sizes))

    @property
    def grid_count(self) -> int:
        """The number of grids, B."""
        return len(self._bounds) - 1

    @property
    def total_voxels(self) -> int:
        """The number of voxels in all grids."""
        return self.topology.count

    @property
    def total_bytes(self) -> int:
        """The size of the index. Coordinates and tables, once asked for, are kept beside it."""
        return sum(array.nbytes for array in self.topology.tree)

    @property
    def lshape(self) -> list[int]:
        """The number of voxels in each grid."""
        return np.diff(self._bounds).tolist()

    @property
    def num_voxels(self) -> Tensor:
        """int64 (B,): the number of voxels in each grid."""
        return self.joffsets.diff()

    @property
    def cum_voxels(self) -> Tensor:
        """int64 (B,): the number of voxels up to and including each grid."""
        return self.joffsets[1:]

    @property
    def joffsets(self) -> Tensor:
        """int64 (B + 1,): 0, then `cum_voxels`."""
        return self._tensor(self._bounds)

    @property
    def jidx(self) -> Tensor:
        """int32: the grid of each voxel."""
        return self._tensor(self.topology.voxels[:, 0])

    @property
    def ijk(self) -> JaggedTensor:
        """int32 (N, 3): the coordinates of each voxel."""
        return self.jagged_like(self._tensor(self.topology.voxels[:, 1:]))

    @property
    def voxel_sizes(self) -> Tensor:
        """float32 (B, 3)."""
        return self._tensor(self.frames.sizes.astype(np.float32))

    @property
    def origins(self) -> Tensor:
        """float32 (B, 3): the world position of the centre of voxel (0, 0, 0)."""
        return self._tensor(self.frames.origins.astype(np.float32))

    @property
    def bbox(self) -> Tensor:
        """int32 (B, 2, 3): each grid's lowest and highest coordinates; 0 and -1 if it is empty."""
        members = np.split(self.topology.voxels, self._bounds[1:])[:-1]
        return self._tensor(np.array([_box(each) for each in members], np.int32).reshape(-1, 2, 3))

    @property
    def total_bbox(self) -> Tensor:
        """int32 (2, 3): the box around the voxels of all grids."""
        return self._tensor(np.array(_box(self.topology.voxels), np.int32))

    def __len__(self) -> int:
        return self.grid_count

    def __iter__(self) -> Iterator["GridBatch"]:
        return (self[member] for member in range(len(self)))

    def __getitem__(self, index: Any) -> "GridBatch":
        """The grids that an int, slice, list or tensor names."""
        members = select_members(index, len(self))
        ijk = self.jagged_like(torch.from_numpy(self.topology.voxels[:, 1:]))[members]
        frames = Frames(self.frames.sizes[members], self.frames.origins[members])
        return self._from_voxels(to_voxels("ijk", ijk), frames)

    def __repr__(self) -> str:
        return f"GridBatch(num_voxels={self.lshape}, device='{self.device}')"

    def to(self, device: torch.device | str) -> "GridBatch":
        """The same grids, returning their tensors on `device`. The index is shared, not moved."""
        device = torch.device(device)
        return self if device == self.device else GridBatch(self.topology, self.frames, device)

    def cpu(self) -> "GridBatch":
        """`to("cpu")`."""
        return self.to("cpu")

    def is_same(self, other: "GridBatch") -> bool:
        """Whether both share one index and its placement. Equal coordinates are not enough."""
        return self.topology is other.topology and self.frames.equals(other.frames)

    def jagged_like(self, data: Tensor) -> JaggedTensor:
        """Split a tensor with one row per voxel among the grids."""
        return self.checked_rows("data", data)

    def checked_rows(self, name: str, data: Rows) -> JaggedTensor:
        """`data` as a jagged tensor, or a ValueError about `name` if it does not fit the grids."""
        return as_rows(f"{name}, with one row per voxel of the grid,", data, self.lshape)

    def grid_to_world(self, ijk: Rows) -> JaggedTensor:
        """The world positions of floating-point (N, 3) grid coordinates. Gradients flow."""
        ijk = as_triples("ijk", ijk, len(self), floating=True)
        return self.frames.to_world(ijk).to(ijk.dtype)

    def world_to_grid(self, points: Rows) -> JaggedTensor:
        """The unrounded grid coordinates of (N, 3) points. Gradients flow."""
        points = self._points(points)
        return self.frames.to_grid(points).to(points.dtype)

    def ijk_to_index(self, ijk: Rows, cumulative: bool = False) -> JaggedTensor:
        """The int64 row of each of (N, 3) integer coordinates, or -1 where there is no voxel.

        Rows count within each grid, or with `cumulative` through the whole batch.
        """
        ijk, voxels = self._voxels(ijk)
        rows = self.topology.find(voxels)
        return _attach(rows if cumulative else self._within_grid(rows, voxels), ijk)

    def ijk_to_inv_index(self, ijk: Rows, cumulative: bool = False) -> JaggedTensor:
        """For each voxel, the first position in `ijk` that names it, or -1, as int64."""
        ijk, voxels = self._voxels(ijk)
        places = np.arange(len(voxels))
        if not cumulative:
            places -= ijk.joffsets.cpu().numpy()[voxels[:, 0]]
        # Misses land in a spare last row, and of repeated writes the last stays.
        inverse = np.full(self.total_voxels + 1, -1, np.int64)
        inverse[self.topology.find(voxels)[::-1]] = places[::-1]
        return self.jagged_like(torch.from_numpy(inverse[:-1]).to(ijk.device))

    def coords_in_active_voxel(self, ijk: Rows) -> JaggedTensor:
        """Whether each of (N, 3) integer coordinates is a voxel of its grid."""
        return self.ijk_to_index(ijk, cumulative=True) >= 0

    def points_in_active_voxel(self, xyz: Rows) -> JaggedTensor:
        """Whether each of (N, 3) finite points lies in a voxel of its grid."""
        points = self._points(xyz)
        return _attach(self.topology.find(self.frames.locate("points", points)) >= 0, points)

    def neighbor_indexes(self, ijk: Rows, extent: int, bitshift: int = 0) -> JaggedTensor:
        """The rows of the cube of voxels within `extent` of each `ijk << bitshift`.

        Returns:
            int64 (N, 2 * extent + 1, 2 * extent + 1, 2 * extent + 1), by i, j and k. Rows count
            within each grid, and -1 stands for no voxel.
        """
        size = 2 * as_count("extent", extent, 0) + 1
        ijk, voxels = self._voxels(ijk)
        if as_count("bitshift", bitshift, 0) > 31:
            raise ValueError(f"bitshift must be from 0 to 31, got {bitshift}")
        if bitshift:
            voxels = to_voxels("ijk << bitshift", ijk.to(torch.int64) * 2**bitshift)
        rows = self._within_grid(self.topology.find_around(voxels, size, extent).T, voxels).T
        return _attach(rows.reshape(-1, size, size, size), ijk)

    def coarsened_grid(self, coarsening_factor: PerAxis) -> "GridBatch":
        """The larger voxels `floor(ijk / factor)`, which cover the same space."""
        factor = per_axis("coarsening_factor", coarsening_factor, 1)
        coarse, _ = self.topology.reached_coarse(Geometry(factor, factor))
        return GridBatch(coarse, self.frames.rescaled(factor), self.device)

    def subdivided_grid(self, subdiv_factor: PerAxis, mask: Rows | None = None) -> "GridBatch":
        """Each voxel, or each that a bool `mask` keeps, cut into `factor` parts per axis."""
        factor = per_axis("subdiv_factor", subdiv_factor, 1)
        voxels = self.topology.voxels
        if mask is not None:
            voxels = voxels[as_mask(mask, self.lshape).cpu().numpy()]
        fine = spread(voxels, Geometry(factor, factor), "the subdivided grid")
        return self._from_voxels(fine, self.frames.rescaled(1 / np.array(factor)))

    def dual_grid(self) -> "GridBatch":
        """The grid whose voxels are centred on the corners of these."""
        corners = spread(self.topology.voxels, Geometry((2, 2, 2)), "the dual grid")
        sizes, origins = self.frames.sizes, self.frames.origins
        return self._from_voxels(corners, Frames(sizes, origins - sizes / 2))

    @uncompiled
    def conv_grid(
        self, kernel_size: PerAxis, stride: PerAxis = 1, transposed: bool = False
    ) -> "GridBatch":
        """The output grid of `nn.SparseConv3d`.

        Stride 1 gives this very grid. Any other gives every voxel that a tap reaches, with the
        same origin and a voxel size multiplied, or if transposed divided, by the stride.
        """
        geometry = _conv_geometry(kernel_size, stride)
        if geometry.stride == (1, 1, 1):
            return self
        if transposed:
            topology, sizes = (
                self.topology.reached_fine(geometry)[0],
                self.frames.sizes / geometry.stride,
            )
        else:
            topology, sizes = (
                self.topology.reached_coarse(geometry)[0],
                self.frames.sizes * geometry.stride,
            )
        return GridBatch(topology, Frames(sizes, self.frames.origins), self.device)

    @uncompiled
    def neighbor_table(
        self,
        kernel_size: PerAxis,
        stride: PerAxis = 1,
        out_grid: "GridBatch | None" = None,
        transposed: bool = False,
    ) -> NeighborTable:
        """The table of a convolution to `out_grid`, by default `conv_grid`'s.

        It is built once, kept with the grid and pickled with it. So a `DataLoader` worker that
        calls this spares the training process the work.
        """
        geometry = _conv_geometry(kernel_size, stride)
        if out_grid is None:
            out_grid = self.conv_grid(kernel_size, stride, transposed)
        self._require_partner("out_grid", out_grid)
        if transposed:
            return self.topology.table_up_to(out_grid.topology, geometry)
        return self.topology.table_to(out_grid.topology, geometry)

    def max_pool(
        self,
        pool_factor: PerAxis,
        data: Rows,
        stride: PerAxis = 0,
        coarse_grid: "GridBatch | None" = None,
        *,
        empty: float = -math.inf,
    ) -> tuple[JaggedTensor, "GridBatch"]:
        """The largest value among the voxels of each window `stride * o + [0, pool_factor)`.

        Stride 0 means `pool_factor`, and the coarse grid is by default `coarsened_grid(stride)`.
        The first maximum in i, j, k order takes the gradient. An empty window gives `empty`.
        """
        values, outputs, coarse, _ = self._windows(pool_factor, data, stride, coarse_grid)
        if not values.is_floating_point():
            empty = max(empty, torch.iinfo(values.dtype).min if values.dtype != torch.bool else 0)
        pooled, _ = extreme_groups(values, outputs, coarse.total_voxels, "amax", empty)
        return coarse.jagged_like(pooled), coarse

    def avg_pool(
        self,
        pool_factor: PerAxis,
        data: Rows,
        stride: PerAxis = 0,
        coarse_grid: "GridBatch | None" = None,
    ) -> tuple[JaggedTensor, "GridBatch"]:
        """As `max_pool`, but the sum divided by the whole window's volume."""
        values, outputs, coarse, volume = self._windows(pool_factor, data, stride, coarse_grid)
        return coarse.jagged_like(sum_groups(values, outputs, coarse.total_voxels, volume)), coarse

    def subdivide(
        self,
        subdiv_factor: PerAxis,
        data: Rows,
        mask: Rows | None = None,
        fine_grid: "GridBatch | None" = None,
    ) -> tuple[JaggedTensor, "GridBatch"]:
        """Give each fine voxel its parent's row, or zeros if it has none or `mask` drops it.

        The fine grid is by default `subdivided_grid(subdiv_factor, mask)`.
        """
        factor = per_axis("subdiv_factor", subdiv_factor, 1)
        values = self.checked_rows("data", data).jdata
        if fine_grid is None:
            fine_grid = self.subdivided_grid(factor, mask)
        self._require_partner("fine_grid", fine_grid)
        parents = self.topology.find(fine_grid.topology.voxels // np.array((1, *factor), np.int32))
        if mask is not None:
            parents[~np.append(as_mask(mask, self.lshape).cpu().numpy(), False)[parents]] = -1
        return fine_grid.jagged_like(take_rows(values, torch.from_numpy(parents))), fine_grid

    def fill_to_grid(
        self, features: Rows, other_grid: "GridBatch", default_value: float = 0.0
    ) -> JaggedTensor:
        """Move the features of `other_grid` to the voxels here that have the same coordinates."""
        self._require_partner("other_grid", other_grid)
        values = other_grid.checked_rows("features", features).jdata
        rows = torch.from_numpy(other_grid.topology.find(self.topology.voxels))
        return self.jagged_like(take_rows(values, rows, default_value))

    def clip(
        self, features: Rows, ijk_min: PerAxis, ijk_max: PerAxis
    ) -> tuple[JaggedTensor, "GridBatch"]:
        """The features and grid of the voxels from `ijk_min` to `ijk_max`, both included."""
        values, voxels = self.checked_rows("features", features).jdata, self.topology.voxels
        low, high = per_axis("ijk_min", ijk_min), per_axis("ijk_max", ijk_max)
        inside = ((voxels[:, 1:] >= low) & (voxels[:, 1:] <= high)).all(1)
        clipped = self._from_voxels(voxels[inside], self.frames)
        return clipped.jagged_like(values[torch.from_numpy(inside).to(values.device)]), clipped

    def reduce_points(self, points: Rows, points_data: Rows, reduce: str = "mean") -> JaggedTensor:
        """Merge the rows of the points in each voxel, by "mean", "sum", "max" or "min".

        Points in no voxel are left out, and a voxel without points gets zeros. Gradients flow to
        `points_data`.
        """
        if reduce not in ("mean", "sum", "max", "min"):
            raise ValueError(f"reduce must be 'mean', 'sum', 'max' or 'min', got {reduce!r}")
        points = self._points(points)
        values = as_rows("points_data", points_data, points.lshape).jdata
        # Group 0 collects the misses.
        rows = self.topology.find(self.frames.locate("points", points)) + 1
        grouped = values, torch.from_numpy(rows).to(values.device), self.total_voxels + 1
        if reduce in ("max", "min"):
            return self.jagged_like(extreme_groups(*grouped, f"a{reduce}")[0][1:])
        return self.jagged_like(
            (mean_groups(*grouped) if reduce == "mean" else sum_groups(*grouped))[1:]
        )

    def sample_trilinear(self, points: Rows, voxel_data: Rows) -> JaggedTensor:
        """Interpolate between voxel centres at (N, 3) world points. A missing voxel counts as 0.

        Gradients flow to `voxel_data`, but not to `points`.
        """
        points = self._points(points)
        values = self.checked_rows("voxel_data", voxel_data).jdata
        weighted, at, _ = self._weighted_corners(points, values, from_points=False)
        return points.jagged_like(sum_groups(weighted, at, len(points.jdata)))

    def splat_trilinear(self, points: Rows, points_data: Rows) -> JaggedTensor:
        """The adjoint of `sample_trilinear`: add each point's row to the voxels around it."""
        points = self._points(points)
        values = as_rows("points_data", points_data, points.lshape).jdata
        weighted, _, rows = self._weighted_corners(points, values, from_points=True)
        return self.jagged_like(sum_groups(weighted, rows, self.total_voxels))

    def read_into_dense(
        self, sparse_data: Rows, min_coord: Any = None, grid_size: PerAxis | None = None
    ) -> Tensor:
        """The features in a box, as a channels-last (B, X, Y, Z, ...) tensor with zeros between.

        The box starts at `min_coord`, three ints or three per grid, and by default it is
        `total_bbox`. Voxels outside it are left out.
        """
        values = self.checked_rows("sparse_data", sparse_data).jdata
        low, high = _box(self.topology.voxels)
        corners = self._corners("min_coord", low if min_coord is None else min_coord)
        if grid_size is None:
            size = (np.array(high) + 1 - corners).max(0, initial=0).tolist()
        else:
            size = per_axis("grid_size", grid_size, 0)
        shape = (len(self), *size, *values.shape[1:])
        if values.is_cpu:
            require_memory(math.prod(shape) * values.itemsize, f"the dense tensor of shape {shape}")
        rows, cells = self._cells(corners, size, values.device)
        dense = values.new_zeros(shape)
        dense[cells] = values.index_select(0, rows)
        return dense

    def read_from_dense(self, dense_data: Tensor, dense_origins: Any = 0) -> JaggedTensor:
        """Each voxel's row of a (B, X, Y, Z, ...) tensor, or zeros for a voxel outside it.

        `dense_origins` is the voxel of `dense_data[b, 0, 0, 0]`: three ints, or three per grid.
        """
        require_tensor("dense_data", dense_data)
        if dense_data.dim() < 4 or len(dense_data) != len(self):
            raise ValueError(
                f"dense_data must have shape ({len(self)}, X, Y, Z, ...), "
                f"got {tuple(dense_data.shape)}"
            )
        corners = self._corners("dense_origins", dense_origins)
        rows, cells = self._cells(corners, dense_data.shape[1:4], dense_data.device)
        values = dense_data.new_zeros(self.total_voxels, *dense_data.shape[4:])
        values[rows] = dense_data[cells]
        return self.jagged_like(values)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values.copy()).to(self.device)

    def _from_voxels(self, voxels: np.ndarray, frames: Frames) -> "GridBatch":
        return GridBatch(Topology.merging(voxels)[0], frames, self.device)

    def _points(self, points: Rows) -> JaggedTensor:
        return as_triples("points", points, len(self), floating=True)

    def _voxels(self, ijk: Rows) -> tuple[JaggedTensor, np.ndarray]:
        jagged = as_triples("ijk", ijk, len(self), floating=False)
        return jagged, to_voxels("ijk", jagged)

    def _within_grid(self, rows: np.ndarray, voxels: np.ndarray) -> np.ndarray:
        return rows if len(self) == 1 else np.maximum(rows - self._bounds[voxels[:, 0]], -1)

    def _require_partner(self, name: str, other: "GridBatch") -> None:
        if not isinstance(other, GridBatch):
            raise TypeError(f"{name} must be a GridBatch, got {type(other).__name__}")
        if len(other) != len(self):
            raise ValueError(f"{name} must match the batch of {len(self)} grids, got {len(other)}")

    def _windows(
        self, pool_factor: PerAxis, data: Rows, stride: PerAxis, coarse: "GridBatch | None"
    ) -> tuple[Tensor, Tensor, "GridBatch", int]:
        """The rows in all windows, the window of each, the coarse grid and a window's volume."""
        values = self.checked_rows("data", data).jdata
        factor = per_axis("pool_factor", pool_factor, 1)
        steps = tuple(s or f for s, f in zip(per_axis("stride", stride, 0), factor, strict=True))
        coarse = self.coarsened_grid(steps) if coarse is None else coarse
        self._require_partner("coarse_grid", coarse)
        table = self.topology.table_to(coarse.topology, Geometry(factor, steps))
        inputs, outputs = table.tensors(values.device)[0].unbind(1)
        return values.index_select(0, inputs), outputs.long(), coarse, math.prod(factor)

    def _weighted_corners(
        self, points: JaggedTensor, values: Tensor, from_points: bool
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each voxel around each point: the weighted row of `values`, point and voxel."""
        points = points.detach().cpu()
        corners = self.topology.find_around(self.frames.locate("points", points, 0), 2, 1)
        at, corner = np.nonzero(corners >= 0)
        fraction = self.frames.to_grid(points).jdata.numpy() % 1
        i, j, k = np.stack([1 - fraction, fraction], 2).transpose(1, 0, 2)
        weights = i[at, corner >> 2] * j[at, corner >> 1 & 1] * k[at, corner & 1]
        dtype = values.dtype if values.is_floating_point() else torch.float32
        indices = [torch.from_numpy(each).to(values.device) for each in (at, corners[at, corner])]
        scale = per_row(torch.from_numpy(weights).to(dtype).to(values.device), values)
        return (
            values.index_select(0, indices[0 if from_points else 1]) * scale,
            indices[0],
            indices[1],
        )

    def _corners(self, name: str, value: Any) -> np.ndarray:
        """One coordinate for all grids, or one for each, as int64 (B, 3)."""
        value = value.tolist() if hasattr(value, "tolist") else value
        is_per_grid = (
            isinstance(value, (list, tuple))
            and len(value) == len(self)
            and all(hasattr(each, "__len__") for each in value)
        )
        rows = value if is_per_grid else [value] * len(self)
        return np.array([per_axis(name, row) for row in rows], np.int64).reshape(-1, 3)

    def _cells(
        self, corners: np.ndarray, size: Sequence[int], device: torch.device
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        """The rows of the voxels within each grid's box, and their indices in a dense batch."""
        cells = self.topology.voxels.astype(np.int64)
        cells[:, 1:] -= corners[cells[:, 0]]
        (rows,) = np.nonzero(((cells[:, 1:] >= 0) & (cells[:, 1:] < size)).all(1))
        return torch.from_numpy(rows).to(device), torch.from_numpy(cells[rows]).to(device).unbind(1)


def join_grids(batches: Sequence[GridBatch]) -> GridBatch:
    """One batch with the grids of all."""
    voxels, first = [], 0
    for batch in batches:
        voxels.append(batch.topology.voxels + np.array([first, 0, 0, 0], np.int32))
        first += len(batch)
    sizes = np.concatenate([batch.frames.sizes for batch in batches])
    origins = np.concatenate([batch.frames.origins for batch in batches])
    return batches[0]._from_voxels(np.concatenate(voxels), Frames(sizes, origins))


def _conv_geometry(kernel_size: PerAxis, stride: PerAxis) -> Geometry:
    return Geometry.centred(per_axis("kernel_size", kernel_size, 1), per_axis("stride", stride, 1))


def _attach(values: np.ndarray, like: JaggedTensor) -> JaggedTensor:
    return like.jagged_like(torch.from_numpy(values).to(like.device))


def _box(voxels: np.ndarray) -> tuple[list[int], list[int]]:
    if not len(voxels):
        return [0] * 3, [-1] * 3
    axes = voxels.T[1:]
    return [int(axis.min()) for axis in axes], [int(axis.max()) for axis in axes]
