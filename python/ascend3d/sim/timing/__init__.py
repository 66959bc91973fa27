"""The timing model: replays what the simulated cores recorded, and estimates how long it takes."""

from ascend3d.sim.timing.model import Model, model_for
from ascend3d.sim.timing.replay import Estimate, TimingError, estimate

__all__ = ["Estimate", "Model", "TimingError", "estimate", "model_for"]
