"""`mmuda check` and `mmuda adapt`: from a user's folders to an adapted model."""

from mmuda.startup import uncollected

with uncollected():
    from mmuda.adapting.checking import check
    from mmuda.adapting.running import adapt

__all__ = ["adapt", "check"]
