"""Unsupervised domain adaptation on mmsegmentation and mmengine.

Every command is a function here, such as `mmuda.adapt` and `mmuda.predict`, and `mmuda.load` gives
a trained model. Importing the package is cheap: torch and mmseg load when one is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmuda import compat
from mmuda.errors import UserError

if TYPE_CHECKING:
    from mmuda.adapting import adapt, check, distill, judge, report
    from mmuda.demonstration import demo
    from mmuda.deploying import export, load, predict
    from mmuda.engine import fetch, test, train
    from mmuda.evaluation.folders import score
    from mmuda.reproducing import reproduce
    from mmuda.suggesting import suggest
    from mmuda.sweeping import sweep

__version__ = "0.3.0"
__all__ = [
    "UserError",
    "adapt",
    "check",
    "demo",
    "distill",
    "export",
    "fetch",
    "judge",
    "load",
    "predict",
    "report",
    "reproduce",
    "score",
    "suggest",
    "sweep",
    "test",
    "train",
]

_HOMES = {
    "adapting": ("adapt", "check", "distill", "judge", "report"),
    "demonstration": ("demo",),
    "deploying": ("export", "load", "predict"),
    "engine": ("fetch", "test", "train"),
    "evaluation.folders": ("score",),
    "reproducing": ("reproduce",),
    "suggesting": ("suggest",),
    "sweeping": ("sweep",),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"mmuda.{home}"), name)
    raise AttributeError(f"module 'mmuda' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


compat.allow_missing_mmcv_ops()
compat.restore_find_loader()
