"""Finding, reading and changing a config."""

import copy
import inspect
import re
import sys
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.runner import Runner
from mmengine.utils import import_modules_from_strings

import mmuda
from mmuda.datasets.configs import dataset_configs
from mmuda.files import StrPath
from mmuda.registry import DATASETS
from mmuda.utils.compat import allow_own_configs, allow_package_configs
from mmuda.utils.errors import UserError, some

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
_OWN_KEYS = ("data_root", "custom_imports", "compile", "test_pipeline", "progress_bars")


def configs_folder() -> Path:
    """In the package, or beside it in a checkout."""
    package = Path(mmuda.__file__).parent
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def shipped_configs() -> dict[str, Path]:
    """The configs that come with mmuda, by name."""
    return {path.stem: path for path in sorted(configs_folder().glob("[!_]*/[!_]*.py"))}


def load_config(config: StrPath | Config, cfg_options: Mapping[str, Any] | None = None) -> Config:
    """A config from a file or a shipped config's name, with `key.subkey` options merged in."""
    cfg = copy.deepcopy(config) if isinstance(config, Config) else _read(_locate(Path(config)))
    merge_options(cfg, cfg_options)
    return cfg


def merge_options(cfg: Config, cfg_options: Mapping[str, Any] | None) -> None:
    known = {*cfg, *inspect.signature(Runner).parameters, *_OWN_KEYS}
    for key, value in (cfg_options or {}).items():
        if (top := key.partition(".")[0]) not in known:
            raise UserError(f"--cfg-options {key}: the config has no `{top}`.{_hint(top, known)}")
        try:
            cfg.merge_from_dict({key: value})
        except (TypeError, KeyError) as error:
            raise UserError(f"--cfg-options {key} does not fit the config: {error}") from error
        if top == "custom_imports":
            _import_custom(cfg)


def config_name(cfg: Config) -> str:
    return Path(cfg.filename).stem if cfg.filename else "run"


def stage_configs(train_cfg: Mapping[str, Any] | None) -> dict[str, Any]:
    """`stage1`, `stage2`, ... in the order of their numbers. One set to None is left out."""
    train_cfg = train_cfg or {}
    names = [key for key, value in train_cfg.items() if re.fullmatch(r"stage\d+", key) and value]
    if not names:
        raise UserError("train_cfg has no stage. Start from one of mmuda's configs.")
    stages = {name: train_cfg[name] for name in sorted(names, key=lambda name: int(name[5:]))}
    for name, stage in stages.items():
        require_count(f"train_cfg.{name}.iters", stage.get("iters"), least=0)
    return stages


def require_count(name: str, value: Any, least: int = 1) -> None:
    if not isinstance(value, int) or value < least:
        raise UserError(f"{name} must be a whole number from {least}, not {value!r}.")


def rescale_iters(cfg: Config, total: int) -> None:
    """Make the stages `total` iterations long in all, keeping their proportions.

    Every stage keeps an iteration while there are enough; the last ones are served first.
    """
    require_count("--iters", total)
    stages = [stage for stage in stage_configs(cfg.get("train_cfg")).values() if stage.iters]
    old_total, old_end, end = sum(stage.iters for stage in stages), 0, 0
    for number, stage in enumerate(stages, 1):
        old_end += stage.iters
        latest = max(total - (len(stages) - number), 0)
        stage.iters = min(max(round(total * old_end / old_total), end + 1), latest) - end
        end += stage.iters


def set_data_root(cfg: Config, data_root: StrPath) -> None:
    if all("data_root" in dataset for key in LOADERS for dataset in dataset_configs(cfg.get(key))):
        raise UserError(
            "--data-root would do nothing: every data set in the config has its own `data_root`."
        )
    cfg.data_root = str(data_root)


def dataset_type(dataset: Mapping[str, Any]) -> Any:
    kind = DATASETS.get(dataset["type"]) if isinstance(dataset["type"], str) else dataset["type"]
    if kind is None:
        raise UserError(f"There is no data set type {dataset['type']!r}. Check the config.")
    return kind


def _locate(path: Path) -> Path:
    if path.is_file():
        return path
    shipped = shipped_configs()
    # The README's paths also work outside a checkout, but no other folder stands for ours.
    folders = [part for part in path.parent.parts if part != "configs"]
    name = path.name.removesuffix(".py")
    if name in shipped and folders in ([], [shipped[name].parent.name]):
        return shipped[name]
    raise UserError(f"There is no config {path}.{_hint(name, shipped)}")


def _shipped_base(name: str) -> Path:
    """The file of `_base_ = "mmuda::NAME"`: a shipped config's name, or a path in `configs`."""
    shipped, path = shipped_configs(), configs_folder() / name
    if path.is_file():
        return path
    if (stem := name.removesuffix(".py")) not in shipped:
        raise FileNotFoundError(f"mmuda has no config {name}.{_hint(path.stem, shipped)}")
    return shipped[stem]


def _read(path: Path) -> Config:
    allow_package_configs()
    allow_own_configs(_shipped_base)
    try:
        cfg = Config.fromfile(path, import_custom_modules=False)
    except Exception as error:  # a config is Python code, and can raise anything
        raise UserError(
            f"Cannot load the config {path}: {type(error).__name__}: {error}"
        ) from error
    _import_custom(cfg)
    return cfg


def _import_custom(cfg: Config) -> None:
    """`custom_imports` may name modules beside the config or in the current folder."""
    if not cfg.get("custom_imports"):
        return
    folders = (Path(cfg.filename or ".").absolute().parent, Path.cwd())
    sys.path += [str(folder) for folder in folders if str(folder) not in sys.path]
    try:
        import_modules_from_strings(**cfg.custom_imports)
    except ImportError as error:
        raise UserError(
            f"custom_imports: {error.__context__ or error}. Put the module beside the config, "
            "or its folder in PYTHONPATH."
        ) from error


def _hint(word: str, known: Any) -> str:
    close = get_close_matches(word, known)
    return f" Did you mean {some(close)}?" if close else ""
