"""`knn` and `three_nn` on the CPU against the faster of SciPy and Open3D.

Ours is the public call, with its checks and layout. The peers only build their index and search it;
SciPy gets its faster, unbalanced tree. The smaller cloud is a farthest-point sample of the larger,
as in PointNet++. Their distances check ours.
"""

from functools import partial

import numpy as np
import open3d
import torch
from scipy.spatial import cKDTree

from ascend3d import pointnet2
from benchmarks.harness import (
    best_ms,
    fastest,
    object_clouds,
    print_table,
    room_scan,
    street_scan,
    thread_counts,
)


def with_sample(clouds, count):
    points = torch.from_numpy(np.stack(clouds))
    picks = pointnet2.furthest_point_sample(points, count).long()
    return points, points.take_along_dim(picks[..., None], dim=1)


def workloads():
    """Name, the points searched, the centres, and k; None for `three_nn`."""
    rng = np.random.default_rng(0)
    street, few = with_sample([rng.permutation(street_scan())[:16_384, :3]], 4096)
    yield "Street, `three_nn`", few, street, None
    yield "Street, k = 16", street, few, 16
    yield "Street, k = 16, its own points", street, street, 16
    yield "Street, k = 128", street, few, 128
    yield "Street in scan order, k = 16", *with_sample([street_scan()[:120_000, :3]], 4096), 16
    yield "Room, k = 32", *with_sample([rng.permutation(room_scan())[:16_384]], 4096), 32
    objects, few = with_sample(object_clouds(), 256)
    yield "Objects, `three_nn`", few, objects, None


def search_scipy(clouds, centers, k, threads):
    return [
        cKDTree(cloud, balanced_tree=False, compact_nodes=False).query(queries, k, workers=threads)
        for cloud, queries in zip(clouds, centers, strict=True)
    ]


def search_open3d(clouds, centers, k):
    results = []
    for cloud, queries in zip(clouds, centers, strict=True):
        index = open3d.core.nns.NearestNeighborSearch(open3d.core.Tensor.from_numpy(cloud))
        index.knn_index()
        results.append(index.knn_search(open3d.core.Tensor.from_numpy(queries), k))
    return results


def main() -> None:
    rows = []
    for name, xyz, centers, k in workloads():
        if k is None:
            search = partial(pointnet2.three_nn, centers, xyz)
            idx = search()[1]
        else:
            search = partial(pointnet2.knn, k, xyz, centers)
            idx = search().transpose(1, 2)
        arguments = xyz.numpy(), centers.numpy(), k or 3
        distances = (xyz[0, idx[0]] - centers[0, :, None]).norm(dim=2)
        np.testing.assert_allclose(distances, search_scipy(*arguments, 1)[0][0], rtol=1e-5)
        for threads in thread_counts():
            open3d.utility.set_max_threads(threads)
            peers = {
                "SciPy": partial(search_scipy, *arguments, threads),
                "Open3D": partial(search_open3d, *arguments),
            }
            ours = best_ms(search, seconds=0.08)
            peer, theirs = fastest(peers, seconds=0.08)
            size = f"{len(xyz)} x {centers.shape[1]:,} in {xyz.shape[1]:,}"
            rows.append((name, size, threads, ours, peer, theirs, theirs / ours))
    header = ("Workload", "Centres", "Threads", "Ours, ms", "Fastest peer", "Its ms", "Ratio")
    print_table("Nearest neighbours on the CPU", header, rows)
