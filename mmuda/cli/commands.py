"""From parsed options to the public functions, which are imported only when needed."""

from pathlib import Path
from typing import Any

from mmuda.compat import parse_option_value
from mmuda.errors import UserError
from mmuda.files import write_json


def demo(**options: Any) -> None:
    from mmuda.demo import run_demo

    outcome = run_demo(**options)
    print("\nmIoU on the hazy scenes, whose labels neither run trained on:")
    for method, results in outcome.results.items():
        print(f"  {method:<12} {results['metrics']['mIoU']:5.1f}")
    print(f"Picture: {outcome.picture}")


def train(**options: Any) -> None:
    from mmuda import engine

    engine.train(**_runner_options(**options))


def test(**options: Any) -> None:
    from mmuda import engine

    engine.test(**_runner_options(**options))


def score(json: Path | None, **options: Any) -> None:
    from mmuda.evaluation import folders
    from mmuda.evaluation.confusion import iou_table

    metrics = folders.score(**options)
    print(iou_table(metrics))
    if json:
        try:
            write_json(json, {"task": "segmentation", "metrics": metrics})
        except OSError as error:
            raise UserError(f"Cannot write --json {json}: {error.strerror}.") from error


def _runner_options(
    cfg_options: list[tuple[str, str]], launcher: str, **options: Any
) -> dict[str, Any]:
    parsed = {}
    for key, text in cfg_options:
        try:
            parsed[key] = parse_option_value(text)
        except AssertionError as error:
            raise UserError(f"--cfg-options {key}: {error}") from error
    if launcher != "none":
        parsed["launcher"] = launcher
    return {**options, "cfg_options": parsed}
