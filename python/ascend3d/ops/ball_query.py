"""The public ball query."""

from torch import Tensor

from ascend3d.op_host.ball_query.declaration import OPERATOR
from ascend3d.ops.registration import register

_call = register(OPERATOR)


def ball_query(
    xyz: Tensor, center_xyz: Tensor, min_radius: float, max_radius: float, sample_num: int
) -> Tensor:
    """Find the first `sample_num` points, in index order, that lie in a shell around each centre.

    Coordinates are widened to float32, and `d2 = (dx*dx + dy*dy) + dz*dz` is rounded to float32 at
    each step. A point is a hit if `d2 == 0` or `min_radius**2 <= d2 < max_radius**2`. NaN and
    infinite coordinates never hit. Every execution returns exactly the same indices.

    Args:
        xyz: (B, 3, N) points, float32 or float16.
        center_xyz: (M, B, 3) centres of the same dtype.
        min_radius: The inner radius: finite, at least 0.
        max_radius: The outer radius: finite, greater than `min_radius`.
        sample_num: How many indices each ball returns, at least 1.

    Returns:
        (M, B, sample_num) int32 indices into N. They are not sorted by distance. Spare slots repeat
        the first hit, and a ball with no hit is all zeros.
    """
    return _call(xyz, center_xyz, min_radius, max_radius, sample_num)
