"""Lower bounds on a launch's cycles, from the vendor's peaks and not from the model's constants."""

import numpy as np

from ascend3d.sim.timing import estimate, model_for
from ascend3d.sim.timing.record import INSTRUCTION, OPS

MACS_PER_CYCLE = 4096  # of 16-bit operands
# Bytes per second from device memory, and from L2.
PEAKS = {
    "ascend950": (1.6e12, 5.2e12),
    "ascend910b": (1.8e12, 5.2e12),
    "ascend910_93": (1.8e12, 5.2e12),
    "ascend310p": (17 * 8 * 1.06e9, 114 * 8 * 1.06e9),
    "ascend910": (32 * 32 * 1e9, 110 * 32 * 1e9),
}
READS = [OPS.index(op) for op in ("GmToUb", "GmToL1", "GmToL1Nz")]
WRITES = [OPS.index(op) for op in ("UbToGm", "L0cToGm")]


def memory_cycles(chip, count, level=0):
    return count / PEAKS[chip.soc][level] * chip.clock_mhz * 1e6


def runs_of(transfers):
    """The first and the past-the-end address of each run of bytes."""
    fields = transfers["fields"].astype(np.int64)
    address, pitch = fields[:, 0] + (fields[:, 1] << 32), fields[:, 2] + (fields[:, 3] << 32)
    owner = np.repeat(np.arange(len(fields)), fields[:, 4])
    row = np.arange(len(owner)) - np.searchsorted(owner, owner)
    starts = address[owner] + row * pitch[owner]
    return starts, starts + fields[owner, 5]


def distinct_bytes(starts, ends):
    order = np.argsort(starts)
    reach = np.maximum.accumulate(np.concatenate([[0], ends[order]]))
    return int(np.maximum(ends[order] - np.maximum(starts[order], reach[:-1]), 0).sum())


def lower_bounds(chip, cores):
    records = [np.asarray(raw).view(INSTRUCTION) for _, raw in cores]
    macs, repeats = [], []
    for record in records:
        products = record[record["op"] == OPS.index("Mmad")]
        shapes = products["fields"][:, :3].astype(np.int64)
        macs.append((shapes.prod(axis=1) * products["element_bytes"] / 2).sum())
        repeats.append(record["fields"][record["op"] >= OPS.index("Arithmetic"), 0].sum())
    everything = np.concatenate(records)
    written = runs_of(everything[np.isin(everything["op"], WRITES)])
    moved = runs_of(everything[np.isin(everything["op"], READS + WRITES)])
    # What is read and never written comes from memory; what is written may stay in L2.
    stored = distinct_bytes(*written)
    through_memory = distinct_bytes(*moved) - stored + max(stored - chip.l2_bytes, 0)
    return {
        "cube peak": max(*macs, sum(macs) / chip.cube_cores) / MACS_PER_CYCLE,
        "vector peak": max(*repeats, sum(repeats) / chip.vector_cores),
        "memory bandwidth": memory_cycles(chip, through_memory),
        "L2 bandwidth": memory_cycles(chip, (moved[1] - moved[0]).sum(), level=1),
    }


def assert_within_physical_bounds(chip, cores, model=None):
    cycles = estimate(chip, model or model_for(chip), cores).cycles
    for name, bound in lower_bounds(chip, cores).items():
        assert cycles >= bound, f"{cycles:,.0f} cycles beat {name}, which needs {bound:,.0f}"
