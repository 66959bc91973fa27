"""VoxelConv: a dense, channels-first convolution in one, two or three dimensions."""

from ascend3d.arguments import INT32_MAX
from ascend3d.op_host.attributes import Attribute
from ascend3d.op_host.declaration import Input, Kernel, Operator
from ascend3d.op_host.shapes import Dims, Number, Require

# The ranges of Load3D's fields.
MAX_STRIDE = 63
MAX_PADDING = 255
MAX_DILATION = 255


def _check_attributes(
    require: Require, stride: Dims, padding: Dims, dilation: Dims, groups: Number
) -> None:
    for name, values, low, high in (
        ("stride", stride, 1, MAX_STRIDE),
        ("padding", padding, 0, MAX_PADDING),
        ("dilation", dilation, 1, MAX_DILATION),
        ("groups", (groups,), 1, INT32_MAX),
    ):
        message = f"{name} must be from {low} to {high}, got {{}}"
        for value in values:
            require((value >= low) & (value <= high), message, value)


def _check_caps(require: Require, tile_shape: Dims, block_num: Number) -> None:
    require(block_num >= 0, "block_num must be at least 1, or None, got {}", block_num)
    if tile_shape:
        bm, bn, bc = tile_shape
        for name, size in (("BM", bm), ("BN", bn)):
            message = f"{name} of tile_shape must be a positive multiple of 16, got {{}}"
            require(size > 0, message, size)
            require(size % 16 == 0, message, size)
        require((bc == 16) | (bc == 32), "BC of tile_shape must be 16 or 32, got {}", bc)


def _check_channels(
    require: Require, x: Dims, weight: Dims, bias: Dims | None, groups: Number
) -> None:
    for size in weight:
        require(size >= 1, "every dimension of weight must be at least 1, got {}", size)
    for name, channels in (("input channels of x", x[1]), ("output channels of weight", weight[0])):
        message = f"groups must divide the {{}} {name}, got {{}}"
        require(channels % groups == 0, message, channels, groups)
    require(
        x[1] // groups == weight[1],
        "weight must have {} input channels, for the {} channels of x and groups={}, got {}",
        x[1] // groups,
        x[1],
        groups,
        weight[1],
    )
    if bias is not None:
        message = "bias must have one value for each of the {} output channels, got {}"
        require(bias[0] == weight[0], message, weight[0], bias[0])


def _rule(
    require: Require,
    x: Dims,
    weight: Dims,
    bias: Dims | None,
    stride: Dims,
    padding: Dims,
    dilation: Dims,
    groups: Number,
    tile_shape: Dims,
    block_num: Number,
) -> list[Dims]:
    _check_attributes(require, stride, padding, dilation, groups)
    _check_caps(require, tile_shape, block_num)
    for name, shape in (("x", x), ("weight", weight)):
        message = f"every dimension of {name} must be at most {INT32_MAX}, got {{}}"
        for size in shape:
            require(size <= INT32_MAX, message, size)
    _check_channels(require, x, weight, bias, groups)
    extents = []
    for axis, (size, taps) in enumerate(zip(x[2:], weight[2:], strict=True)):
        require(size >= 1, f"dimension {axis + 2} of x must be at least 1, got {{}}", size)
        padded = size + padding[2 * axis] + padding[2 * axis + 1]
        reach = (taps - 1) * dilation[axis] + 1
        require(
            padded >= reach,
            f"dimension {axis + 2} of x must, with its padding, cover the {{}} elements that the "
            "dilated weight spans, got {}",
            reach,
            padded,
        )
        extents.append((padded - reach) // stride[axis] + 1)
    return [(x[0], weight[0], *extents)]


def _per_axis(rank: int) -> tuple[int, ...]:
    return 1, rank - 2


OPERATOR = Operator(
    name="voxel_conv",
    inputs=(
        Input("x", "(N, Ci, *size)"),
        Input("weight", "(Co, Ci / groups, *kernel)"),
        Input("bias", "(Co,)", optional=True),
    ),
    outputs=("y",),
    attributes=(
        Attribute("stride", "ints", 1, _per_axis),
        Attribute("padding", "ints", 0, lambda rank: (1, rank - 2, 2 * (rank - 2))),
        Attribute("dilation", "ints", 1, _per_axis),
        Attribute("groups", "int", 1),
        Attribute("tile_shape", "ints", None, lambda rank: (3,)),
        Attribute("block_num", "int", None),
    ),
    dtypes=(
        ("float16", "float16", "float16", "float16"),
        ("float16", "float16", "float32", "float16"),
        ("bfloat16", "bfloat16", "bfloat16", "bfloat16"),
        ("bfloat16", "bfloat16", "float32", "bfloat16"),
        ("float32", "float32", "float32", "float32"),
    ),
    ranks=((3, 3, 1), (4, 4, 1), (5, 5, 1)),
    rule=_rule,
    kernel=Kernel("dsl", ("ascend950",), ("float16", "bfloat16")),
)
