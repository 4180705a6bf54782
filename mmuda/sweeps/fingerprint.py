"""What a finished run must still have for a sweep to skip it: its config, data and method."""

import hashlib
import json
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from mmengine import Config, DefaultScope

import mmuda
from mmuda.datasets.configs import dataset_configs
from mmuda.files import relative_path
from mmuda.registry import ADDONS, DATASETS, METHODS
from mmuda.runs.checkpoints import plain
from mmuda.sweeps.code import code_digest, is_ours, modules_behind
from mmuda.sweeps.plan import method_types
from mmuda.utils.errors import blame_config


@dataclass(frozen=True)
class Fingerprint:
    """`digests` are stored with the run. `edited` is when the user's code was last saved."""

    digests: dict[str, str]
    edited: float

    def changes(self, recorded: Mapping[str, str], recorded_at: float) -> list[str]:
        """Which of config, data and method differ from those of a recorded run."""
        differing = {key for key, digest in self.digests.items() if recorded.get(key) != digest}
        if "version" in differing:  # An upgrade is not an edit: only the user's own code counts.
            differing.discard("method")
        # The first release hashed all code as one, so for its runs the files' dates decide.
        if "own_code" in differing and ("own_code" in recorded or self.edited > recorded_at):
            differing.add("method")
        return [key for key in ("config", "data", "method") if key in differing]


class Fingerprints:
    """Lists each data set once, however many runs read it."""

    def __init__(self) -> None:
        self._datasets: dict[str, str] = {}

    def of(self, cfg: Config) -> Fingerprint:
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
        modules = modules_behind([*kinds, *own])
        users = [module for module in modules if not is_ours(module)]
        digests = {
            "config": _digest(settings),
            "data": _digest(data),
            "method": code_digest(modules),
            "own_code": code_digest(users),
            "version": mmuda.__version__,
        }
        return Fingerprint(digests, max([0, *(os.path.getmtime(str(m.__file__)) for m in users)]))

    def digest_of(self, cfg: Config) -> str:
        """The whole fingerprint as one name."""
        return _digest(self.of(cfg).digests)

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
    stats = {relative_path(path, root): os.stat(path) for path in paths}
    return _digest([(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()])
