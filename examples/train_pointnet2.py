"""Train a PointNet++ classifier on generated shapes, then run it on the simulated kernels.

    python examples/train_pointnet2.py
    torchrun --standalone --nproc-per-node 2 examples/train_pointnet2.py

Each shape is stretched, turned about any axis and jittered at random. The held-out shapes come from
another seed. Add `--device npu` on Ascend hardware, or `--quick` for a few seconds' trial.
"""

import argparse
import math
import os
import sys
import time
from importlib import import_module

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize
from torch.nn.parallel import DistributedDataParallel

import ascend3d
from ascend3d.nn.pointnet import SetAbstraction

POINTS = 512
BATCH = 32  # over all processes


def sphere(generator: torch.Generator) -> Tensor:
    return normalize(torch.randn(POINTS, 3, generator=generator), dim=1)


def cube(generator: torch.Generator) -> Tensor:
    return normalize(sphere(generator), p=math.inf, dim=1)


def octahedron(generator: torch.Generator) -> Tensor:
    return normalize(sphere(generator), p=1, dim=1)


def cylinder(generator: torch.Generator) -> Tensor:
    rays = sphere(generator)
    return rays / torch.maximum(rays[:, :2].norm(dim=1), rays[:, 2].abs())[:, None]


def cone(generator: torch.Generator) -> Tensor:
    turn, area, part = torch.rand(3, POINTS, generator=generator)
    radius = area.sqrt()
    return _revolve(radius, torch.where(part < 0.3, 0, 2 * (1 - radius)), turn)


def torus(generator: torch.Generator) -> Tensor:
    turn, tube = torch.rand(2, POINTS, generator=generator)
    return _revolve(1 + 0.4 * (math.tau * tube).cos(), 0.4 * (math.tau * tube).sin(), turn)


def _revolve(radius: Tensor, height: Tensor, turn: Tensor) -> Tensor:
    angle = math.tau * turn
    return torch.stack([radius * angle.cos(), radius * angle.sin(), height], dim=1)


SHAPES = (sphere, cube, octahedron, cylinder, cone, torus)


def make_shapes(count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """(count, POINTS, 3) clouds that just fit the unit sphere, and their classes."""
    labels = torch.randint(len(SHAPES), (count,), generator=generator)
    clouds = torch.stack([SHAPES[label](generator) for label in labels])
    clouds *= 0.8 + 0.4 * torch.rand(count, 1, 3, generator=generator)
    spin = torch.randn(count, 3, 3, generator=generator)
    clouds @= torch.linalg.matrix_exp(spin - spin.mT)
    clouds -= clouds.mean(1, keepdim=True)
    clouds /= clouds.norm(dim=2).amax(1)[:, None, None]
    return clouds + 0.01 * torch.randn(clouds.shape, generator=generator), labels


class Classifier(nn.Module):
    """Two levels of local features, one global level, and a head."""

    def __init__(self) -> None:
        super().__init__()
        self.levels = nn.ModuleList(
            [
                SetAbstraction([0, 16, 32], 128, radius=0.3, num_sample=16, normalize_xyz=True),
                SetAbstraction([32, 64, 64], 32, radius=0.6, num_sample=16, normalize_xyz=True),
                SetAbstraction([64, 128, 128]),
            ]
        )
        self.head = nn.Sequential(nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, len(SHAPES)))

    def forward(self, xyz: Tensor) -> Tensor:
        features = None
        for level in self.levels:
            xyz, features = level(xyz, features)
        return self.head(features.squeeze(2))


def train(model: nn.Module, steps: int, device: torch.device) -> None:
    """Each process draws its own share of every batch."""
    rank, processes = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    replica = DistributedDataParallel(model) if dist.is_initialized() else model
    generator = torch.Generator().manual_seed(1 + rank)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=steps)
    start = time.perf_counter()
    for step in range(1, steps + 1):
        clouds, labels = make_shapes(max(BATCH // processes, 2), generator)
        loss = cross_entropy(replica(clouds.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        if rank == 0 and (step % 50 == 0 or step == steps):
            seconds = time.perf_counter() - start
            print(f"step {step}/{steps}: loss {loss.item():.3f}, {seconds:.0f} s", flush=True)


@torch.no_grad()
def predict(model: nn.Module, clouds: Tensor) -> Tensor:
    device = next(model.parameters()).device
    return torch.cat([model(batch.to(device)).argmax(1).cpu() for batch in clouds.split(BATCH)])


def evaluate(model: nn.Module, held_out: int, simulated: int, soc: str) -> bool:
    """Print the accuracy, and return whether the simulated kernels give the same classes."""
    clouds, labels = make_shapes(held_out, torch.Generator().manual_seed(0))
    classes = predict(model.eval(), clouds)
    print(f"held-out accuracy: {(classes == labels).float().mean():.1%} of {held_out} shapes")
    with ascend3d.simulate(soc) as run:
        same = predict(model.cpu(), clouds[:simulated]) == classes[:simulated]
    print(
        f"simulated {soc}: the same class for {same.sum()} of {simulated} shapes, "
        f"in {len(run.launches)} launches and an estimated {run.microseconds:,.0f} us"
    )
    return bool(same.all())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=["cpu", "npu"], default="cpu")
    parser.add_argument("--soc", default="ascend910b", help="the chip to simulate")
    parser.add_argument("--quick", action="store_true", help="a few steps, to see that it runs")
    arguments = parser.parse_args()
    steps, held_out, simulated = (8, 16, 2) if arguments.quick else (1000, 1024, 64)

    device = torch.device("cpu")
    if arguments.device == "npu":
        import_module("torch_npu")
        device = torch.device("npu", int(os.environ.get("LOCAL_RANK", 0)))
        torch.npu.set_device(device)
    if dist.is_torchelastic_launched():
        dist.init_process_group("hccl" if arguments.device == "npu" else "gloo")

    torch.manual_seed(0)
    model = Classifier().to(device)
    train(model, steps, device)
    if dist.is_initialized():
        rank, processes = dist.get_rank(), dist.get_world_size()
        dist.destroy_process_group()
        if rank:
            return 0
        print(f"trained in {processes} processes")
    return 0 if evaluate(model, held_out, simulated, arguments.soc) else 1


if __name__ == "__main__":
    sys.exit(main())
