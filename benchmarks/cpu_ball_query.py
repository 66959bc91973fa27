"""`ball_query` on the CPU against the faster of Open3D and SciPy.

Ours is the public call, checks included. The peers are timed generously: only building their index
and searching it, on inputs already in their layout, and without the sorting by index, cutting and
padding that would turn their neighbour lists into our result. Those steps check their answer.
"""

import statistics
from functools import partial

import numpy as np
import open3d
import torch
from scipy.spatial import cKDTree

import ascend3d
from ascend3d.testing.workloads import BALL_QUERY_WORKLOADS
from benchmarks.harness import best_ms, fastest, print_table, room_scan, street_scan, thread_counts


def search_open3d(clouds, centers, radius):
    results = []
    for cloud, queries in zip(clouds, centers, strict=True):
        index = open3d.core.nns.NearestNeighborSearch(open3d.core.Tensor.from_numpy(cloud))
        index.fixed_radius_index(radius)
        queries = open3d.core.Tensor.from_numpy(queries)
        results.append(index.fixed_radius_search(queries, radius, sort=False))
    return results


def search_scipy(clouds, centers, radius, threads):
    return [
        cKDTree(cloud, balanced_tree=False, compact_nodes=False).query_ball_point(
            queries, radius, workers=threads, return_sorted=False
        )
        for cloud, queries in zip(clouds, centers, strict=True)
    ]


def require_same_balls(ours, peer_lists):
    """Allow for the few points on a sphere that SciPy's float64 puts on its other side."""
    same = [
        np.array_equal(np.unique(ball), np.sort(members)[: len(ball)])
        for balls, lists in zip(ours.transpose(0, 1).numpy(), peer_lists, strict=True)
        for ball, members in zip(balls, lists, strict=True)
    ]
    assert np.mean(same) > 0.995


def main() -> None:
    rows = []
    for threads in thread_counts():
        open3d.utility.set_max_threads(threads)
        ratios = []
        for load in BALL_QUERY_WORKLOADS:
            xyz, center_xyz = load.inputs(street_scan(), room_scan())
            query = partial(ascend3d.ball_query, xyz, center_xyz, 0.0, load.radius, load.sample_num)
            clouds = xyz.transpose(1, 2).contiguous().numpy()
            centers = center_xyz.transpose(0, 1).contiguous().numpy()
            peers = {
                "Open3D": partial(search_open3d, clouds, centers, load.radius),
                "SciPy": partial(search_scipy, clouds, centers, load.radius, threads),
            }
            require_same_balls(query(), peers["SciPy"]())
            ours = best_ms(query)
            peer, theirs = fastest(peers)
            ratios.append(theirs / ours)
            rows.append((load.name, torch.get_num_threads(), ours, peer, theirs, ratios[-1]))
        rows.append(("Geometric mean", threads, "", "", "", statistics.geometric_mean(ratios)))
    header = ("Workload", "Threads", "Ours, ms", "Fastest peer", "Its ms", "Ratio")
    print_table("Ball query on the CPU", header, rows)
