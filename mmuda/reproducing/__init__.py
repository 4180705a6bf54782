"""Running the tables of the BCDM and ALDA papers, and setting ours beside them."""

from mmuda.reproducing.running import reproduce

__all__ = ["reproduce"]
