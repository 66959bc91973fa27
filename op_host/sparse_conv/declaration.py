"""SparseConv: the arithmetic of a sparse convolution, given its neighbour table."""

from ascend3d.arguments import INT32_MAX
from ascend3d.op_host.declaration import Input, Kernel, Operator
from ascend3d.op_host.shapes import Dims, Require
from ascend3d.op_kernel.sparse_conv import BLOCK_ROWS


def _rule(
    require: Require, features: Dims, weight: Dims, pairs: Dims, starts: Dims, bias: Dims | None
) -> list[Dims]:
    channels, taps, depth = weight
    for size in weight:
        require(size >= 1, "every dimension of weight must be at least 1, got {}", size)
    message = "features must have the {} channels that weight takes, got {}"
    require(features[1] == depth, message, depth, features[1])
    require(pairs[1] == 2, "pairs must have 2 columns, got {}", pairs[1])
    message = "starts must have a row for each of the {} taps of weight, got {}"
    require(starts[0] == taps, message, taps, starts[0])
    require(starts[1] >= 1, "starts must have at least 1 column, got {}", starts[1])
    if bias is not None:
        message = "bias must have one value for each of the {} output channels, got {}"
        require(bias[0] == channels, message, channels, bias[0])
    rows = (starts[1] - 1) * BLOCK_ROWS
    for name, count in (("features", features[0]), ("pairs", pairs[0]), ("the output", rows)):
        require(count <= INT32_MAX, f"{name} must have at most {INT32_MAX} rows, got {{}}", count)
    return [(rows, channels)]


OPERATOR = Operator(
    name="sparse_conv",
    inputs=(
        Input("features", "(N, Ci)"),
        Input("weight", "(Co, taps, Ci)"),
        Input("pairs", "(P, 2)"),
        Input("starts", "(taps, blocks + 1)"),
        Input("bias", "(Co,)", optional=True),
    ),
    outputs=("y",),
    attributes=(),
    dtypes=(
        ("float16", "float16", "int32", "int32", "float16", "float16"),
        ("float16", "float16", "int32", "int32", "float32", "float16"),
        ("bfloat16", "bfloat16", "int32", "int32", "bfloat16", "bfloat16"),
        ("bfloat16", "bfloat16", "int32", "int32", "float32", "bfloat16"),
        ("float32", "float32", "int32", "int32", "float32", "float32"),
        ("float64", "float64", "int32", "int32", "float64", "float64"),
    ),
    ranks=((2, 3, 2, 2, 1),),
    rule=_rule,
    kernel=Kernel("dsl", ("ascend950",), ("float16", "bfloat16")),
)
