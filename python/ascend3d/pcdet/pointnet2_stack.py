"""OpenPCDet's `pointnet2_stack_cuda` on `ascend3d.pointnet2`, for clouds stacked in rows.

Each function fills the tensors that it is handed. The leading sizes repeat the tensors' shapes.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ascend3d import pointnet2
from ascend3d.pcdet.gradients import add_gradient
from ascend3d.pcdet.pointnet2_batch import farthest_point_sampling_wrapper


def ball_query_wrapper(
    b: int,
    m: int,
    radius: float,
    samples: int,
    centers: Tensor,
    center_counts: Tensor,
    xyz: Tensor,
    counts: Tensor,
    out: Tensor,
) -> None:
    out.copy_(pointnet2.ball_query(0.0, radius, samples, xyz, centers, counts, center_counts))


def stack_farthest_point_sampling_wrapper(
    xyz: Tensor, scratch: Tensor, counts: Tensor, out: Tensor, sample_counts: Tensor
) -> None:
    out.copy_(pointnet2.stack_furthest_point_sample(xyz, counts, sample_counts))


def group_points_wrapper(
    b: int,
    m: int,
    c: int,
    samples: int,
    features: Tensor,
    counts: Tensor,
    index: Tensor,
    index_counts: Tensor,
    out: Tensor,
) -> None:
    out.copy_(pointnet2.grouping_operation(features, index, counts, index_counts))


def group_points_grad_wrapper(
    b: int,
    m: int,
    c: int,
    n: int,
    samples: int,
    upstream: Tensor,
    index: Tensor,
    index_counts: Tensor,
    counts: Tensor,
    out: Tensor,
) -> None:
    def group(features: Tensor) -> Tensor:
        return pointnet2.grouping_operation(features, index, counts, index_counts)

    add_gradient(group, upstream, out)


def three_nn_wrapper(
    target: Tensor,
    target_counts: Tensor,
    source: Tensor,
    source_counts: Tensor,
    squared: Tensor,
    index: Tensor,
) -> None:
    distance, nearest = pointnet2.three_nn(target, source, target_counts, source_counts)
    squared.copy_(distance.square())
    index.copy_(nearest)


def three_interpolate_wrapper(features: Tensor, index: Tensor, weight: Tensor, out: Tensor) -> None:
    out.copy_(pointnet2.three_interpolate(features, index, weight))


def three_interpolate_grad_wrapper(
    upstream: Tensor, index: Tensor, weight: Tensor, out: Tensor
) -> None:
    add_gradient(lambda values: pointnet2.three_interpolate(values, index, weight), upstream, out)


FUNCTIONS: list[Callable[..., Any]] = [
    ball_query_wrapper,
    farthest_point_sampling_wrapper,
    stack_farthest_point_sampling_wrapper,
    group_points_wrapper,
    group_points_grad_wrapper,
    three_nn_wrapper,
    three_interpolate_wrapper,
    three_interpolate_grad_wrapper,
]
