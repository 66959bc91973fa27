"""Rotated NMS against OpenCV's, and bird's-eye IoU against Shapely with an STRtree.

The boxes are 4,096 jittered detections around 200 cars. The peers get their inputs already in their
own form, Shapely's polygons included. Neither uses a second thread.
"""

from functools import partial

import cv2
import numpy as np
import shapely
import torch

from ascend3d import boxes
from benchmarks.harness import best_ms, print_table, thread_counts


def detections(count: int = 4096, objects: int = 200):
    rng = np.random.default_rng(0)
    low, high = [0, -40, -1, 3.5, 1.5, 1.4, -np.pi], [70, 40, 0, 4.8, 2, 1.8, np.pi]
    cars = rng.uniform(low, high, (objects, 7))
    jitter = rng.normal(0, [0.3, 0.3, 0.1, 0.2, 0.1, 0.1, 0.1], (count, 7))
    found = cars[rng.integers(0, objects, count)] + jitter
    return [torch.tensor(each).float() for each in (found, rng.random(count), cars)]


def as_polygons(rows):
    x, y, _, dx, dy, _, heading = rows.double().numpy().T[..., None]
    outline = (dx * [1, -1, -1, 1] + 1j * dy * [1, 1, -1, -1]) / 2 * np.exp(1j * heading)
    return shapely.polygons(np.stack([x + outline.real, y + outline.imag], -1))


def shapely_iou(a, b):
    i, j = shapely.STRtree(b).query(a, predicate="intersects")
    shared = shapely.area(shapely.intersection(a[i], b[j]))
    iou = np.zeros((len(a), len(b)), np.float32)
    iou[i, j] = shared / (shapely.area(a)[i] + shapely.area(b)[j] - shared)
    return iou


def main() -> None:
    found, scores, cars = detections()
    rectangles = [((x, y), (w, h), np.degrees(turn)) for x, y, _, w, h, _, turn in found.tolist()]
    contests = {
        f"nms at {threshold}": (
            partial(boxes.nms, found, scores, threshold),
            "OpenCV",
            partial(cv2.dnn.NMSBoxesRotated, rectangles, scores.tolist(), 0.0, threshold),
        )
        for threshold in (0.01, 0.7)
    }
    peer = partial(shapely_iou, as_polygons(found), as_polygons(cars))
    contests["iou_bev"] = (partial(boxes.iou_bev, found, cars), "Shapely", peer)

    rows = []
    for name, (ours, peer_name, peer) in contests.items():
        np.testing.assert_allclose(ours().numpy(), peer(), atol=1e-5)
        for threads in thread_counts():
            cv2.setNumThreads(threads)
            mine, theirs = best_ms(ours), best_ms(peer)
            rows.append((name, threads, mine, peer_name, theirs, theirs / mine))
    header = ("Operation", "Threads", "Ours, ms", "Peer", "Its ms", "Ratio")
    print_table("Boxes on the CPU", header, rows)
