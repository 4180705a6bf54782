"""The papers' tables as `configs/tables.toml` has them, and the runs that fill each."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mmuda.engine.config import configs_folder, load_config, shipped_configs
from mmuda.engine.options import resolve_config
from mmuda.engine.pairs import all_pairs, pair_of
from mmuda.sweeps.plan import Run, cell_folder
from mmuda.sweeps.published import published_entry
from mmuda.utils.errors import UserError, some


@dataclass(frozen=True)
class Row:
    """`mean` and `scores` are quoted, the latter by pair or by class.

    Attributes:
        part: the benchmark, in a table that has several.
        runs: by pair, with one for each seed, or with none if the cell is not to be run.
        folders: by pair, the folder of each cell's runs, whether or not it is to be run.
    """

    method: str
    part: str
    mean: float | None
    scores: Mapping[str, float]
    runs: Mapping[str, Sequence[Run]]
    folders: Mapping[str, Path]


@dataclass(frozen=True)
class Table:
    """`layout` is "pairs", "classes", or "matrix" for sources against targets."""

    name: str
    title: str
    layout: str
    rows: Sequence[Row]

    @property
    def runs(self) -> list[Run]:
        runs = (run for row in self.rows for seeds in row.runs.values() for run in seeds)
        return list({run.folder: run for run in runs}.values())


def definitions() -> dict[str, Any]:
    return tomllib.loads((configs_folder() / "tables.toml").read_text(encoding="utf-8"))


def plan_table(
    name: str,
    seeds: Sequence[int],
    methods: Sequence[str],
    pairs: Sequence[str],
    cfg_options: Mapping[str, Any],
    **shared: Any,
) -> Table:
    """With `methods` or `pairs`, the other rows and columns have no runs."""
    defined = definitions()
    if name not in defined["tables"]:
        raise UserError(f"There is no table {name!r}. There are {some(defined['tables'], 20)}.")
    table, rows, offered = defined["tables"][name], [], set[str]()
    _require_among("--methods", methods, [_short(row["method"]) for row in table["rows"]])
    for row in table["rows"]:
        changes = {
            k: v for key in row.get("changes", ()) for k, v in defined["changes"][key].items()
        }
        is_wanted = not methods or _short(row["method"]) in map(_short, methods)
        runs, folders = {}, {}
        for pair, config in _cells(row.get("config"), table.get("pairs")).items():
            offered.add(pair)
            trained_pair, setting = _as_trained(pair, changes)
            wanted_seeds = seeds if is_wanted and (not pairs or pair in pairs) else ()
            runs[pair] = [
                _run(config, pair, seed, setting, cfg_options, shared) for seed in wanted_seeds
            ]
            usual = cell_folder(config, trained_pair, setting)  # --cfg-options may change the pair.
            folders[pair] = runs[pair][0].folder.parent if runs[pair] else usual
        scores = row.get("scores") or _published(row)
        about = row["method"], row.get("part", ""), row.get("mean"), scores
        rows.append(Row(*about, runs, folders))
    _require_among("--pairs", pairs, sorted(offered))
    return Table(name, table["title"], table["layout"], rows)


def _short(method: str) -> str:
    """As `--methods` names it: "ALDA, δ = 0.9" and "alda" are one."""
    return method.partition(",")[0].lower().replace("-", "_")


def _require_among(option: str, given: Sequence[str], known: Sequence[str]) -> None:
    if unknown := [word for word in given if word not in known and _short(word) not in known]:
        raise UserError(
            f"This table has no {some(unknown)}. {option} takes {some(dict.fromkeys(known), 30)}."
        )


def _cells(config: str | list[str] | None, order: Sequence[str] | None) -> dict[str, str]:
    """Each pair of a row, in the table's order, and its config. A pair is "" if there is none."""
    if not isinstance(config, str):
        return {_own_pair(name): name for name in config or ()}
    own = _all_pairs(config)
    return {pair: config for pair in order or own if pair in own}


@cache
def _own_pair(config: str) -> str:
    return pair_of(load_config(config)) or ""


@cache
def _all_pairs(config: str) -> list[str]:
    return [pair or "" for pair in all_pairs(load_config(config))]


def _as_trained(pair: str, changes: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The pair and the changes of a cell's runs. An oracle's source is the target."""
    if changes.get("train_cfg.stage1.method.type") != "Oracle":
        return pair, changes
    target = pair.partition("-to-")[2]
    return f"{target}-to-{target}", changes | {"train_dataloader.source.dataset.domain": target}


def _run(
    config: str,
    pair: str,
    seed: int,
    changes: dict[str, Any],
    cfg_options: Mapping[str, Any],
    shared: Mapping[str, Any],
) -> Run:
    file = shipped_configs()[config].resolve()
    arguments: dict[str, Any] = dict(shared, config=file, pair=pair or None, seed=seed)
    arguments["cfg_options"] = changes | dict(cfg_options)
    return Run(resolve_config(**arguments), arguments, changes, seed)


def _published(row: Mapping[str, Any]) -> dict[str, float]:
    if row.get("changes") or not isinstance(row.get("config"), str):
        return {}
    scores = published_entry(row["config"]).get("scores")
    return scores if isinstance(scores, dict) else {}
