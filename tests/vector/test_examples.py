"""The instructions give the results that the vendor's pages print for their examples."""

import numpy as np
import pytest
from numpy import float16, float32
from numpy.testing import assert_array_equal

from tests.vector.bodies import INSTRUCTIONS

run = INSTRUCTIONS.run

PRIMES = np.array([2, 3, 5, 7, 11, 13, 17, 19], float32)
EVENS = np.arange(2, 18, 2, dtype=float32)


@pytest.mark.parametrize(
    ("mode", "bits"), [("GT", 240), ("GE", 241), ("LE", 15), ("EQ", 1), ("NE", 254), ("LT", 14)]
)
def test_compare(mode, bits):
    # The page prints 126 for NE, against its own EQ and its inputs: 19 is not 16.
    assert run(mode, np.uint8, PRIMES, EVENS)[0] == bits


def test_only_the_950_heeds_the_mask_of_a_comparison():
    sources = PRIMES.repeat(8), EVENS.repeat(8)
    for name, masked in ("Compare with bits", [51] * 4), ("Compare with prefix", [255] * 3 + [15]):
        assert run(name, np.uint8, *sources, soc="ascend950")[:8].tolist() == masked + [0] * 4
        assert run(name, np.uint8, *sources)[:8].tolist() == [255] * 4 + [0] * 4


def test_compares():
    # The example's values below the scalar, at their places.
    values = np.zeros(256, float32)
    values[[43, 74, 100, 109, 165, 178, 188]] = [-99.9, -99.96, -96.6, -95.99, -97.4, -97.3, -96.6]
    expected = [0, 0, 0, 0, 0, 8, 0, 0, 0, 4, 0, 0, 16, 32, 0, 0, 0, 0, 0, 0, 32, 0, 4, 16]
    assert run("Compares", np.uint8, values)[:32].tolist() == expected + [0] * 8


def test_select():
    first = np.resize(float32([-80.5, 52.2, -50.6, -72.4, -33.7, -83.4, 34.4, 61.3]), 256)
    second = np.resize(float32([35.9, 44.0, 55.0, 44.9, -30.9, -53.7, -59.8, 71.2]), 256)
    bits = np.uint8([60, 32, 10, 7, 42, 52, 38, 26, 19, 15, 18, 83, 41, 43, 91, 30] * 2)
    tensors, scalar, reusing = (
        run(f"Select {mode}", float32, first, second, bits)[:256]
        for mode in ("tensors", "scalar", "reusing")
    )
    assert_array_equal(tensors[:8], float32([35.9, 44, -50.6, -72.4, -33.7, -83.4, -59.8, 71.2]))
    assert_array_equal(scalar[:8], float32([0, 0, -50.6, -72.4, -33.7, -83.4, 0, 0]))
    assert_array_equal(tensors, np.where(np.unpackbits(bits, bitorder="little"), first, second))
    assert_array_equal(reusing, np.tile(tensors[:64], 4))


def test_gather_mask_with_a_fixed_pattern():
    result = run("GatherMask fixed", np.uint16, np.arange(1, 257, dtype=np.uint16))
    assert_array_equal(result[:128], np.arange(2, 257, 2))
    assert result.view(np.int64)[-1] == 128


def test_gather_mask_counts_each_repeat_but_on_the_310p_all():
    sources = np.arange(200, dtype=np.uint32), np.full(8, 0x99999999, np.uint32)
    lanes = np.array([lane for lane in range(72) if lane % 4 in (0, 3)])
    for soc, kept in (
        ("ascend910b", [*lanes, *lanes + 32]),
        ("ascend310p", [*lanes[:32], *lanes[:4] + 32]),
    ):
        result = run("GatherMask counted", np.uint32, *sources, soc=soc)
        whole = len(kept) // 8 * 8
        assert result.view(np.int64)[-1] == len(kept)
        assert result[:whole].tolist() == kept[:whole]


def test_fills():
    assert run("Duplicate", float16)[:251].tolist() == [18] * 250 + [0]
    first = run("Duplicate first", float16, float16([18, 1, 2]), soc="ascend950")
    assert first[:251].tolist() == [18] * 250 + [0]
    indices = run("CreateVecIndex", np.int16)
    assert_array_equal(indices[:128], np.arange(128))
    assert_array_equal(indices.view(float32)[64:164], np.arange(100) + 0.5)
    values = np.arange(1, 17, dtype=float16)
    assert_array_equal(run("Brcb", float16, values)[:256], values.repeat(16))


def test_gather():
    values, offsets = np.arange(128, dtype=float16), np.arange(254, -1, -2, dtype=np.uint32)
    assert_array_equal(run("Gather", float16, values, offsets)[:128], values[::-1])


def test_a_bit_mask_picks_the_4th_and_the_66th_element():
    result = run("bit mask", float16, np.zeros(256, float16))
    assert result.nonzero()[0].tolist() == [3, 65, 131, 193]


def test_strides_and_counter_mode():
    every_other_block = np.arange(512).reshape(-1, 16)[::2].ravel()
    zeros = np.zeros(512, float16)
    assert_array_equal(run("strides", float16, zeros).nonzero()[0], every_other_block)
    assert_array_equal(run("counter mode", float16, zeros).nonzero()[0], every_other_block[:130])


@pytest.mark.parametrize(
    ("mode", "expected"), [("CEIL", [2, 2, 2, 3, 3, 3]), ("RINT", [1, 2, 2, 2, 2, 3])]
)
def test_cast(mode, expected):
    values = float16([1.4, 1.5, 1.6, 2.4, 2.5, 2.6])
    assert run(f"to int {mode}", np.int32, values)[:6].tolist() == expected


def test_cast_saturates_and_turns_nan_into_zero():
    values = float16([65504, -65504, 0, np.nan, np.inf, -np.inf])
    assert run("to int8", np.int8, values)[:6].tolist() == [127, -128, 0, 0, 127, -128]
    expected = [65504, -65504, 0, 0, 2**31 - 1, -(2**31)]
    assert run("to int RINT", np.int32, values)[:6].tolist() == expected


def test_reduce_repeat_in_each_order():
    values = np.ones((3, 128), float16)
    values[[0, 1, 2], [52, 100, 19]] = 11, 12, 13
    first, second, third = float16([3.09944e-06, 5.96046e-06, 1.13249e-06])  # the indices' bits
    for order, expected in {
        "VALUE_INDEX": [11, first, 12, second, 13, third],
        "INDEX_VALUE": [first, 11, second, 12, third, 13],
        "ONLY_VALUE": [11, 12, 13, 0, 0, 0],
        "ONLY_INDEX": [first, 0, second, 0, third, 0],
    }.items():
        assert_array_equal(run(order, float16, values)[:6], float16(expected))


def test_reduce_max_gives_the_first_of_equals():
    values = np.full(288, 0.5, float16)
    values[[232, 280]] = 0.999
    assert_array_equal(run("ReduceMax", float16, values)[:2], float16([0.999, 1.383e-05]))


def test_a_block_without_lanes_keeps_its_result_but_on_the_950():
    values = np.arange(64, dtype=float32)
    for soc, empty in ("ascend910b", 5), ("ascend950", -np.inf):
        result = run("ReduceDataBlock", float32, values, before=[5] * 8, soc=soc)
        assert result[:8].tolist() == [7, 15, 23, 31] + [empty] * 4


def test_sums_go_by_pairs():
    # One by one this gives 2048, since 2049 is no half.
    assert run("tree sum", float16, float16([2048, 0, 1, 1]))[0] == 2050


def test_scalar_instructions():
    expected = [8, -1, 8, 16, 48, 7, 64, 6, -1, 0, 3, 2, 3142578]
    assert run("scalar", np.int64)[:13].tolist() == expected
