"""VoxelConv's kernels on the simulator, against the golden model. Each case is one compilation."""

import os
import random

import pytest
import torch

from ascend3d import simulate, voxel_conv
from ascend3d.chips import find_chip
from ascend3d.op_host.voxel_conv import tiling
from ascend3d.op_host.voxel_conv.cost import estimate_cycles
from ascend3d.op_kernel.voxel_conv.schedules import Banded, General
from ascend3d.testing import assert_matches_golden
from benchmarks.baselines.voxel_conv import tiled_conv
from tests.voxel_conv.shapes import Case, check_schedule, random_case

CHIP = find_chip("ascend950")
SWEEP = int(os.environ.get("ASCEND3D_CONV_SWEEP", "12"))


def cheapest(case, wanted):
    candidates = filter(wanted, tiling.schedules(case.problem, CHIP))
    return min(candidates, key=estimate_cycles)


@pytest.mark.parametrize("seed", range(SWEEP))
@pytest.mark.parametrize("kind", [General, Banded])
def test_any_schedule_is_right_on_random_shapes(kind, seed):
    case = random_case(seed)
    candidates = tiling.schedules(case.problem, CHIP)
    of_kind = [schedule for schedule in candidates if isinstance(schedule, kind)]
    check_schedule(case, random.Random(seed).choice(of_kind or candidates))


BANDED = {
    "bands that straddle rows, several wide tiles each, filters resident": (
        Case((2, 40, 21, 37), (50, 40, 3, 3), {"padding": (1, 0, 2, 1), "block_num": 3}),
        lambda s: (
            s.whole_rows and s.grain == 16 and s.band_tiles > 1 and s.filters > 16 and s.resident
        ),
    ),
    "filters streamed, one filter row a step": (
        Case((1, 70, 14, 19), (40, 70, 5, 5), {"padding": 2, "stride": (2, 1), "block_num": 2}),
        lambda s: not s.resident and s.filter_rows == 1 and s.grain == 19,
    ),
    "columns of a wide row": (
        Case((1, 10, 4, 1408), (20, 10, 3, 3), {"padding": (1, 1, 5, 3), "stride": (1, 3)}),
        lambda s: s.loaded_columns < 1408 and s.loaded_rows > 1,
    ),
    "pointwise, 32 channels a step": (
        Case((2, 90, 9, 23), (72, 90, 1, 1), {}, "bfloat16", "bfloat16"),
        lambda s: s.channels == 32 and s.loaded_channels > 32,
    ),
    "depth taps in the padding": (
        Case((1, 20, 5, 6, 18), (24, 20, 3, 3, 3), {"padding": 1, "stride": (2, 1, 1)}),
        lambda s: s.whole_rows,
    ),
    "whole bands in the padding, filter rows far apart": (
        Case((1, 3, 40, 9), (5, 3, 2, 2), {"padding": (255, 255, 0, 30), "dilation": (255, 7)}),
        lambda s: s.loaded_filter_rows == 1,
    ),
    "resident filters replaced, as a core moves from group to group": (
        Case((2, 280, 9, 11), (21, 40, 3, 3), {"padding": 1, "groups": 7, "block_num": 3}),
        lambda s: s.resident and s.lead > 1,
    ),
}


@pytest.mark.parametrize(("case", "wanted"), BANDED.values(), ids=BANDED)
def test_each_path_of_the_banded_schedule(case, wanted):
    check_schedule(case, cheapest(case, lambda s: isinstance(s, Banded) and wanted(s)))


def test_the_general_schedule_with_wide_tiles():
    case = Case((1, 20, 2, 3, 90), (80, 20, 2, 2, 3), {"padding": (1, 0, 0, 1, 40, 2)})
    check_schedule(
        case, cheapest(case, lambda s: isinstance(s, General) and s.pixels > 16 < s.filters)
    )


CORNERS = {
    "the reference example": Case((1, 64, 128, 128), (64, 64, 3, 3), {"padding": 1}, bias=None),
    "every field at its limit": Case(
        (1, 16, 432, 496), (16, 16, 3, 3), {"stride": 63, "padding": 255, "dilation": 255}
    ),
    "a row of 100,000": Case((1, 4, 100_000), (8, 4, 5), {"padding": 2}),
    "a filter too large for L1": Case((1, 3, 26, 28), (4, 3, 25, 25), {}),
    "1030 channels": Case((1, 1030, 5, 5), (17, 1030, 3, 3), {"padding": 1}, "bfloat16"),
}


@pytest.mark.parametrize("case", CORNERS.values(), ids=CORNERS)
def test_corners_through_the_public_function(case):
    with simulate("ascend950") as run:
        assert_matches_golden(voxel_conv, *case.tensors(), **case.attributes)
    assert len(run.launches) == 1


def test_a_deep_layer_is_estimated_near_cube_peak_and_never_beyond():
    x, weight, _ = Case((4, 256, 62, 54), (256, 256, 3, 3), {}).tensors()
    with simulate("ascend950") as run:
        y = voxel_conv(x, weight, padding=1)
    peak_cycles = y.numel() * weight[0].numel() / (CHIP.cube_cores * 4096)
    assert 0.88 < peak_cycles / run.cycles < 1


def test_a_non_finite_input_reaches_only_the_outputs_that_read_it():
    case = Case((2, 24, 9, 11), (48, 1, 3, 3), {"padding": 1, "groups": 24, "block_num": 5})
    x, weight, bias = case.tensors()
    x[0, 3, 4, 5], x[1, 7, 0, 0] = torch.nan, torch.inf
    with simulate("ascend950"):
        y = assert_matches_golden(voxel_conv, x, weight, bias, **case.attributes)
    assert (~y.isfinite()).sum() == 2 * (9 + 4)


@pytest.mark.parametrize(("bn", "bc"), [(16, 16), (48, 32)])
def test_the_baseline_is_right(bn, bc):
    x, weight, _ = Case((2, 80, 11, 13), (100, 40, 3, 3), {}).tensors()

    def voxel_conv(x, weight, **attributes):  # named after its golden model
        return tiled_conv(x, weight, **attributes, bn=bn, bc=bc)

    attributes = {"stride": (2, 1), "padding": (6, 1, 0, 2), "dilation": (1, 2), "groups": 2}
    with simulate("ascend950"):
        assert_matches_golden(voxel_conv, x, weight, **attributes)
