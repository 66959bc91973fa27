"""The PointNet++ operators under mmcv's names, argument order and layouts."""

from ascend3d.ops.furthest_point_sample_with_dist import furthest_point_sample_with_dist
from ascend3d.ops.grouping import gather_points, three_interpolate
from ascend3d.pointnet2.functional import (
    ball_query,
    furthest_point_sample,
    grouping_operation,
    knn,
    stack_furthest_point_sample,
    three_nn,
)
from ascend3d.pointnet2.modules import GroupAll, PointsSampler, QueryAndGroup

__all__ = [
    "GroupAll",
    "PointsSampler",
    "QueryAndGroup",
    "ball_query",
    "furthest_point_sample",
    "furthest_point_sample_with_dist",
    "gather_points",
    "grouping_operation",
    "knn",
    "stack_furthest_point_sample",
    "three_interpolate",
    "three_nn",
]
