"""The sparse convolution, as a sum over the pairs of its neighbour table."""

import numpy as np


def sparse_conv(
    features: np.ndarray,
    weight: np.ndarray,
    pairs: np.ndarray,
    starts: np.ndarray,
    bias: np.ndarray | None = None,
) -> np.ndarray:
    """`ascend3d.sparse_conv` on NumPy arrays, summed in float64 and returned as float32."""
    y = np.zeros((128 * (starts.shape[1] - 1), len(weight)))
    with np.errstate(all="ignore"):
        for tap, (first, last) in enumerate(starts[:, [0, -1]]):
            inputs, outputs = pairs[first:last].T
            y[outputs] += features[inputs].astype(np.float64) @ weight[:, tap].astype(np.float64).T
        if bias is not None:
            y += bias
        return y.astype(np.float32)
