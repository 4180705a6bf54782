"""Unsupervised domain adaptation on mmsegmentation and mmengine.

Every command is a function here, such as `mmuda.adapt` and `mmuda.predict`, and `mmuda.load` gives
a trained model. Importing the package is cheap: torch and mmseg load when one is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mmuda.process import uncollected
from mmuda.utils import compat
from mmuda.utils.errors import UserError

if TYPE_CHECKING:
    from mmuda.apis.adapt import adapt
    from mmuda.apis.check import check
    from mmuda.apis.demo import demo
    from mmuda.apis.distill import distill
    from mmuda.apis.export import export
    from mmuda.apis.fetch import fetch
    from mmuda.apis.judge import judge
    from mmuda.apis.predict import predict
    from mmuda.apis.report import report
    from mmuda.apis.reproduce import reproduce
    from mmuda.apis.score import score
    from mmuda.apis.suggest import suggest
    from mmuda.apis.sweep import sweep
    from mmuda.deploy import load
    from mmuda.engine import test, train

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

_HOMES = {"load": "mmuda.deploy", "test": "mmuda.engine", "train": "mmuda.engine"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mmuda' has no attribute {name!r}")
    with uncollected():
        return getattr(import_module(_HOMES.get(name, f"mmuda.apis.{name}")), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


compat.allow_missing_mmcv_ops()
compat.restore_find_loader()
