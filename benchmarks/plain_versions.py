"""Public functions beside the plain PyTorch, NumPy or SciPy code that a user would write instead.

Each contest takes a cloud of (N, 3) points and returns our call, the plain call, and the tensors to
differentiate, if any.
"""

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch.nn import functional

import ascend3d
from ascend3d import boxes, pointnet2, sparse

CONTESTS = {}
CHANNELS = 32


def contest(name):
    return lambda build: CONTESTS.setdefault(name, build)


def tracked(*shape):
    return torch.randn(*shape, requires_grad=True)


@contest("ball_query")
def _(cloud):
    centers = cloud[::8].contiguous()
    xyz, tree = cloud.T[None].contiguous(), lambda: cKDTree(cloud, balanced_tree=False)
    return (
        lambda: ascend3d.ball_query(xyz, centers[:, None], 0.0, 0.3, 24),
        lambda: tree().query_ball_point(centers, 0.3, workers=torch.get_num_threads()),
    )


def plain_sampling(distances_from, size, count):
    nearest, picks = torch.full((size,), torch.inf), [0]
    for _ in range(count - 1):
        picks.append(torch.minimum(nearest, distances_from(picks[-1]), out=nearest).argmax())
    return picks


@contest("furthest_point_sample")
def _(cloud):
    count, axes = min(len(cloud) // 4, 256), cloud.T.contiguous()
    return (
        lambda: pointnet2.furthest_point_sample(cloud[None], count),
        lambda: plain_sampling(
            lambda i: (axes - axes[:, i, None]).square_().sum(0), len(cloud), count
        ),
    )


@contest("furthest_point_sample_with_dist")
def _(cloud):
    few = cloud[: int(8 * len(cloud) ** 0.5)]
    matrix = torch.cdist(few, few)
    return (
        lambda: pointnet2.furthest_point_sample_with_dist(matrix[None], len(few) // 4),
        lambda: plain_sampling(matrix.__getitem__, len(few), len(few) // 4),
    )


def plain_search(cloud, centers, k):
    return cKDTree(cloud, balanced_tree=False).query(centers, k, workers=torch.get_num_threads())


@contest("knn")
def _(cloud):
    centers = cloud[::3].contiguous()
    return lambda: pointnet2.knn(12, cloud[None], centers[None]), lambda: plain_search(
        cloud, centers, 12
    )


@contest("three_nn")
def _(cloud):
    source = cloud[::5].contiguous()
    return lambda: pointnet2.three_nn(cloud[None], source[None]), lambda: plain_search(
        source, cloud, 3
    )


def plain_gather(features, indices):
    flat = indices.flatten(1).long()[:, None].expand(-1, features.shape[1], -1)
    return features.gather(2, flat).unflatten(2, indices.shape[1:])


def gathering(function, *shape):
    def build(cloud):
        features = tracked(2, CHANNELS, len(cloud))
        indices = torch.randint(len(cloud), (2, len(cloud) // 8, *shape), dtype=torch.int32)
        return (
            lambda: function(features, indices),
            lambda: plain_gather(features, indices),
            features,
        )

    return build


contest("gather_points")(gathering(pointnet2.gather_points))
contest("grouping_operation")(gathering(pointnet2.grouping_operation, 16))


@contest("three_interpolate")
def _(cloud):
    features, weight = tracked(1, CHANNELS, len(cloud) // 4), torch.rand(1, len(cloud), 3)
    indices = torch.randint(len(cloud) // 4, weight.shape, dtype=torch.int32)
    return (
        lambda: pointnet2.three_interpolate(features, indices, weight),
        lambda: (plain_gather(features, indices) * weight[:, None]).sum(3),
        features,
    )


def convolution(axes, dtype):
    def build(cloud):
        x = tracked(1, CHANNELS, *[round(len(cloud) ** (1 / axes))] * axes).to(dtype)
        weight, convolve = (
            tracked(24, CHANNELS, *[3] * axes).to(dtype),
            getattr(torch, f"conv{axes}d"),
        )
        return (
            lambda: ascend3d.voxel_conv(x, weight, padding=1),
            lambda: convolve(x.float(), weight.float(), None, 1, 1).to(dtype),
            x,
            weight,
        )

    return build


contest("voxel_conv, 1-D float32")(convolution(1, torch.float32))
contest("voxel_conv, 2-D float32")(convolution(2, torch.float32))
contest("voxel_conv, 2-D float16")(convolution(2, torch.float16))
contest("voxel_conv, 3-D bfloat16")(convolution(3, torch.bfloat16))

SIZE, RANGE = [0.2, 0.2, 0.4], [-50, -50, -3, 50, 50, 5]


def plain_cells(cloud):
    cells = ((cloud - torch.tensor(RANGE[:3])) / torch.tensor(SIZE)).floor().long()
    inside = ((cells >= 0) & (cells < torch.tensor([500, 500, 20]))).all(1)
    return (cells[inside] @ torch.tensor([1, 500, 250_000])).unique(return_inverse=True)


@contest("dynamic_voxelize")
def _(cloud):
    return lambda: ascend3d.dynamic_voxelize(cloud, SIZE, RANGE), lambda: plain_cells(cloud)


@contest("scatter_pillars")
def _(cloud):
    side, features = int(3 * len(cloud) ** 0.5), tracked(len(cloud) // 2, CHANNELS)
    cells = torch.randperm(side * side)[: len(features)]
    coords = torch.stack([0 * cells, 0 * cells, cells // side, cells % side], 1).int()

    def plain():
        canvas = features.new_zeros(CHANNELS, side * side)
        canvas[:, (coords[:, 2] * side + coords[:, 3]).long()] = features.T
        return torch.stack([canvas]).view(1, CHANNELS, side, side)

    return lambda: ascend3d.scatter_pillars(features, coords, 1, (side, side, 1)), plain, features


@contest("collate")
def _(cloud):
    samples = [{"points": part.numpy()} for part in cloud.chunk(4)]
    return (
        lambda: ascend3d.collate(samples),
        lambda: np.concatenate(
            [
                np.pad(each["points"], [(0, 0), (1, 0)], constant_values=i)
                for i, each in enumerate(samples)
            ]
        ),
    )


@contest("offset2batch")
def _(cloud):
    offset = torch.arange(1, 9) * (len(cloud) // 8)
    return (
        lambda: ascend3d.offset2batch(offset),
        lambda: torch.arange(8).repeat_interleave(offset.diff(prepend=torch.tensor([0]))),
    )


@contest("batch2offset")
def _(cloud):
    batch = torch.arange(len(cloud)) * 8 // len(cloud)
    return lambda: ascend3d.batch2offset(batch), lambda: batch.bincount().cumsum(0)


def cars(cloud):
    centers = cloud[:: max(len(cloud) // 100, 16)]
    size = torch.tensor([4, 1.8, 1.6]).expand_as(centers)
    return torch.cat([centers, size, 6 * torch.rand(len(centers), 1)], 1)


def plain_inside(cloud, rows):
    x, y, z = cloud.T[:, None] - rows.T[:3, :, None]
    dx, dy, dz, heading = rows.T[3:, :, None]
    cos, sin = heading.cos(), heading.sin()
    flat = ((x * cos + y * sin).abs() <= dx / 2) & ((y * cos - x * sin).abs() <= dy / 2)
    return flat & (z.abs() <= dz / 2)


@contest("points_in_boxes")
def _(cloud):
    rows = cars(cloud)
    return lambda: boxes.points_in_boxes(cloud[None], rows[None]), lambda: plain_inside(
        cloud, rows
    ).max(0)


@contest("roi_point_pool")
def _(cloud):
    rows, features = cars(cloud), tracked(len(cloud), CHANNELS)

    def plain():
        order = torch.where(plain_inside(cloud, rows), torch.arange(len(cloud)), len(cloud) - 1)
        return torch.cat([cloud, features], 1)[order.topk(32, largest=False).values]

    return (
        lambda: boxes.roi_point_pool(cloud[None], features[None], rows[None], 32)[0],
        plain,
        features,
    )


def keys(ijk):
    return (ijk.long() + 2**19) @ torch.tensor([2**40, 2**20, 1])


def gridded(cloud):
    points = sparse.JaggedTensor([cloud])
    grid = sparse.sparse_grid_from_points(points, voxel_sizes=0.2)
    return points, grid, keys(grid.ijk.jdata).sort().values


def plain_rows(table, ijk):
    wanted = keys(ijk)
    rows = torch.searchsorted(table, wanted).clamp_(max=len(table) - 1)
    return torch.where(table[rows] == wanted, rows, -1)


@contest("sparse_grid_from_points")
def _(cloud):
    points = sparse.JaggedTensor([cloud])
    return (
        lambda: sparse.sparse_grid_from_points(points, voxel_sizes=0.2),
        lambda: keys((cloud / 0.2).round()).unique(),
    )


@contest("ijk_to_index")
def _(cloud):
    points, grid, table = gridded(cloud)
    ijk = points.jagged_like((cloud / 0.2).int())
    return lambda: grid.ijk_to_index(ijk), lambda: plain_rows(table, ijk.jdata)


@contest("reduce_points")
def _(cloud):
    (points, grid, table), data = gridded(cloud), tracked(len(cloud), CHANNELS)

    def plain():
        rows = plain_rows(table, (cloud / 0.2).round()).clamp_(min=0)
        sums = data.new_zeros(len(table), CHANNELS).index_add(0, rows, data)
        return sums / rows.bincount(minlength=len(table))[:, None]

    return lambda: grid.reduce_points(points, points.jagged_like(data)).jdata, plain, data


@contest("sample_trilinear")
def _(cloud):
    points, grid, table = gridded(cloud)
    data, corners = tracked(len(table), CHANNELS), torch.cartesian_prod(*[torch.arange(2)] * 3)

    def plain():
        position = cloud[:, None] / 0.2
        voxels = position.floor() + corners
        rows = plain_rows(table, voxels)
        weights = (1 - (position - voxels).abs()).prod(2) * (rows >= 0)
        return functional.embedding_bag(
            rows.clamp(min=0), data, mode="sum", per_sample_weights=weights
        )

    return lambda: grid.sample_trilinear(points, grid.jagged_like(data)).jdata, plain, data


@contest("max_pool")
def _(cloud):
    _, grid, table = gridded(cloud)
    data = tracked(len(table), CHANNELS)

    def plain():
        coarse, rows = keys(grid.ijk.jdata >> 1).unique(return_inverse=True)
        pooled = data.new_zeros(len(coarse), CHANNELS)
        return pooled.scatter_reduce(
            0, rows[:, None].expand_as(data), data, "amax", include_self=False
        )

    return lambda: grid.max_pool(2, grid.jagged_like(data))[0].jdata, plain, data


@contest("subdivide")
def _(cloud):
    _, fine, _ = gridded(cloud)
    coarse = fine.coarsened_grid(2)
    data, table = tracked(coarse.total_voxels, CHANNELS), keys(coarse.ijk.jdata).sort().values
    return (
        lambda: coarse.subdivide(2, coarse.jagged_like(data), fine_grid=fine)[0].jdata,
        lambda: data.index_select(0, plain_rows(table, fine.ijk.jdata >> 1)),
        data,
    )


@contest("JaggedTensor.jsum")
def _(cloud):
    data = tracked(len(cloud), CHANNELS)
    lengths = [len(part) for part in data.chunk(8)]
    jagged = sparse.JaggedTensor.from_data_and_lengths(data, lengths)
    return (
        lambda: jagged.jsum().jdata,
        lambda: torch.stack([p.sum(0) for p in data.split(lengths)]),
        data,
    )
