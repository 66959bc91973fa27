import pytest
import torch

from ascend3d import infer_shape, voxel_conv

X, WEIGHT = (2, 8, 10, 12), (6, 8, 3, 3)


def call(x=X, weight=WEIGHT, bias=None, dtypes=(torch.float16,) * 3, **attributes):
    pairs = zip((x, weight, bias), dtypes, strict=True)
    tensors = [shape and torch.zeros((), dtype=dtype).expand(shape) for shape, dtype in pairs]
    return voxel_conv(*tensors, **attributes)


@pytest.mark.parametrize(
    ("shapes", "attributes", "expected"),
    [
        ([(-1, 64, -1, 128), (32, 64, 3, 3)], {"padding": 1}, (-1, 32, -1, 128)),
        ([X, WEIGHT, (6,)], {"padding": (0, 1, 2, 3), "stride": (1, 2)}, (2, 6, 9, 8)),
        ([X, WEIGHT, None], {"padding": (0, 4), "dilation": 2}, (2, 6, 6, 16)),
        ([(1, 4, 9), (2, 4, 3)], {"padding": (2, 0)}, (1, 2, 9)),
        ([(1, 4, 5, 6, 7), (2, 2, 3, 3, 3)], {"padding": (0, 1, 1), "groups": 2}, (1, 2, 3, 6, 7)),
        ([(-2,), WEIGHT], {}, (-1, 6, -1, -1)),
        ([X, (-2,), (-2,)], {}, (2, -1, -1, -1)),
        ([(-2,), (-2,)], {}, (-2,)),
        ([(-2,), (-2,)], {"stride": (1, 1, 1)}, (-1,) * 5),
    ],
)
def test_infer_shape(shapes, attributes, expected):
    assert infer_shape("VoxelConv", shapes, **attributes) == [expected]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": (8, 10)}, "x must have 3, 4 or 5 dimensions"),
        ({"weight": (6, 8, 3)}, "weight must have 4 dimensions, .*to match x, got 3"),
        ({"bias": (6, 1)}, "bias must have 1 dimensions"),
        ({"bias": (5,)}, "each of the 6 output channels, got 5"),
        ({"weight": (6, 7, 3, 3)}, "weight must have 8 input channels, .* got 7"),
        ({"weight": (6, 8, 0, 3)}, "every dimension of weight must be at least 1"),
        ({"x": (2, 8, 0, 12), "padding": 2}, "dimension 2 of x must be at least 1"),
        ({"x": (2, 8, 3, 2**31)}, "every dimension of x must be at most 2147483647"),
        ({"stride": 0}, "stride must be from 1 to 63, got 0"),
        ({"stride": (1, 64)}, "stride must be from 1 to 63, got 64"),
        ({"stride": (1, 1, 1)}, "stride must have 1 or 2 values, got 3"),
        ({"padding": -1}, "padding must be from 0 to 255, got -1"),
        ({"padding": (0, 0, 0, 256)}, "padding must be from 0 to 255, got 256"),
        ({"padding": (1, 1, 1)}, "padding must have 1, 2 or 4 values, got 3"),
        ({"padding": ()}, "padding must have 1, 2 or 4 values, got 0"),
        ({"dilation": 0}, "dilation must be from 1 to 255, got 0"),
        ({"dilation": 256}, "dilation must be from 1 to 255, got 256"),
        ({"dilation": (5, 1)}, "dimension 2 of x must, with its padding, cover the 11 .* got 10"),
        ({"groups": 0}, "groups must be from 1"),
        ({"groups": 3}, "groups must divide the 8 input channels of x, got 3"),
        ({"groups": 4}, "groups must divide the 6 output channels of weight, got 4"),
        ({"tile_shape": (8, 16, 16)}, "BM of tile_shape must be a positive multiple of 16, got 8"),
        ({"tile_shape": (16, 0, 16)}, "BN of tile_shape must be a positive multiple of 16, got 0"),
        ({"tile_shape": (16, 16, 48)}, "BC of tile_shape must be 16 or 32, got 48"),
        ({"tile_shape": (16, 16)}, "tile_shape must have 3 values, got 2"),
        ({"block_num": 0}, "block_num must be at least 1, or None, got 0"),
        ({"block_num": -2}, "block_num must be at least 1, or None, got -2"),
    ],
)
def test_a_call_and_inference_refuse_alike(change, message):
    with pytest.raises(ValueError, match=message):
        call(**change)
    attributes = dict(change)
    shapes = attributes.pop("x", X), attributes.pop("weight", WEIGHT), attributes.pop("bias", None)
    with pytest.raises(ValueError, match=message):
        infer_shape("VoxelConv", shapes, **attributes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dtypes": (torch.int32,) * 3}, "x must be float16, bfloat16 or float32, got int32"),
        ({"dtypes": (torch.float16, torch.bfloat16, None)}, "weight must be float16, to match x"),
        (
            {"bias": (6,), "dtypes": (torch.float16, torch.float16, torch.bfloat16)},
            "bias must be float16 or float32",
        ),
        ({"stride": 1.5}, "stride must be an int, got 1.5"),
        ({"padding": "same"}, "padding must be an int, got 'same'"),
        ({"groups": None}, "groups must be an int"),
    ],
)
def test_wrong_types(change, message):
    with pytest.raises(TypeError, match=message):
        call(**change)


def test_an_output_too_large_for_memory_is_an_error():
    with pytest.raises(ValueError, match="too large for memory"):
        call(x=(1000, 8, 10**5, 10**5))
