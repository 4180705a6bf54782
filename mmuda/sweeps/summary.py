"""From a sweep's runs to the rows of its table."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean, stdev
from typing import Any

from mmuda.engine.config import stage_configs
from mmuda.methods.source_only import supervised_arguments
from mmuda.runs.checkpoints import plain
from mmuda.sweeps.plan import Run, is_source_only
from mmuda.sweeps.published import Published, published_score

_OF_THE_METHOD = ("method", "target_augment", "guard")


@dataclass(frozen=True)
class Outcome:
    run: Run
    results: dict[str, Any] | None
    failed: bool = False


@dataclass(frozen=True)
class Row:
    """One config, pair and setting, over its seeds; or their mean over pairs."""

    config: str
    pair: str
    setting: str
    metric: str | None
    scores: dict[int, float]  # by seed
    runs: int
    failures: int
    fallbacks: int  # runs in which a guard undid some or all of the adaptation
    planned: int
    minutes: float | None
    oracle_best: float | None
    gain: float | None
    baseline_is_equal: bool
    published: Published | None

    @property
    def mean(self) -> float | None:
        return _mean(list(self.scores.values()))

    @property
    def sd(self) -> float | None:
        """The sample standard deviation."""
        return stdev(self.scores.values()) if len(self.scores) > 1 else None


Cell = list[Outcome]


def summarise(outcomes: Sequence[Outcome]) -> list[Row]:
    cells: dict[Any, Cell] = defaultdict(list)
    for outcome in outcomes:
        cells[outcome.run.folder.parent].append(outcome)
    baselines = [cell for cell in cells.values() if is_source_only(cell[0].run.cfg)]
    by_config: dict[Any, list[Row]] = defaultdict(list)
    for cell in cells.values():
        row = _row(cell, baselines)
        by_config[row.config, row.setting].append(row)
    return [
        row
        for rows in by_config.values()
        for row in (rows if len(rows) == 1 else [*rows, _over_pairs(rows)])
    ]


def _mean(values: Sequence[float | None]) -> float | None:
    """None unless every value is there."""
    known = [value for value in values if value is not None]
    return mean(known) if known and len(known) == len(values) else None


def _scores(cell: Cell, metric: str | None = None) -> dict[int, float]:
    scored = [(o.run.seed, o.results) for o in cell if o.results and o.results["metrics"]]
    return {seed: results["metrics"][metric or results["headline"]] for seed, results in scored}


def _row(cell: Cell, baselines: Sequence[Cell]) -> Row:
    run = cell[0].run
    finished = [outcome.results for outcome in cell if outcome.results]
    metric = finished[0].get("headline") if finished else None
    baseline, is_equal = _baseline(run, baselines)
    headlines = {o.results.get("headline") for o in (*cell, *baseline) if o.results}
    if metric and "mIoU" in headlines:
        metric = "mIoU"  # Runs of the first release have no foreground scores.
    scores, theirs = _scores(cell, metric), _scores(baseline, metric)
    return Row(
        config=run.name,
        pair=run.pair,
        setting=" ".join(f"{key}={value}" for key, value in run.setting.items()),
        metric=metric,
        scores=scores,
        runs=len(finished),
        failures=sum(outcome.failed for outcome in cell),
        fallbacks=sum(r["guard"]["verdict"] != "kept" for r in finished if r.get("guard")),
        planned=len(cell),
        minutes=_mean([results.get("minutes") for results in finished]),
        oracle_best=_mean([results.get("oracle_best", {}).get(metric) for results in finished]),
        gain=_mean([score - theirs[seed] for seed, score in scores.items() if seed in theirs]),
        baseline_is_equal=is_equal,
        published=published_score(run, finished[0]) if finished else None,
    )


def _baseline(run: Run, baselines: Sequence[Cell]) -> tuple[Cell, bool]:
    """The source-only cell of the same recipe; failing that, the only one on the same data."""
    if is_source_only(run.cfg):
        return [], True
    for cell in baselines:
        if _recipe(cell[0].run) == _recipe(run):
            return cell, True
    alike = [cell for cell in baselines if _scored_data(cell[0].run) == _scored_data(run)]
    return (alike[0], False) if len(alike) == 1 else ([], True)


def _recipe(run: Run) -> Any:
    """Everything that shapes the network, but the method and what only a method uses."""
    cfg = run.cfg
    stages = [
        {key: value for key, value in stage.items() if key not in _OF_THE_METHOD}
        | supervised_arguments(stage.method)
        for stage in stage_configs(cfg.train_cfg).values()
    ]
    parts = cfg.optim_wrapper.get("parts", {})
    optimisers = dict(cfg.optim_wrapper, parts=[parts.get(name) for name in ("backbone", "heads")])
    data = [cfg.train_dataloader.source, cfg.get("val_dataloader")]
    return plain([cfg.model, cfg.get("load_from"), stages, optimisers, data])


def _scored_data(run: Run) -> Any:
    loaders = (run.cfg.train_dataloader.source, run.cfg.get("val_dataloader") or {})
    return run.pair, [loader.get("dataset", {}).get("type") for loader in loaders]


def _over_pairs(rows: Sequence[Row]) -> Row:
    """Only seeds that finished on every pair count."""
    seeds = [seed for seed in rows[0].scores if all(seed in row.scores for row in rows)]
    quoted = [row.published for row in rows if row.published]
    published = None
    if len(quoted) == len(rows):
        published = Published(mean(p.score for p in quoted), any(p.is_longer for p in quoted))
    return Row(
        config=rows[0].config,
        pair=f"mean of {len(rows)} pairs",
        setting=rows[0].setting,
        metric=rows[0].metric,
        scores={seed: mean(row.scores[seed] for row in rows) for seed in seeds},
        runs=sum(row.runs for row in rows),
        failures=sum(row.failures for row in rows),
        fallbacks=sum(row.fallbacks for row in rows),
        planned=sum(row.planned for row in rows),
        minutes=_mean([row.minutes for row in rows]),
        oracle_best=_mean([row.oracle_best for row in rows]),
        gain=_mean([row.gain for row in rows]),
        baseline_is_equal=all(row.baseline_is_equal for row in rows),
        published=published,
    )
