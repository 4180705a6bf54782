"""`mmuda adapt`: from a user's folders to an adapted model."""

from mmuda.adapting.running import adapt

__all__ = ["adapt"]
