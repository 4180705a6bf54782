"""The target images that are most worth labelling, with guesses to correct."""

from mmuda.process import uncollected

with uncollected():
    from mmuda.suggesting.running import suggest

__all__ = ["suggest"]
