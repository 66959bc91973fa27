"""Runs a network beside its plain PyTorch twin, layer by layer."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ascend3d.tables import format_table
from ascend3d.testing.execution import Execution
from detection.layers import Scatter, VoxelEncoder

# Of a layer's largest value. Rounding accumulates, since each network feeds on its own outputs.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2}

_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d, nn.ConvTranspose2d)


def run_and_compare(
    network: nn.Module, plain: nn.Module, inputs: Sequence[Tensor], execution: Execution
) -> tuple[Any, bool]:
    """Prints a table of the layers. Returns the network's output, and whether all layers agree.

    Off the CPU the network is left on the device, and in float16 from the scatter on: that is what
    the kernel takes. The encoder stays in float32, since float16 would move far points by 3 cm.
    """
    dtype = torch.float32 if execution.name == "cpu" else torch.float16
    for layer in network.modules():
        if isinstance(layer, Scatter):
            layer.dtype = dtype
        elif isinstance(layer, _CONVOLUTIONS):
            layer.to(dtype)
    network.to(execution.device)
    expected: dict[str, Tensor] = {}
    rows, errors, started = [], [], 0.0

    def remember(name: str, output: Tensor) -> None:
        expected[name] = output

    def now() -> float:
        if run is not None:
            return run.microseconds / 1e3
        if execution.device.type != "cpu":
            torch.get_device_module(execution.device).synchronize(execution.device)
        return time.perf_counter() * 1e3

    def start() -> None:
        nonlocal started
        started = now()

    def compare(name: str, output: Tensor) -> None:
        elapsed = now() - started
        errors.append(_relative_error(output, expected.pop(name)))
        shape = "x".join(map(str, output.shape))
        rows.append(
            [name, shape, f"{elapsed:.3f}" if elapsed else "not simulated", f"{errors[-1]:.1e}"]
        )

    on_device = [tensor.to(execution.device) for tensor in inputs]
    with torch.no_grad():
        with _watching(plain, lambda: None, remember):
            plain(*inputs)
        if not execution.is_simulated:
            network(*on_device)  # so that no layer's time includes compiling
        with execution.active() as run, _watching(network, start, compare):
            output = network(*on_device)

    heading = "Estimated ms" if execution.is_simulated else "ms"
    print(format_table(["Layer", "Output", heading, "Error against PyTorch"], rows))
    if run is not None:
        print(f"Its {len(run.launches)} kernel launches take an estimated {now():.2f} ms in all.")
    agrees = all(error <= TOLERANCES[dtype] for error in errors)
    print(
        f"On {execution.name} the network {'agrees' if agrees else 'DOES NOT AGREE'} with plain "
        f"PyTorch: the limit is {TOLERANCES[dtype]:.0e} of each layer's largest value."
    )
    return output, agrees


def _relative_error(actual: Tensor, expected: Tensor) -> float:
    if not expected.numel():
        return 0.0
    largest = float(expected.abs().max()) or 1.0
    return float(expected.sub_(actual.cpu()).abs_().max()) / largest


@contextmanager
def _watching(
    network: nn.Module, before: Callable[[], None], after: Callable[[str, Tensor], None]
) -> Iterator[None]:
    def report(name: str, layer: nn.Module, inputs: Any, output: Tensor) -> None:
        after(name, output)

    hooks = []
    for name, layer in network.named_modules():
        if isinstance(layer, (*_CONVOLUTIONS, VoxelEncoder, Scatter)):
            hooks.append(layer.register_forward_pre_hook(lambda *_: before()))
            hooks.append(layer.register_forward_hook(partial(report, name)))
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
