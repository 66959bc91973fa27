import math

import pytest
import torch

from ascend3d import ball_query, infer_shape

GOOD = {"min_radius": 0.0, "max_radius": 1.0, "sample_num": 8}
TOO_MANY = 2**31


def call(xyz=(2, 3, 9), center_xyz=(4, 2, 3), dtypes=(torch.float32,) * 2, **attributes):
    pairs = zip((xyz, center_xyz), dtypes, strict=True)
    tensors = [torch.zeros((), dtype=dtype).expand(shape) for shape, dtype in pairs]
    return ball_query(*tensors, **GOOD | attributes)


@pytest.mark.parametrize(
    ("shapes", "expected"),
    [
        ([(4, 3, 100), (7, 4, 3)], (7, 4, 8)),
        ([(4, 3, -1), (-2,)], (-1, -1, 8)),
        ([(-2,), (7, 4, 3)], (7, 4, 8)),
        ([(-2,), (-2,)], (-1, -1, 8)),
        ([(-1, -1, -1), (7, -1, -1)], (7, -1, 8)),
        ([(0, 3, 0), (0, 0, 3)], (0, 0, 8)),
    ],
)
def test_infer_shape(shapes, expected):
    assert infer_shape("BallQuery", shapes, **GOOD) == [expected]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"xyz": (3, 9)}, r"xyz must have 3 dimensions, \(B, 3, N\), got 2"),
        ({"xyz": ()}, "xyz must have 3 dimensions"),
        ({"center_xyz": (1,) * 8}, "center_xyz must have 3 dimensions"),
        ({"xyz": (2, 9, 3)}, r"xyz must be \(B, 3, N\), got \(2, 9, 3\)"),
        ({"center_xyz": (4, 2, 4)}, r"center_xyz must be \(M, B, 3\), got \(4, 2, 4\)"),
        ({"center_xyz": (2, 4, 3)}, "same batch size B, got 2 and 4"),
        ({"xyz": (2, 3, TOO_MANY)}, "N of xyz must be at most 2147483647"),
        ({"center_xyz": (TOO_MANY, 2, 3)}, "M of center_xyz must be at most 2147483647"),
        ({"xyz": (TOO_MANY, 3, 1), "center_xyz": (1, TOO_MANY, 3)}, "B of xyz must be at most"),
        ({"min_radius": -0.5}, "min_radius must be finite and at least 0, got -0.5"),
        ({"min_radius": math.nan}, "min_radius must be finite"),
        ({"min_radius": math.inf}, "min_radius must be finite"),
        ({"max_radius": math.nan}, "max_radius must be finite"),
        ({"max_radius": math.inf}, "max_radius must be finite"),
        ({"max_radius": 1e39}, "max_radius must be finite as a float32, got 1e"),
        ({"max_radius": 0}, "max_radius must be finite and greater than 0, got 0"),
        ({"min_radius": 1}, r"max_radius must be greater than min_radius \(1\), got 1"),
        ({"sample_num": 0}, "sample_num must be from 1 to 2147483647, got 0"),
        ({"sample_num": TOO_MANY}, "sample_num must be from 1 to 2147483647"),
        ({"sample_num": 10**30}, "sample_num must fit 64 bits"),
    ],
)
def test_a_call_and_inference_refuse_alike(change, message):
    with pytest.raises(ValueError, match=message):
        call(**change)
    attributes = GOOD | change
    shapes = attributes.pop("xyz", (2, 3, 9)), attributes.pop("center_xyz", (4, 2, 3))
    with pytest.raises(ValueError, match=message):
        infer_shape("BallQuery", shapes, **attributes)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dtypes": (torch.float64,) * 2}, "xyz must be float32 or float16, got float64"),
        ({"dtypes": (torch.float32, torch.float16)}, "center_xyz must be float32, to match xyz"),
        ({"sample_num": 8.0}, "sample_num must be an int, got 8.0"),
        ({"sample_num": True}, "sample_num must be an int"),
        ({"max_radius": "1"}, "max_radius must be a number"),
        ({"min_radius": None}, "min_radius must be a number"),
    ],
)
def test_wrong_types(change, message):
    with pytest.raises(TypeError, match=message):
        call(**change)


def test_an_output_too_large_for_memory_is_an_error():
    with pytest.raises(ValueError, match="too large for memory"):
        call(center_xyz=(10**6, 2, 3), sample_num=TOO_MANY - 1)
