"""The timing model stays within 20% of every timing that the vendor published."""

import pytest

from ascend3d.sim.timing import model_for
from benchmarks.calibration.cases import estimated_microseconds, record
from benchmarks.calibration.published import PUBLISHED
from tests.timing.bounds import assert_within_physical_bounds


@pytest.mark.parametrize("case", PUBLISHED, ids=lambda case: f"{case.case}-{case.soc}")
def test_the_estimate_is_near_the_device_and_no_faster_than_physics(case):
    recording = record(case)
    estimated = estimated_microseconds(case, recording, model_for(case.soc))
    assert estimated == pytest.approx(case.microseconds, rel=0.2)
    assert_within_physical_bounds(recording.chip, recording.cores)


def test_about_half_of_the_cases_are_held_out():
    assert 0.45 < sum(not case.fitted for case in PUBLISHED) / len(PUBLISHED) < 0.55
