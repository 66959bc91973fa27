"""`voxel_conv` on the CPU against PyTorch's fastest route that stays within tolerance.

Every route starts from channels-first inputs and ends in a channels-first result of their dtype.
The routes are float32 and, for bfloat16, the dtype itself, each channels first and channels last.
Plain float16 is left out: it takes minutes on these shapes.
"""

from functools import partial

import torch

import ascend3d
from ascend3d.arguments import dtype_name
from ascend3d.testing.comparison import compare
from ascend3d.testing.workloads import CONV_WORKLOADS
from benchmarks.harness import best_ms, fastest, print_table, thread_counts


def pytorch_route(load, x, weight, dtype, channels_last):
    convolve = torch.conv2d if x.dim() == 4 else torch.conv3d
    layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
    layout = layout if channels_last else torch.contiguous_format
    operands = (each.to(dtype, memory_format=layout) for each in (x, weight))
    y = convolve(*operands, None, load.stride, load.padding)
    return y.to(x.dtype, memory_format=torch.contiguous_format).contiguous()


def main() -> None:
    rows = []
    for load in CONV_WORKLOADS:
        for dtype in (torch.float16, torch.bfloat16):
            x, weight = load.inputs(dtype)
            ours = partial(ascend3d.voxel_conv, x, weight, stride=load.stride, padding=load.padding)
            reference = pytorch_route(load, x[:1].float(), weight, torch.float32, False)
            assert compare(ours()[:1], reference.numpy()).passed
            routes = {
                f"{inner}, {last}": partial(pytorch_route, load, x, weight, inner, last)
                for inner in {torch.float32, dtype} - {torch.float16}
                for last in (False, True)
            }
            rows.append([load.name, dtype_name(dtype)])
            for _ in thread_counts():
                milliseconds = best_ms(ours)
                rows[-1] += [milliseconds, fastest(routes)[1] / milliseconds]
    columns = [f"{n} thread{'s' * (n > 1)}, ms" for n in thread_counts()]
    header = ["Workload", "Dtype", *(cell for each in columns for cell in (each, "Ratio"))]
    print_table("Dense convolution on the CPU (ratio: PyTorch's best time over ours)", header, rows)
