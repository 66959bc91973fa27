"""Stacked clouds of unequal size, carried on the dense operators.

Clouds are padded with points that no search ever finds. Only clouds of similar size share a batch,
so that padding at most doubles one. The sizes are read on the host.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate

import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from ascend3d.arguments import FLOAT32_MAX, as_count
from ascend3d.compiling import uncompiled
from ascend3d.ops.ball_query import ball_query
from ascend3d.ops.furthest_point_sample import furthest_point_sample
from ascend3d.ops.knn import nearest_neighbors

Sizes = Sequence[int]


@uncompiled
def stacked_ball_query(
    xyz: Tensor,
    sizes: Sizes,
    center_xyz: Tensor,
    center_sizes: Sizes,
    min_radius: float,
    max_radius: float,
    sample_num: int,
) -> Tensor:
    """(sum M, sample_num) indices local to each cloud. An empty ball is all -1."""
    clouds, centers = xyz.split(list(sizes)), center_xyz.split(list(center_sizes))

    def query(members: list[int]) -> Tensor:
        # With a point in front that never hits, only an empty ball gives index 0.
        points = pad(_padded(clouds, members).transpose(1, 2), (1, 0), value=_nowhere(xyz))
        balls = _padded(centers, members).transpose(0, 1)
        return ball_query(points, balls, min_radius, max_radius, sample_num).transpose(0, 1)

    return _in_batches(query, sizes, center_sizes) - 1


@uncompiled
def stacked_furthest_point_sample(xyz: Tensor, sizes: Sizes, sample_sizes: Sizes) -> Tensor:
    """(sum M,) rows of `xyz`."""
    for cloud, (size, wanted) in enumerate(zip(sizes, sample_sizes, strict=True)):
        if wanted and not size:
            raise ValueError(
                f"cloud {cloud} is empty, so its sample must be too, got {wanted} points"
            )
    clouds = xyz.split(list(sizes))

    def sample(members: list[int]) -> Tensor:
        most = max(sample_sizes[cloud] for cloud in members)
        points = _padded(clouds, members)
        if len(members) > 1:
            # A copy of the first point is never picked: index 0 wins the tie.
            ends = torch.tensor([sizes[cloud] for cloud in members], device=xyz.device)
            is_real = torch.arange(points.shape[1], device=xyz.device) < ends[:, None]
            points = torch.where(is_real[..., None], points, points[:, :1])
        return furthest_point_sample(points, most)

    return to_rows(_in_batches(sample, sizes, sample_sizes), sizes, sample_sizes)


@uncompiled
def stacked_nearest_neighbors(
    xyz: Tensor, sizes: Sizes, center_xyz: Tensor, center_sizes: Sizes, k: int
) -> tuple[Tensor, Tensor]:
    """Squared distances and rows of `xyz`, both (sum M, k). Spare slots hold infinity and -1."""
    k = as_count("k", k)
    clouds, centers = xyz.split(list(sizes)), center_xyz.split(list(center_sizes))

    def search(members: list[int]) -> Tensor:
        d2, idx = nearest_neighbors(_padded(clouds, members), _padded(centers, members), k)
        return torch.cat([d2.view(torch.int32), idx], dim=2)

    found = _in_batches(search, sizes, center_sizes)
    d2 = found[:, :k].contiguous().view(torch.float32)
    return d2, to_rows(found[:, k:].masked_fill(d2 == math.inf, -1), sizes, center_sizes)


def to_rows(local: Tensor, sizes: Sizes, local_sizes: Sizes) -> Tensor:
    """Turn indices local to each cloud into rows of the stack. A -1 stays."""
    starts, repeats = local.new_tensor([[0, *accumulate(sizes[:-1])], list(local_sizes)])
    starts = starts.repeat_interleave(repeats, output_size=len(local))
    return torch.where(local < 0, local, local + starts.view(-1, *[1] * (local.dim() - 1)))


def _nowhere(xyz: Tensor) -> float:
    """A coordinate whose squared distance is not finite. The 310P and the 910 have no NaN."""
    return math.nan if xyz.is_cpu else FLOAT32_MAX


def _padded(clouds: Sequence[Tensor], members: list[int]) -> Tensor:
    if len(members) == 1:
        return clouds[members[0]].unsqueeze(0)
    return pad_sequence([clouds[each] for each in members], True, _nowhere(clouds[0]))


def _in_batches(run: Callable[[list[int]], Tensor], sizes: Sizes, result_sizes: Sizes) -> Tensor:
    """Call `run` on each batch of similar clouds, and stack the rows that are not padding."""
    batches = defaultdict(list)
    for cloud, (size, result_size) in enumerate(zip(sizes, result_sizes, strict=True)):
        batches[size.bit_length(), result_size.bit_length()].append(cloud)
    results = {}
    for members in batches.values():
        for cloud, rows in zip(members, run(members), strict=True):
            results[cloud] = rows[: result_sizes[cloud]]
    return torch.cat([results[cloud] for cloud in range(len(sizes))])
