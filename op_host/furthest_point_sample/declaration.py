"""FurthestPointSample: `num_points` points of each cloud, each the farthest from those before."""

from ascend3d.arguments import INT32_MAX
from ascend3d.op_host.attributes import Attribute
from ascend3d.op_host.declaration import ALL_CHIPS, Input, Kernel, Operator
from ascend3d.op_host.shapes import Dims, Number, Require


def _rule(require: Require, points_xyz: Dims, num_points: Number) -> list[Dims]:
    clouds, points, axes = points_xyz
    require(axes == 3, "points_xyz must be (B, N, 3), got ({}, {}, {})", *points_xyz)
    require(
        (num_points >= 0) & (num_points <= INT32_MAX),
        f"num_points must be from 0 to {INT32_MAX}, got {{}}",
        num_points,
    )
    require(
        (points >= 1) | (clouds == 0) | (num_points == 0),
        "points_xyz must hold at least 1 point to sample {} from, got N = 0",
        num_points,
    )
    for name, size in (("B", clouds), ("N", points)):
        require(
            size <= INT32_MAX, f"{name} of points_xyz must be at most {INT32_MAX}, got {{}}", size
        )
    return [(clouds, num_points)]


OPERATOR = Operator(
    name="furthest_point_sample",
    inputs=(Input("points_xyz", "(B, N, 3)"),),
    outputs=("idx",),
    attributes=(Attribute("num_points", "int"),),
    dtypes=(("float32", "int32"),),
    ranks=((3,),),
    rule=_rule,
    kernel=Kernel("ascendc", ALL_CHIPS, ("float32",)),
)
