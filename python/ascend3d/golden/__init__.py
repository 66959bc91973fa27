"""NumPy references: the judge of every execution, sharing no arithmetic with any of them.

They take the arguments of the functions of the same name. bfloat16 values come as float32.
"""

from ascend3d.golden.ball_query import ball_query
from ascend3d.golden.voxel_conv import voxel_conv

__all__ = ["ball_query", "voxel_conv"]
