import pytest

from ascend3d.chips import PARTS, SOCS, find_chip


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ascend950", ("ascend950", 32, 64, 1650)),
        ("Ascend910B", ("ascend910b", 24, 48, 1850)),
        ("Ascend910B4", ("ascend910b", 20, 40, 1500)),
        ("ascend910_9372", ("ascend910_93", 20, 40, 1800)),
        ("ASCEND310P1", ("ascend310p", 10, 10, 1060)),
        ("ascend910", ("ascend910", 32, 32, 1000)),
    ],
)
def test_names_give_the_published_cores_and_clock(name, expected):
    chip = find_chip(name)
    assert (chip.soc, chip.cube_cores, chip.vector_cores, chip.clock_mhz) == expected


def test_no_parts_name_hides_a_soc():
    assert not {name.lower() for name in PARTS} & set(SOCS)


@pytest.mark.parametrize(
    ("name", "error", "message"),
    [
        ("Ascend310B4", ValueError, "Atlas 200I/500 A2"),
        ("a100", ValueError, "ascend950, ascend910b.*'a100'"),
        (950, TypeError, "got int"),
    ],
)
def test_other_names_are_refused(name, error, message):
    with pytest.raises(error, match=message):
        find_chip(name)
