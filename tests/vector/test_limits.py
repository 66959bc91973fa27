"""What a chip lacks, and what its instructions do not allow, fails the launch at its line."""

import numpy as np
import pytest

from ascend3d.sim import KernelError
from tests.vector.bodies import INSTRUCTIONS


@pytest.mark.parametrize(
    ("name", "chip", "rule", "words"),
    [
        ("misaligned", "ascend910b", "alignment", "byte 4 of UB"),
        ("past the end", "ascend910b", "bounds", "Duplicate"),
        ("strided past the end", "ascend910b", "bounds", "Adds"),
        ("partial overlap", "ascend910b", "unsupported", "overlap partly"),
        ("overlap of repeats", "ascend910b", "unsupported", "repeat 1 reads what repeat 0"),
        ("zero block stride", "ascend910b", "unsupported", "block stride"),
        ("ragged comparison", "ascend910b", "alignment", "multiple of 256 bytes"),
        ("int32 ordering", "ascend910b", "unsupported", "only with CMPMODE::EQ"),
        ("zero count", "ascend950", "unsupported", "not guaranteed"),
        ("unwritten pattern", "ascend910b", "uninitialised", "the pattern"),
        ("unwritten offset", "ascend910b", "uninitialised", "an offset"),
        ("odd offset", "ascend910b", "alignment", "multiples of 4"),
        ("after the kept", "ascend910b", "uninitialised", "GetValue"),
        ("poison spreads", "ascend910b", "uninitialised", "GetValue"),
        ("reserved UB", "ascend910b", "capacity", "last 8 KB"),
        ("small work buffer", "ascend910b", "bounds", "ReduceMax"),
    ],
)
def test_faults(name, chip, rule, words):
    with pytest.raises(KernelError, match=words) as caught:
        INSTRUCTIONS.run(name, np.uint8, soc=chip)
    assert (caught.value.rule, caught.value.line) == (rule, INSTRUCTIONS.snippets.line(name))


@pytest.mark.parametrize(
    ("name", "chip"),
    [
        ("zero count", "ascend910b"),
        ("int32 ordering", "ascend950"),
        ("reserved UB", "ascend950"),
        ("small work buffer", "ascend950"),
    ],
)
def test_another_chip_allows_it(name, chip):
    assert not INSTRUCTIONS.run(name, np.uint8, soc=chip).any()


def test_unwritten_lanes_can_be_masked_off_bit_by_bit():
    assert INSTRUCTIONS.run("masked-off poison", np.uint16, np.uint16([0b11111]))[0] == 0b11111
    with pytest.raises(KernelError) as caught:
        INSTRUCTIONS.run("masked-off poison", np.uint16, np.uint16([0b111111]))
    assert caught.value.rule == "uninitialised"


@pytest.mark.parametrize(
    ("chip", "names"),
    [
        ("ascend910b", ["Duplicate first"]),
        ("ascend310p", ["sort", "shifts", "to bfloat16", "ONLY_VALUE"]),
        ("ascend910", ["Compares", "GatherMask fixed", "Gather", "Brcb", "CreateVecIndex"]),
        ("ascend910", ["Maxs f", "Relu f", "integers", "Select scalar", "ReduceMin", "scalar"]),
    ],
)
def test_what_a_chip_lacks(chip, names):
    for name in names:
        with pytest.raises(KernelError) as caught:
            INSTRUCTIONS.run(name, np.uint8, soc=chip)
        assert caught.value.rule == "unsupported", name
        INSTRUCTIONS.run(name, np.uint8, soc="ascend950")
