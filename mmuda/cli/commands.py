"""From parsed options to the public functions, which are imported only when needed."""

from pathlib import Path
from typing import Any

from mmuda.compat import parse_option_value
from mmuda.errors import UserError
from mmuda.files import write_json

_Pairs = list[tuple[str, str]]


def demo(**options: Any) -> None:
    from mmuda.demo import run_demo

    outcome = run_demo(**options)
    print("\nmIoU on the hazy scenes, whose labels neither run trained on:")
    for method, results in outcome.results.items():
        print(f"  {method:<12} {results['metrics']['mIoU']:5.1f}")
    print(f"Picture: {outcome.picture}")


def adapt(**options: Any) -> None:
    from mmuda import adapting

    adapting.adapt(**_runner_options(**options))


def train(**options: Any) -> None:
    from mmuda import engine

    engine.train(**_runner_options(**options))


def test(**options: Any) -> None:
    from mmuda import engine

    engine.test(**_runner_options(**options))


def fetch(**options: Any) -> None:
    from mmuda import engine

    print(engine.fetch(**_runner_options(**options)) or "This config has no pretrained weights.")


def score(json: Path | None, **options: Any) -> None:
    from mmuda.evaluation import folders
    from mmuda.evaluation.table import score_table

    metrics = folders.score(**options)
    print(score_table(metrics))
    if json:
        try:
            write_json(json, {"task": "segmentation", "metrics": metrics})
        except OSError as error:
            raise UserError(f"Cannot write --json {json}: {error.strerror}.") from error


def sweep(cfg_options: _Pairs, grid: _Pairs, **options: Any) -> int:
    from mmuda import sweeping

    axes: dict[str, list] = {}
    for key, text in grid:
        axes.setdefault(key, []).extend(_parsed("--grid", key, f"[{text}]"))
    outcome = sweeping.sweep(cfg_options=parse_cfg_options(cfg_options), grid=axes, **options)
    print(f"\n{outcome.markdown}\nThe table is in {Path(options['work_dir'], 'table.md')} and .csv")
    return 1 if outcome.failures else 0


def _runner_options(
    cfg_options: _Pairs, local_rank: int | None = None, **options: Any
) -> dict[str, Any]:
    """`local_rank` is dropped: the launcher sets it in the environment too."""
    return {**options, "cfg_options": parse_cfg_options(cfg_options)}


def parse_cfg_options(pairs: _Pairs) -> dict[str, Any]:
    return {key: _parsed("--cfg-options", key, text) for key, text in pairs}


def _parsed(option: str, key: str, text: str) -> Any:
    try:
        return parse_option_value(text)
    except AssertionError as error:
        raise UserError(f"{option} {key}: {error}") from error
