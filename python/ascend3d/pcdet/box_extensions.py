"""OpenPCDet's box extensions on `ascend3d.boxes`. Each fills the tensors that it is handed."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend3d import boxes as geometry

# `points_in_boxes_cpu` grows a box by 1 cm on each of its four sides.
_CPU_MARGIN = (0, 0, 0, 0.02, 0.02, 0, 0)


def boxes_overlap_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    out.copy_(geometry.overlap_bev(a, b))


def boxes_aligned_overlap_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    out.copy_(geometry.overlap_bev(a, b, aligned=True).view_as(out))


def paired_boxes_overlap_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    boxes_aligned_overlap_bev_gpu(a, b, out)


def boxes_iou_bev_gpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    out.copy_(geometry.iou_bev(a, b))


def boxes_iou_bev_cpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    boxes_iou_bev_gpu(a, b, out)


def boxes_aligned_iou_bev_cpu(a: Tensor, b: Tensor, out: Tensor) -> None:
    out.copy_(geometry.iou_bev(a, b, aligned=True).view_as(out))


def nms_gpu(boxes: Tensor, keep: Tensor, threshold: float) -> int:
    """`boxes` come best first, and `keep` is on the host. Returns how many are kept."""
    kept = geometry.nms(boxes.cpu(), torch.zeros(len(boxes)), threshold)
    keep[: len(kept)] = kept
    return len(kept)


def nms_normal_gpu(boxes: Tensor, keep: Tensor, threshold: float) -> int:
    """`nms_gpu` with the headings ignored."""
    return nms_gpu(torch.constant_pad_nd(boxes[:, :6], (0, 1)), keep, threshold)


def points_in_boxes_gpu(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    out.copy_(geometry.points_in_boxes(points, boxes))


def points_in_boxes_cpu(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    """Sets `out[box, point]` to 1 for every box that holds the point."""
    for row, box in enumerate(boxes + boxes.new_tensor(_CPU_MARGIN)):
        out[row] = geometry.points_in_boxes(points[None], box[None, None])[0] + 1


def forward(points: Tensor, boxes: Tensor, features: Tensor, out: Tensor, empty: Tensor) -> None:
    """RoI point pooling."""
    pooled, is_empty = geometry.roi_point_pool(points, features, boxes, out.shape[2])
    out.copy_(pooled)
    empty.copy_(is_empty)


def rotate_iou_gpu_eval(
    boxes: np.ndarray, query_boxes: np.ndarray, criterion: int = -1, device_id: int = 0
) -> np.ndarray:
    """The KITTI evaluation's overlap of rows of x, y, length, width and clockwise angle.

    It is divided by the union for `criterion` -1, by the query's area for 0, by the box's for 1.
    """
    a, b = _from_rectangles(boxes), _from_rectangles(query_boxes)
    result = (geometry.iou_bev if criterion == -1 else geometry.overlap_bev)(a, b)
    if criterion in (0, 1):
        area = (b[None] if criterion == 0 else a[:, None])[..., 3:5].prod(-1)
        result = torch.where(area > 0, result / area, 0).float()
    return result.numpy()


def _from_rectangles(rectangles: np.ndarray) -> Tensor:
    x, y, length, width, angle = torch.tensor(np.array(rectangles, np.float64)).unbind(1)
    # KITTI gives its DontCare regions a size of -1.
    return torch.stack([x, y, 0 * x, length.abs(), width.abs(), 0 * x, -angle], dim=1)


EXTENSIONS: dict[str, list[Callable[..., Any]]] = {
    "pcdet.ops.iou3d_nms.iou3d_nms_cuda": [
        boxes_overlap_bev_gpu,
        boxes_aligned_overlap_bev_gpu,
        paired_boxes_overlap_bev_gpu,
        boxes_iou_bev_gpu,
        boxes_iou_bev_cpu,
        boxes_aligned_iou_bev_cpu,
        nms_gpu,
        nms_normal_gpu,
    ],
    "pcdet.ops.roiaware_pool3d.roiaware_pool3d_cuda": [points_in_boxes_gpu, points_in_boxes_cpu],
    "pcdet.ops.roipoint_pool3d.roipoint_pool3d_cuda": [forward],
    "pcdet.datasets.kitti.kitti_object_eval_python.rotate_iou": [rotate_iou_gpu_eval],
}
