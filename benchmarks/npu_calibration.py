"""The timing model against the vendor's published device timings.

Our own kernels follow the schedules of the vendor's case studies. Each runs through the
simulator and its checker, its result is compared with PyTorch's, and its estimate with the
published time. benchmarks/calibration/cases.py says how the cases are scaled down. The constants
are fitted to one half of the cases; the other half is held out and reported apart.

`python -m benchmarks.npu_calibration` also redraws docs/images/calibration.png.
"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from ascend3d.files import atomic_write
from ascend3d.sim.timing import model_for
from benchmarks.calibration.cases import estimated_microseconds, record
from benchmarks.calibration.published import A2, ASCEND950, DESCRIPTIONS, PUBLISHED, Published
from benchmarks.harness import print_table

PLOT = Path(__file__).parents[1] / "docs" / "images" / "calibration.png"
CHIP_NAMES = {A2: "A2", ASCEND950: "950"}
HALVES = {True: "fitted", False: "held-out"}


def main() -> dict[Published, float]:
    estimates = {
        case: estimated_microseconds(case, record(case), model_for(case.soc)) for case in PUBLISHED
    }
    errors = {case: time / case.microseconds - 1 for case, time in estimates.items()}
    header = ["Case", "Schedule"]
    for name in CHIP_NAMES.values():
        header += [f"{name} measured, us", "estimated", "error"]
    for fitted, half in HALVES.items():
        rows: dict[str, list] = {}
        for case in (case for case in PUBLISHED if case.fitted == fitted):
            row = rows.setdefault(case.case, [case.case, DESCRIPTIONS[case.case], *[""] * 6])
            first = 2 + 3 * list(CHIP_NAMES).index(case.soc)
            row[first : first + 3] = case.microseconds, estimates[case], f"{errors[case]:+.1%}"
        print_table(f"Calibration, {half} cases", header, rows.values())
        sizes = np.abs([error for case, error in errors.items() if case.fitted == fitted])
        print(f"\n{len(sizes)} timings: mean error {sizes.mean():.1%}, worst {sizes.max():.1%}.")
    return errors


def plot(errors: dict[Published, float]) -> None:
    figure = Figure(figsize=(9, 3), layout="constrained")
    axes = figure.subplots()
    names = sorted(DESCRIPTIONS, key=lambda name: not Published(name, A2, 0).fitted)
    boundary = sum(Published(name, A2, 0).fitted for name in names) - 0.5
    axes.axhspan(-20, 20, color="0.94")
    axes.axhline(0, color="0.6", linewidth=0.8)
    axes.axvline(boundary, color="0.3", linewidth=0.8)
    for (soc, label), marker in zip(CHIP_NAMES.items(), "os", strict=True):
        points = [(names.index(c.case), 100 * error) for c, error in errors.items() if c.soc == soc]
        axes.plot(*zip(*points, strict=True), marker, markersize=5, label=label)
    axes.text(boundary - 0.3, 24, "fitted", horizontalalignment="right")
    axes.text(boundary + 0.3, 24, "held out")
    axes.set_xticks(range(len(names)), names, fontsize=8)
    axes.set(ylabel="estimate against device, %", ylim=(-30, 30))
    axes.legend(loc="lower left", ncols=2, frameon=False)
    PLOT.parent.mkdir(exist_ok=True)
    with atomic_write(PLOT) as temporary:
        figure.savefig(temporary, format="png", dpi=100)


if __name__ == "__main__":
    plot(main())
