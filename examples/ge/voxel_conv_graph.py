"""Build a VoxelConv graph from GE IR nodes, and run it on an NPU at several sizes.

It needs torch_npu, the installed operator package, and CANN 9.2: see docs/ascend.md.
"""

import torch
import torch_npu  # noqa: F401  (it provides the npu device and TorchAir)

from ascend3d import golden
from ascend3d.framework.graph import Graph
from ascend3d.testing.comparison import compare

ATTRIBUTES = {"padding": (1, 0, 1, 1), "stride": (1, 2)}


def main():
    weight, bias = torch.randn(6, 5, 3, 3).half(), torch.randn(6).half()
    graph = Graph("voxel_conv")
    shapes = [(-1, 5, -1, -1), weight.shape, bias.shape]
    (y,) = graph.add(
        "VoxelConv", *(graph.input(shape, "float16") for shape in shapes), **ATTRIBUTES
    )
    print("inferred shape:", y.shape)
    run = graph.compile([y])

    for height in (7, 9):
        inputs = torch.randn(2, 5, height, 11).half(), weight, bias
        (result,) = run(*(tensor.npu() for tensor in inputs))
        expected = golden.voxel_conv(*(tensor.numpy() for tensor in inputs), **ATTRIBUTES)
        comparison = compare(result.cpu(), expected)
        if not comparison.passed:
            raise SystemExit(f"{tuple(result.shape)}: {comparison}")
        print(f"{tuple(result.shape)}: within tolerance of the golden result; {comparison}")


if __name__ == "__main__":
    main()
