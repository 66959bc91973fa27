"""Rotated boxes by plain polygon clipping, in float64. Corners are complex numbers."""

import numpy as np


def _corners(box: np.ndarray, origin: complex) -> list[complex]:
    x, y, _, dx, dy, _, heading = map(float, box)
    signs = ((1, 1), (-1, 1), (-1, -1), (1, -1))
    turn = np.exp(1j * heading)
    return [complex(x, y) - origin + complex(u * dx, v * dy) / 2 * turn for u, v in signs]


def _cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real


def _edges(polygon: list[complex]) -> list[tuple[complex, complex]]:
    return list(zip(polygon, polygon[1:] + polygon[:1], strict=True))


def _shared_area(a: np.ndarray, b: np.ndarray) -> float:
    origin = complex(a[0], a[1])
    polygon = _corners(a, origin)
    for start, end in _edges(_corners(b, origin)):
        clipped = []
        for p, q in _edges(polygon):
            side_p, side_q = _cross(end - start, p - start), _cross(end - start, q - start)
            if side_p >= 0:
                clipped.append(p)
            if (side_p >= 0) != (side_q >= 0):
                clipped.append(p + (q - p) * side_p / (side_p - side_q))
        polygon = clipped
    shared = sum(_cross(p, q) for p, q in _edges(polygon)) / 2
    smaller = min(a[3] * a[4], b[3] * b[4])
    return min(shared, smaller) if shared > 1e-12 * smaller else 0.0  # Less is rounding.


def _shared_areas(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    radii = [np.hypot(boxes[:, 3], boxes[:, 4]) / 2 for boxes in (a, b)]
    near = np.linalg.norm(a[:, None, :2] - b[:, :2], axis=2) <= radii[0][:, None] + radii[1]
    shared = np.zeros(near.shape)
    for i, j in np.argwhere(near):
        shared[i, j] = _shared_area(a[i], b[j])
    return shared


def _over_union(shared: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    union = a[:, None] + b - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0).astype(np.float32)


def overlap_bev(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`ascend3d.boxes.overlap_bev` on NumPy arrays."""
    return _shared_areas(a.astype(float), b.astype(float)).astype(np.float32)


def iou_bev(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`ascend3d.boxes.iou_bev` on NumPy arrays."""
    a, b = a.astype(float), b.astype(float)
    return _over_union(_shared_areas(a, b), a[:, 3:5].prod(1), b[:, 3:5].prod(1))


def iou_3d(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`ascend3d.boxes.iou_3d` on NumPy arrays."""
    a, b = a.astype(float), b.astype(float)
    rise = b[:, 2] - a[:, None, 2]
    top = np.minimum(a[:, None, 5] / 2, rise + b[:, 5] / 2)
    bottom = np.maximum(-a[:, None, 5] / 2, rise - b[:, 5] / 2)
    shared = _shared_areas(a, b) * np.maximum(top - bottom, 0)
    return _over_union(shared, a[:, 3:6].prod(1), b[:, 3:6].prod(1))


def nms(
    boxes: np.ndarray, scores: np.ndarray, threshold: float, pre_max: int | None = None
) -> np.ndarray:
    """`ascend3d.boxes.nms` on NumPy arrays."""
    kept: list[int] = []
    for i in sorted(range(len(boxes)), key=lambda i: (-scores[i], i))[:pre_max]:
        if not (iou_bev(boxes[kept], boxes[[i]]) > np.float32(threshold)).any():
            kept.append(i)
    return np.array(kept, np.int64)


def _inside(points: np.ndarray, box: np.ndarray) -> np.ndarray:
    x, y, z, dx, dy, dz, heading = map(float, box)
    slack = min(abs(heading), 2 * np.pi) * 2.0**-24 * (dx + dy) / 2  # A float32 heading's rounding.
    with np.errstate(invalid="ignore"):
        offset = points.astype(float) - (x, y, z)
        local = (offset[:, 0] + 1j * offset[:, 1]) * np.exp(-1j * heading)
    flat = (abs(local.real) <= dx / 2 + slack) & (abs(local.imag) <= dy / 2 + slack)
    return flat & (abs(offset[:, 2]) <= dz / 2)


def points_in_boxes(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """`ascend3d.boxes.points_in_boxes` on NumPy arrays."""
    first = np.full(points.shape[:2], -1, np.int32)
    for b, t in np.ndindex(*boxes.shape[:2]):
        first[b, _inside(points[b], boxes[b, t]) & (first[b] < 0)] = t
    return first


def roi_point_pool(
    points: np.ndarray, features: np.ndarray, boxes: np.ndarray, num_samples: int
) -> tuple[np.ndarray, np.ndarray]:
    """`ascend3d.boxes.roi_point_pool` on NumPy arrays."""
    rows = np.concatenate([points, features], axis=2)
    pooled = np.zeros((*boxes.shape[:2], num_samples, rows.shape[2]), rows.dtype)
    empty = np.ones(boxes.shape[:2], bool)
    for b, t in np.ndindex(*boxes.shape[:2]):
        members = np.flatnonzero(_inside(points[b], boxes[b, t]))
        if len(members):
            pooled[b, t], empty[b, t] = rows[b, np.resize(members, num_samples)], False
    return pooled, empty
