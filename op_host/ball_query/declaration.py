"""BallQuery: the first `sample_num` points inside a shell around each centre."""

from ascend3d.arguments import FLOAT32_MAX, INT32_MAX
from ascend3d.op_host.attributes import Attribute
from ascend3d.op_host.declaration import ALL_CHIPS, Input, Kernel, Operator
from ascend3d.op_host.shapes import Dims, Number, Require


def _rule(
    require: Require,
    xyz: Dims,
    center_xyz: Dims,
    min_radius: Number,
    max_radius: Number,
    sample_num: Number,
) -> list[Dims]:
    require(
        (min_radius >= 0) & (min_radius <= FLOAT32_MAX),
        "min_radius must be finite and at least 0, got {}",
        min_radius,
    )
    require(
        (max_radius > 0) & (max_radius <= FLOAT32_MAX),
        "max_radius must be finite and greater than 0, got {}",
        max_radius,
    )
    require(
        max_radius > min_radius,
        "max_radius must be greater than min_radius ({}), got {}",
        min_radius,
        max_radius,
    )
    require(
        (sample_num >= 1) & (sample_num <= INT32_MAX),
        f"sample_num must be from 1 to {INT32_MAX}, got {{}}",
        sample_num,
    )
    clouds, axes, points = xyz
    centers, center_clouds, center_axes = center_xyz
    require(axes == 3, "xyz must be (B, 3, N), got ({}, {}, {})", *xyz)
    require(center_axes == 3, "center_xyz must be (M, B, 3), got ({}, {}, {})", *center_xyz)
    require(
        clouds == center_clouds,
        "xyz (B, 3, N) and center_xyz (M, B, 3) must have the same batch size B, got {} and {}",
        clouds,
        center_clouds,
    )
    for name, size in (("B of xyz", clouds), ("N of xyz", points), ("M of center_xyz", centers)):
        require(size <= INT32_MAX, f"{name} must be at most {INT32_MAX}, got {{}}", size)
    return [(centers, center_clouds, sample_num)]


OPERATOR = Operator(
    name="ball_query",
    inputs=(Input("xyz", "(B, 3, N)"), Input("center_xyz", "(M, B, 3)")),
    outputs=("idx",),
    attributes=(
        Attribute("min_radius", "float"),
        Attribute("max_radius", "float"),
        Attribute("sample_num", "int"),
    ),
    dtypes=(("float32", "float32", "int32"), ("float16", "float16", "int32")),
    ranks=((3, 3),),
    rule=_rule,
    kernel=Kernel("ascendc", ALL_CHIPS, ("float32", "float16")),
)
