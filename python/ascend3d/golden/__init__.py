"""NumPy references: the judge of every execution, sharing no arithmetic with any of them.

They take the arguments of the functions of the same name. bfloat16 values come as float32.
"""

from ascend3d.golden.ball_query import ball_query
from ascend3d.golden.boxes import iou_3d, iou_bev, nms, overlap_bev, points_in_boxes, roi_point_pool
from ascend3d.golden.furthest_point_sample import (
    furthest_point_sample,
    furthest_point_sample_with_dist,
)
from ascend3d.golden.knn import knn, three_nn
from ascend3d.golden.sparse_conv import sparse_conv
from ascend3d.golden.voxel_conv import voxel_conv
from ascend3d.golden.voxelize import dynamic_voxelize, scatter_pillars, voxelize

__all__ = [
    "ball_query",
    "dynamic_voxelize",
    "furthest_point_sample",
    "furthest_point_sample_with_dist",
    "iou_3d",
    "iou_bev",
    "knn",
    "nms",
    "overlap_bev",
    "points_in_boxes",
    "roi_point_pool",
    "scatter_pillars",
    "sparse_conv",
    "three_nn",
    "voxel_conv",
    "voxelize",
]
