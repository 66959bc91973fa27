"""Comparing a result with the golden model, element by element."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ascend3d import golden
from ascend3d.arguments import one_of

# (rtol, atol), from the vendor's accuracy standard. atol grows with a reference's RMS above one.
TOLERANCES = {
    torch.float16: (2**-9, 2**-9),
    torch.bfloat16: (2**-6, 2**-6),
    torch.float32: (2**-10, 2**-16),
}


@dataclass(frozen=True)
class Comparison:
    """How a result differs from its reference. `worst` says what the worst error is, and where."""

    wrong: int
    total: int
    worst: str

    @property
    def passed(self) -> bool:
        """Whether every element is right."""
        return self.wrong == 0

    def __str__(self) -> str:
        if self.passed:
            return self.worst
        return f"{self.wrong:,} of {self.total:,} elements are wrong; {self.worst}"


def to_numpy(value: Any) -> Any:
    """A tensor as the golden model takes it, with bfloat16 as float32; anything else unchanged."""
    if not isinstance(value, Tensor):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)


def compare(actual: Tensor, expected: np.ndarray) -> Comparison:
    """Compare integers exactly, and floats within the tolerance of `actual`'s dtype."""
    values = to_numpy(actual)
    if values.shape != expected.shape:
        size = max(values.size, expected.size, 1)
        return Comparison(size, size, f"the shape is {values.shape}, not {expected.shape}")
    if actual.dtype in TOLERANCES:
        excess = _share_of_tolerance(values, expected, actual.dtype)
        wrong = int(np.count_nonzero(excess > 1))
    else:
        excess = values != expected
        wrong = int(np.count_nonzero(excess))
    if not excess.any():
        return Comparison(0, values.size, "equal")
    at = tuple(map(int, np.unravel_index(excess.argmax(), excess.shape)))
    worst = f"{values[at]:.10g} for {expected[at]:.10g} at {at}"
    if actual.dtype in TOLERANCES:
        error = abs(float(values[at]) - float(expected[at]))
        worst = f"worst error {error:.2g} ({excess[at]:.0%} of the tolerance) at {at}"
        worst += f": {values[at]:.6g} for {expected[at]:.6g}" if wrong else ""
    return Comparison(wrong, values.size, worst)


def compare_outputs(result: Any, expected: Any) -> Comparison:
    """`compare` one output, or a tuple of them: then the first that fails, or else the first."""
    pairs = (
        zip(result, expected, strict=True) if isinstance(result, tuple) else [(result, expected)]
    )
    comparisons = [compare(torch.as_tensor(actual), reference) for actual, reference in pairs]
    return next((each for each in comparisons if not each.passed), comparisons[0])


def _share_of_tolerance(values: np.ndarray, expected: np.ndarray, dtype: torch.dtype) -> np.ndarray:
    rtol, atol = TOLERANCES[dtype]
    reference = expected.astype(np.float64)
    finite = reference[np.isfinite(reference)]
    rms = np.sqrt(np.mean(finite**2)) if finite.size else 0.0
    with np.errstate(invalid="ignore"):
        share = abs(values - reference) / (rtol * abs(reference) + atol * max(rms, 1.0))
    # A reference beyond the dtype's range is matched by the infinity that it rounds to.
    rounded = to_numpy(torch.from_numpy(reference).to(dtype))
    same_special = (np.isinf(values) & (values == rounded)) | (np.isnan(values) & np.isnan(rounded))
    return np.where(same_special, 0.0, np.where(np.isnan(share), np.inf, share))


def golden_result(name: str, *arguments: Any, **keywords: Any) -> Any:
    """Run the golden model called `name` on an operator's own arguments."""
    if name not in golden.__all__:
        raise ValueError(f"the operator must be {one_of(golden.__all__)}, got {name!r}")
    arrays = {key: to_numpy(value) for key, value in keywords.items()}
    return getattr(golden, name)(*map(to_numpy, arguments), **arrays)


def assert_matches_golden(operator: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call an operator, assert that it agrees with its golden model, and return its result.

    Indices must be equal, and floats within the tolerance of their dtype. The operator runs where
    it would anyway: on its tensors' device, or on the simulator inside `simulate`.

        with ascend3d.simulate("ascend910b"):
            assert_matches_golden(ascend3d.ball_query, xyz, centers, 0.0, 0.2, 32)
    """
    __tracebackhide__ = True
    if not callable(operator):
        kind = type(operator).__name__
        raise TypeError(f"operator must be a function such as ascend3d.ball_query, got {kind}")
    result = operator(*arguments, **keywords)
    expected = golden_result(operator.__name__, *arguments, **keywords)
    comparison = compare_outputs(result, expected)
    if not comparison.passed:
        raise AssertionError(f"{operator.__name__} differs from the golden model: {comparison}")
    return result
