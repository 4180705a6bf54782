"""Judging trained models, with target labels or without."""

from mmuda.process import uncollected

with uncollected():
    from mmuda.assessing.estimating import estimate
    from mmuda.assessing.explaining import explain
    from mmuda.assessing.selecting import select, select_among
    from mmuda.assessing.verdict import judge

__all__ = ["estimate", "explain", "judge", "select", "select_among"]
