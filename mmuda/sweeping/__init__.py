"""`mmuda sweep`: many runs, and one table of them."""

from mmuda.sweeping.running import SweepOutcome, sweep

__all__ = ["SweepOutcome", "sweep"]
