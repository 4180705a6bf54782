"""From parsed options to the public functions, which are imported only when needed."""

import shlex
from pathlib import Path
from typing import Any

import mmuda
from mmuda.files import write_json
from mmuda.utils.compat import parse_option_value
from mmuda.utils.errors import UserError, counted, some
from mmuda.utils.score_table import score_table

_Pairs = list[tuple[str, str]]


def demo(**options: Any) -> None:
    outcome = mmuda.demo(**options)
    print("\nmIoU on the hazy scenes, whose labels neither run trained on:")
    for method, results in outcome.results.items():
        print(f"  {method:<12} {results['metrics']['mIoU']:5.1f}")
    print(f"Picture: {outcome.picture}")


def adapt(**options: Any) -> None:
    mmuda.adapt(**_runner_options(**options))


def check(**options: Any) -> None:
    findings = mmuda.check(**_runner_options(**options))
    print(findings.summary(), flush=True)
    findings.refuse_problems()
    print("No problem was found.")


def suggest(source_run: str | None, **options: Any) -> None:
    found = mmuda.suggest(source_run, **options)
    if found.chosen:
        print(found.chosen.sentence)
    print(*found.images, sep="\n")
    if len(found.images) < options["n"]:
        print("The other target images are labelled, scored or blank, or are near-duplicates.")
    if source_run:
        option = "--target-masks" if found.task == "segmentation" else "--target-labels"
        print(f"The model's guesses are in {found.labels}. Correct them, and then run:")
        flags = ["--from", source_run, option, str(found.labels), "--out", "RUN2"]
    else:
        print("Label them, and then run this, or to classify, the same with --target-labels:")
        flags = [word for target in options["target"] for word in ("--target", target)]
        flags += ["--target-masks", "MASKS", "--classes", "CLASSES", "--out", "RUN"]
    print(f"  mmuda adapt {shlex.join(flags)}")


def judge(source_run: str, **options: Any) -> None:
    mmuda.judge(source_run, **options)


def distill(source_run: str, **options: Any) -> None:
    folders = ("source", "source_masks", "target", "classes", "val", "val_masks")
    moved = {name: options.pop(name) for name in (*folders, "target_masks", "target_labels")}
    mmuda.distill(source_run, moved=moved, **_runner_options(**options))


def predict(source_run: str, **options: Any) -> None:
    outcome = mmuda.predict(source_run, **options)
    print(outcome.chosen.sentence)
    print(f"Predictions for {counted(len(outcome.done), 'image')} are in {options['out']}")
    if outcome.renamed:
        renamed = some((f"{file} as {name}" for file, name in outcome.renamed.items()), 3)
        print(f"Other images' results have their usual names, so it saved {renamed}.")
    if len(outcome.warnings) > 1:
        print(f"The warning above holds for {some(outcome.warnings)}.")
    if outcome.failures:
        raise UserError(f"Passed over, for the reasons above: {some(outcome.failures)}")


def export(source_run: str, **options: Any) -> None:
    outcome = mmuda.export(source_run, **options)
    print(outcome["chosen"].sentence)
    files, kind = some(outcome["files"]), outcome["format"]
    print(f"Wrote {files} in the {kind} format, of {outcome['megabytes']:.1f} MB.")
    if "input" in outcome:
        print(outcome["input"])
    if "agreement" in outcome:
        compared = "the float file's" if "int8_agreement" in outcome else "predict's"
        print(
            f"On {outcome['checked_on']}, {outcome['agreement']:.2%} of its labels are {compared}."
        )
        print(f"It takes {outcome['milliseconds']:.1f} ms an image on this CPU.")


def report(**options: Any) -> None:
    print(f"The report is in {mmuda.report(**options)}")


def train(select: str | None, **options: Any) -> None:
    if not select:
        mmuda.train(**_runner_options(**options))
        return
    from mmuda.apis.train import train_and_select

    results = train_and_select(select, **_runner_options(**options))
    if not options["dry_run"]:
        print(f"By {select}, the run's checkpoint is {results['checkpoint']}.")


def test(**options: Any) -> None:
    mmuda.test(**_runner_options(**options))


def fetch(**options: Any) -> None:
    print(mmuda.fetch(**_runner_options(**options)) or "This config has no pretrained weights.")


def score(json: Path | None, **options: Any) -> None:
    metrics = mmuda.score(**options)
    print(score_table(metrics))
    if json:
        try:
            write_json(json, {"task": "segmentation", "metrics": metrics})
        except OSError as error:
            raise UserError(f"Cannot write --json {json}: {error.strerror}.") from error


def sweep(cfg_options: _Pairs, grid: _Pairs, **options: Any) -> int:
    axes: dict[str, list] = {}
    for key, text in grid:
        axes.setdefault(key, []).extend(_parsed("--grid", key, f"[{text}]"))
    outcome = mmuda.sweep(cfg_options=parse_cfg_options(cfg_options), grid=axes, **options)
    print(f"\n{outcome.markdown}\nThe table is in {Path(options['work_dir'], 'table.md')} and .csv")
    for group, run in outcome.selected.items():
        print(f"By {options['select']}, the best run of {group} is {run}")
    return 1 if outcome.failures else 0


def reproduce(**options: Any) -> int:
    outcome = mmuda.reproduce(**_runner_options(**options))
    print(f"\n{outcome.text}")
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
