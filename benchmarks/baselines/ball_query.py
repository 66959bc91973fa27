"""Runs the plain vector scan that BallQuery is compared with."""

import functools
from pathlib import Path

import torch
from torch import Tensor

from ascend3d import op_kernel
from ascend3d.chips import Chip
from ascend3d.op_host.ball_query.declaration import OPERATOR
from ascend3d.op_host.native_tiling import plan
from ascend3d.sim import Output, Run
from ascend3d.sim.build import CompiledKernel, compile_kernel
from ascend3d.sim.launcher import launch
from ascend3d.sim.operators import OPERATOR_STEP_LIMIT


@functools.cache
def _kernel(chip: Chip) -> CompiledKernel:
    source = Path(__file__).with_name("ball_query_scan.cpp")
    headers = Path(op_kernel.__file__).resolve().parent / "ball_query"
    return compile_kernel(source, "ball_query_scan", chip, include_paths=[headers])


def plain_scan(run: Run, xyz: Tensor, center_xyz: Tensor, radius: float, sample_num: int) -> Tensor:
    """`ball_query` of float32 tensors by the baseline, on a chip with vector cores."""
    problem = OPERATOR.resolve(
        [xyz.shape, center_xyz.shape],
        ["float32"] * 2,
        {"min_radius": 0.0, "max_radius": radius, "sample_num": sample_num},
    )
    (shape,) = problem.output_shapes
    (indices,) = launch(
        run,
        _kernel(run.chip),
        [xyz, center_xyz, Output(shape, torch.int32), plan(problem, run.chip).data],
        blocks=min(run.chip.vector_cores, shape[0] * shape[1]),
        step_limit=OPERATOR_STEP_LIMIT,
    )
    return indices
