"""The runs of a sweep: configs × pairs × grid × seeds."""

import hashlib
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from mmengine import Config

from mmuda.engine.config import config_name, load_config, stage_configs
from mmuda.engine.options import resolve_config
from mmuda.engine.pairs import all_pairs, pair_of
from mmuda.files import StrPath
from mmuda.registry import METHODS
from mmuda.utils.errors import UserError

_ORACLE_VALIDATIONS = 20  # as many checkpoints as BCDM's code chooses from


@dataclass(frozen=True)
class Run:
    cfg: Config
    arguments: dict[str, Any]  # of `engine.train`
    setting: dict[str, Any]  # its place in the grid
    seed: int

    @property
    def name(self) -> str:
        return config_name(self.cfg)

    @property
    def pair(self) -> str:
        return pair_of(self.cfg) or ""

    @property
    def folder(self) -> Path:
        """Within the sweep's folder. The seeds of one cell of the table share its parent."""
        return cell_folder(self.name, self.pair, self.setting) / f"seed{self.seed}"

    def with_seed(self, seed: int) -> "Run":
        arguments: dict[str, Any] = self.arguments | {"seed": seed}
        return Run(resolve_config(**arguments), arguments, self.setting, seed)


def cell_folder(name: str, pair: str, setting: Mapping[str, Any]) -> Path:
    parts = [name] if pair in name else [name, pair]
    if setting:
        words = ",".join(f"{key.rpartition('.')[2]}={value}" for key, value in setting.items())
        digest = hashlib.sha256(repr(setting).encode()).hexdigest()[:6]
        parts.append(f"{words[:80]}-{digest}")
    return Path(re.sub(r"[^\w.,=-]", "-", "_".join(parts)))


def method_types(cfg: Config) -> list[type]:
    """Each stage's method."""
    names = [stage.get("method", {}).get("type") for stage in stage_configs(cfg.train_cfg).values()]
    kinds = [METHODS.get(name) if isinstance(name, str) else name for name in names]
    if None in kinds:
        raise UserError(
            f"{config_name(cfg)} has no known method {names[kinds.index(None)]!r}. "
            "If it is your own, name its module in `custom_imports`."
        )
    return kinds


def is_source_only(cfg: Config) -> bool:
    return all(getattr(kind, "name", None) == "source_only" for kind in method_types(cfg))


def plan(
    configs: Sequence[StrPath],
    seeds: Sequence[int],
    pairs: Sequence[str],
    grid: Mapping[str, Sequence[Any]],
    oracle_best: bool,
    cfg_options: Mapping[str, Any],
    **shared: Any,
) -> list[Run]:
    """Every run once, in the order of the arguments. `shared` goes to each one's `train`."""
    if empty := [key for key, values in grid.items() if not values]:
        raise UserError(f"--grid {empty[0]} has no values.")
    runs: dict[Path, Run] = {}
    for config in configs:
        cfg = load_config(config)
        file = Path(cfg.filename).resolve()
        chosen: list[str | None] = all_pairs(cfg) if list(pairs) == ["all"] else [*pairs]
        for pair, setting, seed in product(chosen or [None], _settings(cfg, grid), seeds):
            options = _that_apply(cfg, cfg_options) | setting
            arguments = shared.copy()
            arguments.update(config=file, pair=pair, seed=seed, cfg_options=options)
            resolved = resolve_config(**arguments)
            if oracle_best:
                options["train_cfg.val_interval"] = _oracle_interval(resolved)
                resolved = resolve_config(**arguments)
            run = Run(resolved, arguments, setting, seed)
            if (other := runs.setdefault(run.folder, run).arguments["config"]) != file:
                raise UserError(f"{other} and {file} would share a folder. Rename one.")
    return list(runs.values())


def _oracle_interval(cfg: Config) -> int:
    total = sum(stage.iters for stage in stage_configs(cfg.train_cfg).values())
    own = cfg.train_cfg.get("val_interval")
    return own if own and own < total else max(total // _ORACLE_VALIDATIONS, 1)


def _settings(cfg: Config, grid: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    own = _that_apply(cfg, grid)
    return (dict(zip(own, values, strict=True)) for values in product(*own.values()))


def _that_apply(cfg: Config, options: Mapping[str, Any]) -> dict[str, Any]:
    """A source-only config passes over a method's arguments and parts, to stay its baseline."""
    if not is_source_only(cfg):
        return dict(options)
    taken = inspect.signature(method_types(cfg)[-1]).parameters

    def applies(key: str) -> bool:
        if match := re.match(r"train_cfg\.stage\d+\.method\.(\w+)", key):
            return match[1] in ("type", *taken)
        return not re.match(r"optim_wrapper\.parts\.(?!backbone\b|heads\b)", key)

    return {key: value for key, value in options.items() if applies(key)}
