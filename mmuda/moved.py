"""Import paths of earlier releases. Each gives the module that has taken its place."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_MOVES = [
    ("datasets", "reading", "classes_file coco images list_files locating"),
    ("datasets", "reading", "mask_sets masks pairing palettes"),
    ("analysis", "adapting", "reporting"),
    ("engine", "storage", "checkpoints work_folder"),
    ("deploying", "storage", "trained"),
    ("methods", "methods.interface", "base batch network output shadow tally teacher thresholds"),
    ("models", "models.kernels", "pointwise products winograd"),
]
MOVED = {
    f"mmuda.{old}.{name}": f"mmuda.{new}.{name}"
    for old, new, names in _MOVES
    for name in names.split()
} | {"mmuda.engine.cpu": "mmuda.process", "mmuda.startup": "mmuda.process"}


class _OldPaths(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in MOVED else None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(MOVED[module.__name__])


def keep_old_paths() -> None:
    sys.meta_path.append(_OldPaths())
