import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ascend3d.data import batch2offset, bincount2offset, offset2batch, offset2bincount


@pytest.mark.parametrize("make", [torch.tensor, np.array, lambda v: torch.tensor(v).int()])
@pytest.mark.parametrize(
    ("counts", "offset", "batch"),
    [
        ([4, 5, 3], [4, 9, 12], [0, 0, 0, 0, 1, 1, 1, 1, 1, 2, 2, 2]),
        ([3, 2, 4], [3, 5, 9], [0, 0, 0, 1, 1, 2, 2, 2, 2]),
    ],
)
def test_worked_examples(make, counts, offset, batch):
    for function, given_values, expected in [
        (offset2bincount, offset, counts),
        (bincount2offset, counts, offset),
        (offset2batch, offset, batch),
        (batch2offset, batch, offset),
    ]:
        result = function(make(given_values))
        assert type(result) is type(make(given_values))
        assert result.dtype in (torch.int64, np.int64)
        assert result.tolist() == expected


@given(st.lists(st.integers(0, 3), max_size=8))
def test_empty_clouds_survive_the_round_trip(counts):
    offset = bincount2offset(torch.tensor(counts, dtype=torch.long))
    batch = offset2batch(offset)
    assert batch.tolist() == [cloud for cloud, count in enumerate(counts) for _ in range(count)]
    assert offset2bincount(batch2offset(batch, len(counts))).tolist() == counts
    assert offset2bincount(batch2offset(batch)).tolist() == np.trim_zeros(counts, "b")


@pytest.mark.parametrize("function", [offset2batch, offset2bincount])
def test_counts_given_as_offsets_are_caught(function):
    with pytest.raises(ValueError, match="last offset must equal the number of points, 512"):
        function(torch.tensor([128, 128, 128, 128]), num_points=512)
    assert len(function(torch.tensor([128, 256, 384, 512]), num_points=512)) in (4, 512)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (offset2batch, [[4, 3]], r"offset\[1\] = 3 after 4"),
        (offset2bincount, [[-1, 3]], "offset must not be negative"),
        (bincount2offset, [[1, -2]], r"bincount\[1\] = -2"),
        (batch2offset, [[0, 1, 0]], "batch must be sorted"),
        (batch2offset, [[0, 2], 2], "below batch_size 2"),
        (batch2offset, [[[0, 1]]], "one dimension"),
    ],
)
def test_wrong_values_are_errors(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(torch.tensor(arguments[0]), *arguments[1:])


@pytest.mark.parametrize("values", [[1, 2], torch.ones(2), np.ones(2), torch.ones(2).bool()])
def test_wrong_types_are_errors(values):
    with pytest.raises(TypeError, match="offset must"):
        offset2batch(values)


def test_a_device_is_never_read_back_when_the_sizes_are_given():
    batch = offset2batch(torch.empty(3, dtype=torch.long, device="meta"), num_points=9)
    assert (batch.shape, batch2offset(batch, 3).shape) == ((9,), (3,))
