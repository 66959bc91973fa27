"""OpenPCDet's `pointnet2_batch_cuda` on `ascend3d.pointnet2`.

Each function fills the tensors that it is handed. The leading sizes repeat the tensors' shapes.
"""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ascend3d import pointnet2
from ascend3d.pcdet.gradients import add_gradient


def ball_query_wrapper(
    b: int, n: int, m: int, radius: float, samples: int, centers: Tensor, xyz: Tensor, out: Tensor
) -> None:
    out.copy_(pointnet2.ball_query(0.0, radius, samples, xyz, centers))


def farthest_point_sampling_wrapper(
    b: int, n: int, m: int, xyz: Tensor, scratch: Tensor, out: Tensor
) -> None:
    out.copy_(pointnet2.furthest_point_sample(xyz, m))


def group_points_wrapper(
    b: int, c: int, n: int, m: int, samples: int, features: Tensor, index: Tensor, out: Tensor
) -> None:
    out.copy_(pointnet2.grouping_operation(features, index))


def group_points_grad_wrapper(
    b: int, c: int, n: int, m: int, samples: int, upstream: Tensor, index: Tensor, out: Tensor
) -> None:
    add_gradient(lambda features: pointnet2.grouping_operation(features, index), upstream, out)


def gather_points_wrapper(
    b: int, c: int, n: int, m: int, features: Tensor, index: Tensor, out: Tensor
) -> None:
    out.copy_(pointnet2.gather_points(features, index))


def gather_points_grad_wrapper(
    b: int, c: int, n: int, m: int, upstream: Tensor, index: Tensor, out: Tensor
) -> None:
    add_gradient(lambda features: pointnet2.gather_points(features, index), upstream, out)


def three_nn_wrapper(
    b: int, n: int, m: int, target: Tensor, source: Tensor, squared: Tensor, index: Tensor
) -> None:
    distance, nearest = pointnet2.three_nn(target, source)
    squared.copy_(distance.square())
    index.copy_(nearest)


def three_interpolate_wrapper(
    b: int, c: int, m: int, n: int, features: Tensor, index: Tensor, weight: Tensor, out: Tensor
) -> None:
    out.copy_(pointnet2.three_interpolate(features, index, weight))


def three_interpolate_grad_wrapper(
    b: int, c: int, n: int, m: int, upstream: Tensor, index: Tensor, weight: Tensor, out: Tensor
) -> None:
    add_gradient(lambda values: pointnet2.three_interpolate(values, index, weight), upstream, out)


FUNCTIONS: list[Callable[..., Any]] = [
    ball_query_wrapper,
    farthest_point_sampling_wrapper,
    group_points_wrapper,
    group_points_grad_wrapper,
    gather_points_wrapper,
    gather_points_grad_wrapper,
    three_nn_wrapper,
    three_interpolate_wrapper,
    three_interpolate_grad_wrapper,
]
