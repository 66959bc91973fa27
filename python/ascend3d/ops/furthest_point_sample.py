"""The public farthest point sampling."""

from torch import Tensor

from ascend3d.op_host.furthest_point_sample.declaration import OPERATOR
from ascend3d.ops.point_arguments import as_coordinates
from ascend3d.ops.registration import register

_call = register(OPERATOR)


def furthest_point_sample(points_xyz: Tensor, num_points: int) -> Tensor:
    """Pick `num_points` points of each cloud, each as far as possible from those picked before.

    The first pick is index 0. Distances are `ball_query`'s float32 `d2`, and the lowest index wins
    a tie, so once only copies of picked points remain, every further pick is 0. A point with a NaN
    or infinite coordinate counts as picked already and keeps no other point away: NaN can pad a
    batch. Every execution returns exactly the same indices.

    Args:
        points_xyz: (B, N, 3) points of any floating-point dtype, taken as float32.
        num_points: How many to pick, at least 0. It may exceed N, unless N is 0.

    Returns:
        (B, num_points) int32 indices into N, in the order picked.
    """
    return _call(as_coordinates("points_xyz", points_xyz, "B", "N", 3), num_points)
