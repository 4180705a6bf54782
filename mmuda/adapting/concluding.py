"""The scores, verdict and report that `adapt`, `judge` and `distill` end with."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmuda import assessing
from mmuda.analysis.reporting import REPORT, write_report
from mmuda.assessing.probe import Probe
from mmuda.assessing.selecting import metrics_of
from mmuda.files import write_json
from mmuda.storage.checkpoints import checkpoints_in
from mmuda.storage.results import BASELINE, RESULTS, read_results
from mmuda.storage.trained import Trained
from mmuda.storage.verdicts import choose


def probes_of(run: Path) -> list[Probe]:
    """The run's, and its baseline's if that has finished."""
    folders = [run, run / BASELINE] if read_results(run / BASELINE) else [run]
    return [Probe(Trained(folder, cached=True)) for folder in folders]


def conclude(probes: list[Probe], rescore: bool) -> dict[str, Any]:
    """Write the verdict and the report, print them, and return the run's results."""
    for probe in probes:
        if rescore or (probe.data.val and not read_results(probe.trained.path.parent)["metrics"]):
            _rescore(probe)
    adapted, *baseline = probes
    run = adapted.trained.path.parent
    results = read_results(run)
    results["verdict"] = assessing.judge(
        adapted,
        next(iter(baseline), None),
        results["guard"],
        assessing.estimate(adapted),
        suggests=not ("teacher" in results and results["metrics"]),  # Its teacher is the measure.
    )
    results["chosen"] = choose(results["verdict"])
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


def _closing_lines(run: Path, results: Mapping[str, Any]) -> list[str]:
    verdict, metrics, name = results["verdict"], results["metrics"], shlex.quote(str(run))
    lines = ["Score: none, since no labelled target images were given."]
    if metrics:
        shown = [results["headline"], "foreground_Dice"][
            : 1 + ("foreground" in results["headline"])
        ]
        scores = (f"{key.replace('_', ' ')} {metrics[key] or 0:.1f}" for key in shown)
        lines = [f"Score on the labelled target: {', '.join(scores)}."]
    if metrics and (taught := results.get("teacher", {}).get("metrics")):
        lines.append(f"Its teacher scores {taught[results['headline']] or 0:.1f}.")
    lines += [*assessing.explain(verdict), *(f"  {image}" for image in verdict.get("to_label", ()))]
    best = shlex.quote(str(run / BASELINE)) if verdict["status"] == "worse" else name
    lines += [f"Report: {run / REPORT}", f"Next: mmuda predict {best} IMAGES --out predicted"]
    if "teacher" in results:
        return [*lines, f"To ship it: mmuda export {name} --out model.onnx"]
    if "to_label" in verdict:
        masks = " --val-masks MASKS" * (results["task"] == "segmentation")
        lines.append(f"With labels: mmuda judge {name} --val IMAGES{masks}")
    lines.append(f"To improve it with a few labels: mmuda suggest {name} -n 5 --out to_label")
    return lines
