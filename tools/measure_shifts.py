"""Score `mmuda adapt` with no flags on shifts between domains, and print a table.

ROOT holds `<field>/classes.txt` and `<field>/<domain>/{train,val}/{images,labels}`. A run that has
finished is not repeated, and one that was stopped goes on.
"""

import argparse
import json
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import mmuda
from mmuda.evaluation.probe import Probe
from mmuda.io.overlays import object_classes
from mmuda.io.tables import markdown_table
from mmuda.models.feature_cache import sharing_features
from mmuda.process import tune_process
from mmuda.runs.checkpoints import checkpoints_in
from mmuda.runs.results import BASELINE, read_results
from mmuda.runs.trained import Trained


def run(field: Path, source: str, target: str, out: Path, **options: Any) -> dict[str, Any]:
    """The run's results, with the `seconds` that it took. `labelled=` replaces the source."""
    timed = out / "seconds.json"
    labelled = options.pop("labelled", field / source / "train")
    if not timed.is_file():
        began = time.monotonic()
        mmuda.adapt(
            labelled / "images",
            field / target / "train/images",
            out,
            source_masks=labelled / "labels",
            classes=field / "classes.txt",
            val=field / target / "val/images",
            val_masks=field / target / "val/labels",
            resume=True,
            **options,
        )
        timed.write_text(json.dumps(time.monotonic() - began))
    return read_results(out) | {"seconds": json.loads(timed.read_text())}


def metric(classes: Sequence[str]) -> str:
    """The manual's tables leave a background out, which a run's headline may count."""
    return "mIoU" if len(object_classes(classes)) == len(classes) else "foreground_IoU"


def score_in(results: Mapping[str, Any]) -> float:
    return float(results["metrics"][metric([*results["metrics"]["per_class"]])])


def with_target_labels(forward: Path, reverse: Path) -> float:
    """The score of the source-only model of the opposite shift, which learnt this one's target.

    It is NaN if the two shifts were planned with different networks.
    """
    plans = (json.loads((folder / "plan.json").read_bytes()) for folder in (forward, reverse))
    if len({plan["backbone"] for plan in plans}) > 1:
        return math.nan
    with sharing_features(keep=True):
        probe = Probe(Trained(forward / BASELINE, cached=True))
        probe.trained.model.load_state_dict(Trained(reverse / BASELINE).model.state_dict())
        return score(probe)


def first_stage(run: Path) -> float:
    """The score before the target is learnt from, with the look that the plan chose."""
    with sharing_features(keep=True):
        return score(Probe(Trained(checkpoints_in(run)[0], cached=True)))


def score(probe: Probe) -> float:
    return probe.tallies(probe.data.val).scores(metric(probe.trained.classes))[0]


def shown(scores: Sequence[float]) -> str:
    return f"{mean(scores):.1f}" + (
        f" ± {stdev(scores):.1f}" if len(scores) > 1 and not math.isnan(scores[0]) else ""
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("root", type=Path, metavar="ROOT")
    add("shifts", nargs="+", metavar="FIELD:SOURCE:TARGET")
    add("--seeds", nargs="+", type=int, default=[0])
    add("--ignore", type=int, action="append", default=[])
    add("--oracle", action="store_true", help="also score the recipe on the target's labels")
    add("--ablation", action="store_true", help="also score the first stage alone")
    add("--work-dir", type=Path, default=Path("work_dirs/shifts"))
    options = parser.parse_args()
    rows = []
    for shift in options.shifts:
        name, source, target = shift.split(":")
        runs, baselines, oracles, firsts = [], [], [], []
        for seed in options.seeds:
            field, shared = options.root / name, dict(seed=seed, ignore=options.ignore)
            folder = options.work_dir / name / f"seed{seed}"
            forward, reverse = folder / f"{source}-to-{target}", folder / f"{target}-to-{source}"
            runs.append(run(field, source, target, forward, **shared))
            baselines.append(read_results(forward / BASELINE))
            if options.ablation:
                firsts.append(first_stage(forward))
            if options.oracle:
                run(field, target, source, reverse, **shared)
                oracles.append(with_target_labels(forward, reverse))
        row = {"Shift": f"{name}, {source}→{target}"}
        row["Source-only"] = shown([*map(score_in, baselines)])
        row |= {"First stage": shown(firsts)} if firsts else {}
        row["Default"] = shown([*map(score_in, runs)])
        row |= {"Target labels": shown(oracles)} if oracles else {}
        row["Verdict"] = ", ".join(results["verdict"]["status"] for results in runs)
        rows.append(row | {"Minutes": shown([results["seconds"] / 60 for results in runs])})
    print(markdown_table(list(rows[0]), [list(row.values()) for row in rows]))


if __name__ == "__main__":
    tune_process()
    main()
