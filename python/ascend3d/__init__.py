"""Operators for 3-D perception on Ascend NPUs, on their simulator and on the CPU."""

from ascend3d import golden
from ascend3d.op_host import infer_shape
from ascend3d.ops.ball_query import ball_query
from ascend3d.ops.voxel_conv import voxel_conv
from ascend3d.sim.context import simulate

__all__ = ["ball_query", "golden", "infer_shape", "simulate", "voxel_conv"]
