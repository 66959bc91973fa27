"""Train a small network on random sparse grids to tell which voxels lie inside the unit sphere.

python examples/sparse_training.py
python examples/sparse_training.py --quick --device npu
"""

import argparse

import torch
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

import ascend3d.sparse as fvdb
from ascend3d.sparse.nn import LeakyReLU, Linear, Sigmoid, VDBTensor

VOXEL_SIZE = 0.005
REACH = 200  # voxels from the centre to a face: the sphere just fits the cube


class RandomGrids(Dataset):
    """Each item is one grid, whose features are the world positions of its voxels."""

    def __init__(self, length: int, most_voxels: int) -> None:
        self.length, self.most_voxels = length, most_voxels

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> VDBTensor:
        count = int(torch.randint(self.most_voxels // 10, self.most_voxels, ()))
        ijk = torch.randint(-REACH, REACH, (count, 3))
        grid = fvdb.sparse_grid_from_ijk(ijk, voxel_sizes=VOXEL_SIZE)
        return VDBTensor(grid, grid.grid_to_world(grid.ijk.float()))


class Classifier(torch.nn.Module):
    """Two branches joined along the channels, then a head that gives a probability per voxel."""

    def __init__(self) -> None:
        super().__init__()
        self.branches = torch.nn.ModuleList([Linear(3, 16), Linear(3, 16)])
        self.head = torch.nn.Sequential(
            LeakyReLU(), Linear(32, 32), LeakyReLU(), Linear(32, 1), Sigmoid()
        )

    def forward(self, x: VDBTensor) -> VDBTensor:
        return self.head(VDBTensor.cat([branch(x) for branch in self.branches], dim=1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "npu"], default="cpu")
    parser.add_argument("--quick", action="store_true", help="fewer and smaller grids")
    arguments = parser.parse_args()
    if arguments.device == "npu" and not hasattr(torch, "npu"):
        parser.error("--device npu needs torch_npu and an Ascend device")
    epochs, most_voxels = (3, 2000) if arguments.quick else (10, 50_000)

    torch.manual_seed(0)
    loader = DataLoader(RandomGrids(100, most_voxels), batch_size=2, collate_fn=VDBTensor.cat)
    model = Classifier().to(arguments.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    with tqdm(total=epochs * len(loader), unit="batch") as progress:
        for epoch in range(1, epochs + 1):
            total = 0.0
            for batch in loader:
                x = batch.to(arguments.device)
                inside = (x.jdata.norm(dim=1, keepdim=True) < 1).float()
                loss = torch.nn.functional.binary_cross_entropy(model(x).jdata, inside)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                total += loss.item()
                progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                progress.update()
            progress.write(f"epoch {epoch}: loss {total / len(loader):.4f}")


if __name__ == "__main__":
    main()
