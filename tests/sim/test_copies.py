"""DataCopy and DataCopyPad, on the worked examples of the vendor's pages and against slicing."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ascend3d.sim import InOut, KernelError
from tests.sim.kernels import Snippets

SIZE = 2048
BLANK = -7

# UB starts as BLANK. The inbound bodies are followed by a copy of all of `a` to y.
KERNEL = Snippets(
    "GM_ADDR x_address, GM_ADDR y_address, int count, int length, int from_gap, int to_gap, "
    "int left, int right",
    f"""
    GlobalTensor<half> x, y;
    x.SetGlobalBuffer((__gm__ half*)x_address);
    y.SetGlobalBuffer((__gm__ half*)y_address);
    LocalTensor<half> a(TPosition::VECIN, 0, {SIZE}), b(TPosition::VECOUT, {2 * SIZE}, {SIZE});
    Duplicate(a, half({BLANK}), {SIZE}); DataCopy(b, x, {SIZE}); PipeBarrier<PIPE_ALL>();
    auto show = [&] {{ PipeBarrier<PIPE_ALL>(); DataCopy(y, a, {SIZE}); }};
    DataCopyParams blocks(count, length, from_gap, to_gap);
    DataCopyExtParams runs(count, length, from_gap, to_gap, 0);
    DataCopyPadExtParams<half> padding(true, left, right, -1);
    """,
    {
        "by_count": "DataCopy(a, x[1], count); show();",
        "blocks_in": "DataCopy(a, x, blocks); show();",
        "blocks_within": "DataCopy(a, b, blocks); show();",
        "blocks_out": "DataCopy(y, b, blocks);",
        "padded": "DataCopyPad(a, x, runs, padding); show();",
        "padded_by_register": """
            SetPadValue(half(-1));
            DataCopyPad(a, x, blocks, DataCopyPadParams(false, left, right, 0)); show();
        """,
        "padded_at_random": """
            DataCopyPad(a, x, runs, DataCopyPadExtParams<half>(false, left, right, 0)); show();
        """,
        "compact": """
            DataCopyPad<half, PaddingMode::Compact>(a, x, runs, padding); show();
        """,
        "padded_out": "DataCopyPad(y, b, runs);",
    },
)
X = list(range(1, SIZE + 1))


def copied(name, count, length=0, from_gap=0, to_gap=0, left=0, right=0, soc="ascend950"):
    tensors = [torch.tensor(X).half(), InOut(torch.full((SIZE,), BLANK).half())]
    (y,) = KERNEL.run(name, [*tensors, count, length, from_gap, to_gap, left, right], soc=soc)
    return y.int().tolist()


def then_blank(values):
    return values + [BLANK] * (SIZE - len(values))


@pytest.mark.parametrize(("count", "moved"), [(512, 512), (31, 16), (15, 0)])
def test_count_is_rounded_down_to_whole_blocks(count, moved):
    assert copied("by_count", count) == then_blank(X[1 : 1 + moved])


@pytest.mark.parametrize("name", ["blocks_in", "blocks_within", "blocks_out"])
def test_vendor_example_of_two_runs_with_gaps(name):
    assert copied(name, 2, 3, 1, 2) == then_blank(X[:48] + [BLANK] * 32 + X[64:112])


@pytest.mark.parametrize("chip", ["ascend950", "ascend910b"])
def test_vendor_example_of_twenty_halves_padded_to_thirty_two(chip):
    expected = then_blank(X[:20] + [-1] * 12)
    assert copied("padded", 1, 40, right=12, soc=chip) == expected
    assert copied("padded_by_register", 1, 40, right=12, soc=chip) == expected


def test_without_padding_the_block_is_filled_with_the_runs_first_element():
    expected = X[:23] + [X[0]] * 9 + [BLANK] * 16 + X[24:47] + [X[24]] * 9
    assert copied("padded", 2, 46, 2, 1) == then_blank(expected)


def test_padding_without_a_value_is_unwritten():
    with pytest.raises(KernelError, match="element 20 ") as caught:
        copied("padded_at_random", 1, 40, right=12)
    assert caught.value.rule == "uninitialised"


def test_vendor_example_of_a_negative_stride_repeating_one_run():
    run = X[:24] + [X[0]] * 8
    assert copied("padded", 2, 48, -48, 1) == then_blank(run + [BLANK] * 16 + run)


def test_vendor_example_of_compact_mode():
    assert copied("compact", 3, 48, right=8) == then_blank(X[:72] + [-1] * 8)
    with pytest.raises(KernelError, match="does not have PaddingMode::Compact"):
        copied("compact", 3, 48, right=8, soc="ascend910b")


SMALL = st.integers(0, 5)


@given(SMALL, st.integers(1, 70), SMALL, SMALL, st.integers(1, 16), st.integers(0, 16))
def test_padded_load_equals_slicing(count, length, from_gap, to_gap, left, right):
    expected = []
    for run in range(count):
        row = [-1] * left + X[run * (length + from_gap) :][:length] + [-1] * right
        expected += row + [-1] * (-len(row) % 16) + [BLANK] * 16 * to_gap
    got = copied("padded", count, 2 * length, 2 * from_gap, to_gap, left, right)
    assert got == then_blank(expected)


@given(SMALL, st.integers(1, 70), SMALL, SMALL)
def test_padded_store_writes_only_the_stated_bytes(count, length, from_gap, to_gap):
    pitch = length + -length % 16 + 16 * from_gap
    rows = [X[run * pitch :][:length] + [BLANK] * to_gap for run in range(count)]
    expected = [value for row in rows for value in row]
    assert copied("padded_out", count, 2 * length, from_gap, 2 * to_gap) == then_blank(expected)
