"""One PointNet++ training step on our operators, and on plain-PyTorch sampling and grouping.

Both networks share their weights and must give the same loss. The plain one is the usual port
without CUDA extensions, written for speed: batched sampling in place, `cdist` and `topk` where
such ports sort, and `gather`. "Operators" is the forward and backward pass of sampling, ball query
and grouping alone, on the step's own tensors; "whole step" adds the MLPs, the loss and Adam.
"""

from functools import partial

import torch
from torch import nn

from ascend3d import pointnet2
from ascend3d.nn.pointnet import SetAbstraction
from benchmarks.harness import best_ms, object_clouds, print_table, thread_counts

# The single-scale classifier of the PointNet++ paper: channels, centres, radius, group size.
LEVELS = (([0, 64, 64, 128], 512, 0.2, 32), ([128, 128, 128, 256], 128, 0.4, 64))
CLOUDS, POINTS = 4, 1024


def group_ours(xyz, features, count, radius, size):
    picks = pointnet2.furthest_point_sample(xyz, count)
    centers = pointnet2.gather_points(xyz.mT, picks).mT
    return centers, pointnet2.QueryAndGroup(radius, size)(xyz, centers, features)


def group_plain(xyz, features, count, radius, size):
    clouds, points, _ = xyz.shape
    axes = xyz.mT.contiguous()
    nearest = torch.full((clouds, 1, points), torch.inf)
    picked = [axes[:, :, :1]]
    for _ in range(count - 1):
        torch.minimum(nearest, (axes - picked[-1]).square_().sum(1, keepdim=True), out=nearest)
        picked.append(axes.gather(2, nearest.argmax(2, keepdim=True).expand(-1, 3, -1)))
    centers = torch.cat(picked, dim=2)

    hits = torch.cdist(centers.mT, xyz) < radius
    idx = torch.where(hits, torch.arange(points), points).topk(size, largest=False).values
    idx = torch.where(idx == points, idx[:, :, :1], idx).flatten(1)[:, None]

    def read(values):
        return values.gather(2, idx.expand(-1, values.shape[1], -1)).unflatten(2, (count, size))

    offsets = read(axes) - centers[..., None]
    return centers.mT, offsets if features is None else torch.cat([offsets, read(features)], dim=1)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.levels = nn.ModuleList(SetAbstraction(*level) for level in LEVELS)
        self.pool = SetAbstraction([256, 256, 512, 1024])
        self.head = nn.Sequential(nn.Linear(1024, 256), nn.ReLU(), nn.Linear(256, 40))

    def forward(self, xyz, group):
        features = None
        for level, (_, *ball) in zip(self.levels, LEVELS, strict=True):
            xyz, grouped = group(xyz, features, *ball)
            features = level.mlps[0](grouped).max(dim=3).values.relu()
        return self.head(self.pool(xyz, features)[1].squeeze(2))


def main() -> None:
    torch.manual_seed(0)
    xyz = torch.from_numpy(object_clouds(CLOUDS, POINTS))
    labels, model = torch.arange(CLOUDS), Classifier()
    optimizer = torch.optim.Adam(model.parameters())
    features = torch.randn(CLOUDS, 128, 512, requires_grad=True)
    upstream = torch.randn(CLOUDS, 131, 128, 64)

    def loss(group):
        return nn.functional.cross_entropy(model(xyz, group), labels)

    def operators(group):
        centers, _ = group(xyz, None, *LEVELS[0][1:])
        _, grouped = group(centers, features, *LEVELS[1][1:])
        torch.autograd.grad(grouped, features, upstream)

    def step(group):
        optimizer.zero_grad()
        loss(group).backward()
        optimizer.step()

    torch.testing.assert_close(loss(group_ours), loss(group_plain), rtol=1e-3, atol=0)
    rows = []
    for threads in thread_counts():
        for name, job in (("Operators", operators), ("Whole step", step)):
            ours, plain = (best_ms(partial(job, group)) for group in (group_ours, group_plain))
            rows.append((name, threads, ours, plain, plain / ours))
    header = ("Part", "Threads", "Ours, ms", "Plain PyTorch, ms", "Ratio")
    print_table(f"A PointNet++ training step on {CLOUDS} x {POINTS:,} points", header, rows)
