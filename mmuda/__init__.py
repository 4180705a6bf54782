"""Unsupervised domain adaptation on mmsegmentation and mmengine.

Importing the package is cheap: torch and mmseg load with the sub-packages that need them.
"""

from mmuda import compat

__version__ = "0.2.0"

compat.allow_missing_mmcv_ops()
compat.restore_find_loader()
