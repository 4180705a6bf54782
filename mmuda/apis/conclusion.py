"""The scores, verdict and report that `adapt`, `judge` and `distill` end with."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmuda.evaluation.estimate import estimate
from mmuda.evaluation.explanation import explain
from mmuda.evaluation.next_steps import next_steps
from mmuda.evaluation.object_scores import object_sentence
from mmuda.evaluation.probe import Probe
from mmuda.evaluation.report.sections import REPORT, write_report
from mmuda.evaluation.selection import metrics_of
from mmuda.evaluation.verdict import judge
from mmuda.files import write_json
from mmuda.planner.round_gain import round_gain
from mmuda.runs.checkpoints import checkpoints_in
from mmuda.runs.choice import chosen_model
from mmuda.runs.results import BASELINE, RESULTS, read_results
from mmuda.runs.trained import Trained
from mmuda.runs.verdicts import choose


def probes_of(run: Path) -> list[Probe]:
    """The run's, and its baseline's if that has finished."""
    folders = [run, run / BASELINE] if read_results(run / BASELINE) else [run]
    return [Probe(Trained(folder, cached=True)) for folder in folders]


def conclude(probes: list[Probe], rescore: bool) -> dict[str, Any]:
    """Write the verdict and the report, print them, and return the run's results."""
    for probe in probes:
        if rescore or (probe.data.val and not read_results(probe.trained.path.parent)["metrics"]):
            _rescore(probe)
        _score_objects(probe)
    adapted, *baseline = probes
    run = adapted.trained.path.parent
    results = read_results(run)
    results["verdict"] = judge(
        adapted,
        next(iter(baseline), None),
        results["guard"],
        estimate(adapted),
        suggests=not ("teacher" in results and results["metrics"]),  # Its teacher is the measure.
    )
    results["chosen"] = choose(results["verdict"])
    chosen = probes[-1] if results["chosen"]["model"] == "source_only" else adapted
    chosen.remember_images()
    if adapted.data.val or "round" not in results["verdict"]:  # Cross-validation is done once.
        results["verdict"].pop("round", None)
        if gain := round_gain(adapted, chosen):
            results["verdict"]["round"] = gain
    write_json(run / RESULTS, results)
    print("Writing the report.", flush=True)
    write_report(probes, run / REPORT, results["verdict"])
    print("\n".join(["", *_closing_lines(run, results)]))
    return results


def _rescore(probe: Probe) -> None:
    print(f"Scoring {(folder := probe.trained.path.parent)}.", flush=True)
    metrics, results = metrics_of(probe), read_results(folder)
    results.pop("oracle_best", None)  # It rested on the earlier labels.
    results.get("teacher", {}).pop("metrics", None)  # So did they.
    if "selection" in results:
        last = Trained(checkpoints_in(folder)[-1], cached=True)
        results["selection"]["last_metrics"] = metrics_of(Probe(last, probe.data))
    write_json(
        folder / RESULTS, results | dict(metrics=metrics, headline=probe.headline, whole_data=False)
    )


def _score_objects(probe: Probe) -> None:
    if metrics := probe.object_metrics():
        results = read_results(folder := probe.trained.path.parent)
        write_json(folder / RESULTS, results | {"metrics": results["metrics"] | metrics})


def _closing_lines(run: Path, results: Mapping[str, Any]) -> list[str]:
    verdict = results["verdict"]
    lines = [*_score_lines(results), *explain(verdict)]
    lines += [f"  {image}" for image in verdict.get("to_label", ())]
    lines += [chosen_model(run).sentence, f"Report: {run / REPORT}"]
    return lines + [f"{step.purpose} {step.command}" for step in next_steps(run, results)]


def _score_lines(results: Mapping[str, Any]) -> list[str]:
    teacher = results.get("teacher", {})
    lines = ["Score: none, since no labelled target images were given."]
    if results["metrics"]:
        whose = " of the adapted model" if results["chosen"]["model"] == "source_only" else ""
        lines = [f"Score{whose} on the labelled target: {_scores(results['metrics'], results)}."]
        lines += filter(None, [object_sentence(results["metrics"])])
        if teacher.get("metrics"):
            lines.append(f"Its teacher scores {_scores(teacher['metrics'], results)}.")
    if "agreement" in teacher:
        lines.append(f"On the target, it agrees with its teacher by {teacher['agreement']:.1f}%.")
    return lines


def _scores(metrics: Mapping[str, Any], results: Mapping[str, Any]) -> str:
    only_class = results["verdict"].get("only_class")
    if only_class is not None and results["task"] == "segmentation":
        return f"{only_class} IoU {metrics['per_class'][only_class]:.1f}"
    keys = [results["headline"]]
    if results["headline"] == "foreground_IoU":
        keys.append("foreground_Dice")
    return ", ".join(f"{key.replace('_', ' ')} {metrics[key]:.1f}" for key in keys)
