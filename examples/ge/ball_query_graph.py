"""Build a BallQuery graph from GE IR nodes, and run it on an NPU at several sizes.

It needs torch_npu and the installed operator package: see docs/ascend.md.
"""

import torch
import torch_npu  # noqa: F401  (it provides the npu device and TorchAir)

from ascend3d import golden
from ascend3d.framework.graph import Graph

ATTRIBUTES = {"min_radius": 0.0, "max_radius": 0.2, "sample_num": 16}


def main():
    graph = Graph("ball_query")
    xyz = graph.input((-1, 3, -1), "float32")
    centers = graph.input((-2,), "float32")
    (idx,) = graph.add("BallQuery", xyz, centers, **ATTRIBUTES)
    print("inferred shape:", idx.shape)
    run = graph.compile([idx])

    for clouds, points, balls in [(1, 33, 5), (2, 1024, 64), (3, 500, 20)]:
        inputs = torch.rand(clouds, 3, points), torch.rand(balls, clouds, 3)
        (result,) = run(*(tensor.npu() for tensor in inputs))
        expected = golden.ball_query(*(tensor.numpy() for tensor in inputs), **ATTRIBUTES)
        torch.testing.assert_close(result.cpu(), torch.from_numpy(expected))
        print(f"{tuple(result.shape)}: equal to the golden result")


if __name__ == "__main__":
    main()
