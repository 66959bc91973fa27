"""The 16-bit types against PyTorch's, on this host's instructions and on the portable code."""

import ctypes

import pytest
import torch

from ascend3d import toolchain
from ascend3d.sim.runtime import DEVICE

EXPORTS = """
#include "core/numeric.cpp"
#define BOTH(name, T)                                                                      \\
    extern "C" void widen_##name(T* in, float* out, size_t n) { sim::widen(in, out, n); }  \\
    extern "C" void narrow_##name(float* in, T* out, size_t n) { sim::narrow(in, out, n); }
BOTH(float16, half)
BOTH(bfloat16, bfloat16_t)
"""


@pytest.fixture(scope="module", params=[[], ["-march=native"]], ids=["portable", "native"])
def library(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("numeric")
    flags = ["-O2", "-shared", "-fPIC", f"-I{DEVICE}", *request.param, "-x", "c++", "-"]
    toolchain.run_compiler([*flags, "-o", folder / "numeric.so"], what="numeric", stdin=EXPORTS)
    return ctypes.CDLL(str(folder / "numeric.so"))


def assert_converts_like_torch(function, values, dtype):
    got = torch.empty(len(values), dtype=dtype)
    function(
        *(ctypes.c_void_p(each.data_ptr()) for each in (values, got)), ctypes.c_size_t(len(got))
    )
    expected = values.to(dtype)
    torch.testing.assert_close(got, expected, rtol=0, atol=0, equal_nan=True)
    assert torch.equal(got.signbit() | got.isnan(), expected.signbit() | expected.isnan())


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
def test_every_value_and_both_sides_of_every_tie(library, name):
    dtype = getattr(torch, name)
    every = torch.arange(-(2**15), 2**15).to(torch.int16).view(dtype)
    assert_converts_like_torch(getattr(library, f"widen_{name}"), every, torch.float32)

    wide = every.float()
    ties = torch.cat([wide[1:] / 2 + wide[:-1] / 2, torch.tensor([65520.0, 1e30, 1e-30])])
    beside = [ties.nextafter(torch.tensor(toward)) for toward in (torch.inf, -torch.inf)]
    values = torch.cat([wide, ties, *beside])
    assert_converts_like_torch(getattr(library, f"narrow_{name}"), values, dtype)
