"""Fit the timing model's free constants: `python -m benchmarks.calibration.fit`.

Only the fitted half of the cases is simulated here. The constants below minimise the squared
logarithms of estimate over measurement; copy what this prints to sim/timing/model.py.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from ascend3d.sim.timing import Model, model_for
from benchmarks.calibration.cases import estimated_microseconds, record
from benchmarks.calibration.published import A2, ASCEND950, PUBLISHED

_SHARED = (
    *("scalar_access", "transfer_gap", "row_start", "miss_gap", "gm_latency"),
    *("opening_bytes", "write_back_cost"),
)
FREE = {A2: (*_SHARED, "read_write_conflict"), ASCEND950: (*_SHARED, "vector_start")}
_TURN_BYTES = 2048


def fit(soc: str) -> dict[str, float]:
    """Return the best value of each free constant for one chip."""
    cases = [(case, record(case)) for case in PUBLISHED if case.soc == soc and case.fitted]
    base, names = model_for(soc), FREE[soc]
    start = np.array([getattr(base, name) for name in names], float)

    def model_at(factors: np.ndarray) -> Model:
        model = replace(base, **dict(zip(names, start * factors, strict=True)))
        return replace(model, l2_latency=model.gm_latency) if soc == ASCEND950 else model

    def errors(factors: np.ndarray) -> np.ndarray:
        model = model_at(factors)
        return np.log([estimated_microseconds(c, run, model) / c.microseconds for c, run in cases])

    # A write is no cheaper than a read, and only a transfer's first turn pays for opening it.
    lowest = np.array([name == "write_back_cost" for name in names]) / start
    highest = (
        np.array([_TURN_BYTES if name == "opening_bytes" else np.inf for name in names]) / start
    )
    first = np.clip(np.ones(len(names)), lowest, highest)
    best = least_squares(errors, first, bounds=(lowest, highest), diff_step=0.02, method="dogbox")
    for (case, _), error in zip(cases, best.fun, strict=True):
        print(f"  {case.case} {np.expm1(error):+.1%}")
    return dict(zip(names, start * best.x, strict=True))


if __name__ == "__main__":
    for soc in FREE:
        print(soc)
        for name, value in fit(soc).items():
            print(f"    {name}={value:.3g},")
