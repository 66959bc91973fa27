"""Accuracy checks for a user's own tests and CI."""

from ascend3d.testing.comparison import assert_matches_golden
from ascend3d.testing.execution import Execution

__all__ = ["Execution", "assert_matches_golden"]
