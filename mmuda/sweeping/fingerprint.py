"""What a finished run must still have for a sweep to skip it: its config, data and method."""

import hashlib
import inspect
import json
import os
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from mmengine import Config, DefaultScope

from mmuda.engine.checkpoints import plain
from mmuda.engine.config import dataset_configs
from mmuda.errors import blame_config
from mmuda.registry import ADDONS, DATASETS, METHODS
from mmuda.sweeping.plan import method_types

_LIBRARIES = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))


class Fingerprints:
    """Lists each data set once, however many runs read it."""

    def __init__(self) -> None:
        self._datasets: dict[str, str] = {}

    def of(self, cfg: Config) -> dict[str, str]:
        settings = {k: v for k, v in plain(cfg.to_dict()).items() if k != "data_root"}
        kinds = method_types(cfg)
        roles = ["source", "target"] if any(map(_uses_target, kinds)) else ["source"]
        loaders = [*(cfg.train_dataloader.get(role) for role in roles), cfg.get("val_dataloader")]
        root = cfg.get("data_root", "data")
        data = [self._dataset(d, root) for loader in loaders for d in dataset_configs(loader)]
        weights = [path for path in (cfg.model.get("pretrained"), cfg.get("load_from")) if path]
        data.append(_files(filter(os.path.isfile, weights), "."))
        imported = (cfg.get("custom_imports") or {}).get("imports", [])
        names = [imported] if isinstance(imported, str) else imported
        own = [sys.modules[name] for name in names if name in sys.modules]
        kinds += _types_in(cfg.train_cfg)
        return {"config": _digest(settings), "data": _digest(data), "method": _code([*kinds, *own])}

    def _dataset(self, dataset_cfg: Any, root: str) -> str:
        dataset_cfg = {"data_root": root, **dataset_cfg}
        key = _digest(plain(dataset_cfg))
        if key not in self._datasets:
            with DefaultScope.overwrite_default_scope("mmuda"), blame_config("dataset"):
                dataset = DATASETS.build(dataset_cfg)
            paths = getattr(dataset, "files", None) or [
                path
                for info in map(dataset.get_data_info, range(len(dataset)))
                for path in (info["img_path"], info.get("seg_map_path"))
                if path
            ]
            labels = plain(getattr(dataset, "labels", None))
            base = os.path.expanduser(dataset_cfg["data_root"])
            self._datasets[key] = _digest([_files(paths, base), labels])
        return self._datasets[key]


def _types_in(node: Any) -> list[type]:
    """The methods and add-ons that a config names, at any depth."""
    if not isinstance(node, Mapping):
        return []
    kinds = [registry.get(str(node.get("type"))) for registry in (METHODS, ADDONS)]
    return [*filter(None, kinds), *(kind for child in node.values() for kind in _types_in(child))]


def _uses_target(kind: type) -> bool:
    return getattr(kind, "uses_target", True)


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()[:16]


def _files(paths: Iterable[str], root: str) -> str:
    stats = {os.path.relpath(path, root): os.stat(path) for path in paths}
    return _digest([(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()])


def _code(roots: list[Any]) -> str:
    """The roots' modules, and those of mmuda or of the user that they use, with their constants."""
    found: dict[str, Any] = {}
    pending = [(inspect.getmodule(root), True) for root in roots]
    while pending:
        module, is_root = pending.pop()
        if module is None or module.__name__ in found or not _counts(module, is_root):
            continue
        used = {name: value for name, value in vars(module).items() if not name.startswith("__")}
        constants = {name: v for name, v in used.items() if isinstance(v, int | float | str)}
        found[module.__name__] = [Path(str(module.__file__)).read_bytes().hex(), constants]
        pending += [(inspect.getmodule(value), False) for value in used.values()]
    return _digest(sorted(found.items()))


def _counts(module: ModuleType, is_root: bool) -> bool:
    file = getattr(module, "__file__", None)
    if not file or not os.path.isfile(file):
        return False
    if module.__name__.partition(".")[0] == "mmuda":
        return module.__name__.startswith(("mmuda.methods.", "mmuda.losses", "mmuda.models."))
    return is_root or not file.startswith(_LIBRARIES)
