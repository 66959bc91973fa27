"""The tensor-level cube calls, against PyTorch."""

from pathlib import Path

import pytest
import torch
from torch.nn.functional import conv2d, pad

from ascend3d.sim import run_kernel, simulate
from ascend3d.sim.arguments import Output
from ascend3d.sim.errors import KernelError

SOURCE = Path(__file__).with_name("cube_calls.cpp")


def small_integers(*shape):
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(sum(shape))).float()


def run(chip, entry, *arguments):
    with simulate(chip):
        return run_kernel(SOURCE, entry, arguments, blocks=1)


@pytest.mark.parametrize("chip", ["ascend910b", "ascend950"])
def test_a_padded_strided_convolution_with_bias(chip):
    x, weight, bias = small_integers(6, 8, 16), small_integers(32, 3, 2, 16), small_integers(32)
    (y,) = run(chip, "convolve", x.half(), weight.half(), bias, Output((8, 4, 32), torch.float32))
    padded = pad(x.permute(2, 0, 1), (1, 0, 1, 3), value=1)
    expected = conv2d(padded, weight.permute(0, 3, 1, 2), bias, stride=(1, 2)).relu()
    assert torch.equal(y, expected.permute(1, 2, 0))


def transposed(chip, a, b):
    outputs = Output((64, 32), torch.float32), Output((4, 32, 16), torch.float16)
    return run(chip, "transposed", a.half(), b.half(), *outputs)


def test_transposing_loads_and_stores_on_the_950():
    a, b = small_integers(48, 32), small_integers(48, 48)
    columns, fractals = transposed("ascend950", a, b)
    product = a.T @ pad(b, (0, 16), value=2)
    assert torch.equal(columns, product.T)
    assert torch.equal(fractals.float(), product.view(32, 4, 16).transpose(0, 1))


def test_a2_refuses_the_950s_forms():
    with pytest.raises(KernelError, match="DN2NZ"):
        transposed("ascend910b", small_integers(48, 32), small_integers(48, 48))


def test_a_store_must_name_its_cast():
    with pytest.raises(KernelError, match=r"cube_calls\.cpp.*quantPre"):
        run("ascend910b", "forgets_to_cast", Output((16, 16), torch.float16))
