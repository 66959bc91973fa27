"""mmcv's functions: its argument order and layouts over ascend3d's operators."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

from torch import Tensor

from ascend3d.arguments import as_count, require_layout, require_same_device, require_tensor
from ascend3d.ops import grouping, stacked
from ascend3d.ops.ball_query import ball_query as dense_ball_query
from ascend3d.ops.furthest_point_sample import furthest_point_sample as dense_furthest_point_sample
from ascend3d.ops.knn import nearest_neighbors
from ascend3d.ops.point_arguments import as_coordinates, require_same_batch
from ascend3d.pointnet2.sizes import (
    Counts,
    counts_on_device,
    from_counts,
    from_offset,
    require_same_clouds,
)


def ball_query(
    min_radius: float,
    max_radius: float,
    sample_num: int,
    xyz: Tensor,
    center_xyz: Tensor,
    xyz_batch_cnt: Counts | None = None,
    center_xyz_batch_cnt: Counts | None = None,
    *,
    offset: Counts | None = None,
    new_offset: Counts | None = None,
) -> Tensor:
    """Find the first `sample_num` points, in index order, that lie in a shell around each centre.

    The hit rule is that of `ascend3d.ball_query`, for stacked clouds too. The hits are not the
    nearest ones, and spare slots repeat the first.

    Args:
        min_radius: The inner radius: finite, at least 0.
        max_radius: The outer radius: finite, greater than `min_radius`.
        sample_num: How many indices each ball returns, at least 1.
        xyz: (B, N, 3) points, or (sum N, 3) stacked, of any floating-point dtype, taken as float32.
        center_xyz: (B, M, 3) centres, or (sum M, 3) stacked.
        xyz_batch_cnt: (B,) sizes of the stacked clouds.
        center_xyz_batch_cnt: (B,) numbers of their centres.
        offset: (B,) ends of the stacked clouds, in place of the counts.
        new_offset: (B,) ends of their centres.

    Returns:
        int32 indices. Dense: (B, M, sample_num), and an empty ball is all zeros. With counts:
        (sum M, sample_num), local to each cloud, and an empty ball is [-1, 0, 0, ...]. With
        offsets: (sum M, sample_num) rows of `xyz`, and an empty ball is all -1.
    """
    ball = min_radius, max_radius, sample_num
    has_counts = xyz_batch_cnt is not None or center_xyz_batch_cnt is not None
    if offset is not None or new_offset is not None:
        if has_counts:
            raise ValueError("give offset and new_offset, or the two batch counts, not both")
        xyz, sizes, centers, center_sizes = _two_stacks(
            from_offset, xyz=xyz, offset=offset, center_xyz=center_xyz, new_offset=new_offset
        )
        local = stacked.stacked_ball_query(xyz, sizes, centers, center_sizes, *ball)
        return stacked.to_rows(local, sizes, center_sizes)
    if has_counts:
        stacks = _two_stacks(
            from_counts,
            xyz=xyz,
            xyz_batch_cnt=xyz_batch_cnt,
            center_xyz=center_xyz,
            center_xyz_batch_cnt=center_xyz_batch_cnt,
        )
        local = stacked.stacked_ball_query(*stacks, *ball)
        local[:, 1:].clamp_(min=0)
        return local
    xyz = as_coordinates("xyz", xyz, "B", "N", 3)
    center_xyz = as_coordinates("center_xyz", center_xyz, "B", "M", 3)
    require_same_batch("center_xyz", center_xyz, "xyz", xyz)
    idx = dense_ball_query(xyz.transpose(1, 2), center_xyz.transpose(0, 1), *ball)
    return idx.transpose(0, 1).contiguous()


def furthest_point_sample(
    points_xyz: Tensor,
    num_points: int | None = None,
    *,
    offset: Counts | None = None,
    new_offset: Counts | None = None,
) -> Tensor:
    """Pick points of each cloud, each as far as possible from those picked before.

    Ties, copies and NaN follow `ascend3d.furthest_point_sample`: each cloud starts at its first
    point, and returns it again once no distinct point is left.

    Args:
        points_xyz: (B, N, 3) points, or (sum N, 3) with `offset`, taken as float32.
        num_points: How many to pick from each cloud.
        offset: (B,) ends of the stacked clouds.
        new_offset: (B,) ends of their samples, in place of `num_points`.

    Returns:
        int32 (B, num_points) indices into N; with `offset`, (sum M,) rows of `points_xyz`.
    """
    if new_offset is not None and num_points is not None:
        raise ValueError("give num_points or new_offset, not both")
    if offset is None and new_offset is None:
        return dense_furthest_point_sample(points_xyz, num_points)  # type: ignore[arg-type]
    xyz = as_coordinates("points_xyz", points_xyz, "sum N", 3)
    sizes = from_offset("offset", offset, len(xyz))
    if num_points is not None:
        return stack_furthest_point_sample(xyz, sizes, num_points)
    sample_sizes = from_offset("new_offset", new_offset, None)
    require_same_clouds("new_offset", sample_sizes, "offset", sizes)
    return stacked.stacked_furthest_point_sample(xyz, sizes, sample_sizes)


def stack_furthest_point_sample(
    xyz: Tensor, xyz_batch_cnt: Counts, num_points: int | Counts
) -> Tensor:
    """`furthest_point_sample` for stacked clouds that are described by their sizes.

    Args:
        xyz: (sum N, 3) points, taken as float32.
        xyz_batch_cnt: (B,) sizes of the clouds.
        num_points: How many to pick: one count for all clouds, or (B,) counts.

    Returns:
        (sum M,) int32 rows of `xyz`, cloud after cloud.
    """
    xyz = as_coordinates("xyz", xyz, "sum N", 3)
    sizes = from_counts("xyz_batch_cnt", xyz_batch_cnt, len(xyz))
    if isinstance(num_points, (int, Integral)):
        num_points = [as_count("num_points", num_points, minimum=0)] * len(sizes)
    sample_sizes = from_counts("num_points", num_points, None)
    require_same_clouds("num_points", sample_sizes, "xyz_batch_cnt", sizes)
    return stacked.stacked_furthest_point_sample(xyz, sizes, sample_sizes)


def knn(
    k: int,
    xyz: Tensor,
    center_xyz: Tensor | None = None,
    transposed: bool = False,
    *,
    offset: Counts | None = None,
    new_offset: Counts | None = None,
) -> Tensor:
    """Find the k points nearest to each centre: nearest first, the lower index on a tie.

    Distances are `ball_query`'s float32 `d2`. A point at a NaN or infinite distance is never a
    neighbour. No N x M matrix is held in memory.

    Args:
        k: How many neighbours, at least 1. It may exceed N.
        xyz: (B, N, 3) points, or (sum N, 3) with `offset`, taken as float32.
        center_xyz: (B, M, 3) or (sum M, 3) centres. The default is `xyz`.
        transposed: Whether dense inputs are (B, 3, N) and (B, 3, M).
        offset: (B,) ends of the stacked clouds.
        new_offset: (B,) ends of their centres, if `center_xyz` is given.

    Returns:
        int32 indices. Dense: (B, k, M), with 0 in spare slots. With offsets: (sum M, k) rows of
        `xyz`, all from the centre's own cloud, with -1 in spare slots.
    """
    if center_xyz is None:
        center_xyz = xyz
        new_offset = offset if new_offset is None else new_offset
    if offset is not None or new_offset is not None:
        if transposed:
            raise ValueError("transposed must be False for stacked clouds, got True")
        stacks = _two_stacks(
            from_offset, xyz=xyz, offset=offset, center_xyz=center_xyz, new_offset=new_offset
        )
        return stacked.stacked_nearest_neighbors(*stacks, k)[1]
    if transposed:
        xyz = as_coordinates("xyz", xyz, "B", 3, "N").transpose(1, 2)
        center_xyz = as_coordinates("center_xyz", center_xyz, "B", 3, "M").transpose(1, 2)
    else:
        xyz = as_coordinates("xyz", xyz, "B", "N", 3)
        center_xyz = as_coordinates("center_xyz", center_xyz, "B", "M", 3)
    return nearest_neighbors(xyz, center_xyz, k)[1].transpose(1, 2).contiguous()


def three_nn(
    target: Tensor,
    source: Tensor,
    target_batch_cnt: Counts | None = None,
    source_batch_cnt: Counts | None = None,
) -> tuple[Tensor, Tensor]:
    """Find the three `source` points nearest to each `target` point, ranked as `knn` ranks them.

    Args:
        target: (B, N, 3) points, or (sum N, 3) stacked, taken as float32.
        source: (B, M, 3) or (sum M, 3) points to search.
        target_batch_cnt: (B,) sizes of the stacked target clouds.
        source_batch_cnt: (B,) sizes of the stacked source clouds.

    Returns:
        Euclidean distances in the dtype of `target`, with no gradient, and int32 indices. Dense:
        both (B, N, 3); a spare slot holds infinity and 0. Stacked: both (sum N, 3), the indices
        being rows of `source`; a spare slot holds infinity and -1.
    """
    if target_batch_cnt is None and source_batch_cnt is None:
        centers = as_coordinates("target", target, "B", "N", 3)
        source = as_coordinates("source", source, "B", "M", 3)
        require_same_batch("source", source, "target", target)
        d2, idx = nearest_neighbors(source, centers, 3)
    else:
        stacks = _two_stacks(
            from_counts,
            source=source,
            source_batch_cnt=source_batch_cnt,
            target=target,
            target_batch_cnt=target_batch_cnt,
        )
        d2, idx = stacked.stacked_nearest_neighbors(*stacks, 3)
    return d2.sqrt().to(target.dtype), idx


def grouping_operation(
    features: Tensor,
    indices: Tensor,
    features_batch_cnt: Counts | None = None,
    indices_batch_cnt: Counts | None = None,
) -> Tensor:
    """Read the features of each group of points. Gradients of repeated indices add up.

    It takes whatever `ball_query` returns. On the CPU an index out of range is an error.

    Args:
        features: (B, C, N), or (sum N, C) stacked, of any dtype.
        indices: int32 or int64. Dense: (B, M, S), from 0 to N - 1. Stacked: (sum M, S), local to
            each cloud if the counts are given, and rows of `features` otherwise. A stacked -1 reads
            as zeros, and so does a whole group of local indices that starts with one.
        features_batch_cnt: (B,) sizes of the stacked clouds.
        indices_batch_cnt: (B,) numbers of their groups.

    Returns:
        (B, C, M, S), or (sum M, C, S) for stacked clouds.
    """
    require_tensor("features", features)
    if features_batch_cnt is not None or indices_batch_cnt is not None:
        require_layout("features", features, "sum N", "C")
        require_layout("indices", indices, "sum M", "S")
        require_same_device("indices", indices, "features", features)
        sizes = counts_on_device("features_batch_cnt", features_batch_cnt, features)
        index_sizes = counts_on_device("indices_batch_cnt", indices_batch_cnt, indices)
        require_same_clouds("indices_batch_cnt", index_sizes, "features_batch_cnt", sizes)
        indices = grouping.local_to_rows(indices, sizes, index_sizes)
    group = grouping.group_stacked if features.dim() == 2 else grouping.group_dense
    return group(features, indices)


def _two_stacks(
    read_sizes: Callable[[str, Counts | None, int], list[int]], **named: Any
) -> tuple[Tensor, list[int], Tensor, list[int]]:
    """Check stacked points, their sizes, centres and theirs, named as the caller names them."""
    xyz_name, sizes_name, centers_name, center_sizes_name = named
    xyz = as_coordinates(xyz_name, named[xyz_name], "rows", 3)
    centers = as_coordinates(centers_name, named[centers_name], "rows", 3)
    require_same_device(centers_name, centers, xyz_name, xyz)
    sizes = read_sizes(sizes_name, named[sizes_name], len(xyz))
    center_sizes = read_sizes(center_sizes_name, named[center_sizes_name], len(centers))
    require_same_clouds(center_sizes_name, center_sizes, sizes_name, sizes)
    return xyz, sizes, centers, center_sizes
