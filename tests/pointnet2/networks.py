"""Whole networks, importable by the process that runs TorchAir."""

import torch
from torch import nn

from ascend3d import pointnet2
from ascend3d.nn import FeaturePropagation, MultiScaleSetAbstraction, SetAbstraction


class Segmenter(nn.Module):
    """PointNet++ for segmentation, with every kind of layer."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.fine = MultiScaleSetAbstraction(16, [0.5, 1.0], [4, 8], [[0, 4], [0, 4, 6]])
        self.coarse = SetAbstraction([10, 8], 6, radius=1.5, num_sample=4, normalize_xyz=True)
        self.whole = SetAbstraction([8, 12])
        self.up = nn.ModuleList(FeaturePropagation([width, 8]) for width in (20, 18, 8))

    def forward(self, xyz):
        fine_xyz, fine = self.fine(xyz)
        coarse_xyz, coarse = self.coarse(fine_xyz, fine)
        features = self.up[0](coarse_xyz, None, coarse, self.whole(coarse_xyz, coarse)[1])
        features = self.up[1](fine_xyz, coarse_xyz, fine, features)
        return self.up[2](xyz, fine_xyz, None, features)


class FusionSampler(nn.Module):
    """3DSSD's sampling, then groups of nearest neighbours."""

    def __init__(self):
        super().__init__()
        self.sample = pointnet2.PointsSampler([3], ["FS"])
        self.group = pointnet2.QueryAndGroup(None, 4)

    def forward(self, xyz):
        features = xyz.transpose(1, 2) * xyz.transpose(1, 2)
        centers = pointnet2.gather_points(xyz.transpose(1, 2), self.sample(xyz, features))
        return self.group(xyz, centers.transpose(1, 2), features)
