"""The page that compares runs."""

import json
import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib

from mmuda.engine.classes import require_same_classes
from mmuda.evaluation.explanation import explain
from mmuda.evaluation.next_steps import next_steps
from mmuda.evaluation.probe import Probe
from mmuda.evaluation.report.analyses import analyses_of
from mmuda.evaluation.report.gallery import gallery
from mmuda.evaluation.report.names import named
from mmuda.evaluation.report.page import Html, page, section, table, tag
from mmuda.evaluation.verdict import judge
from mmuda.files import replacing
from mmuda.runs.choice import chosen_model
from mmuda.runs.results import results_of
from mmuda.runs.work_folder import make_folder
from mmuda.utils.errors import UserError

REPORT = "report.html"

_Probes = Mapping[str, Probe]


def write_report(
    probes: Sequence[Probe],
    path: Path,
    verdict: Mapping[str, Any] | None = None,
    analyses: bool = False,
) -> None:
    """`verdict` is that of these runs, if it is known already."""
    _require_same_data(probes)
    make_folder(path.parent, "--out")
    # Names are text: `$` starts no formula, and a glyph that the font lacks is no fault.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        body = _body(named(probes), verdict, analyses)
        text = page("mmuda report", tag("h1", "Did adaptation help?"), *body)
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def _require_same_data(probes: Sequence[Probe]) -> None:
    require_same_classes(**{str(probe.trained.path): probe.trained.classes for probe in probes})
    for role in ("target", "val"):
        sets: list[Any] = [getattr(probe.data, role) or () for probe in probes]
        files = {
            tuple(os.path.realpath(s.get_data_info(i)["img_path"]) for i in range(len(s)))
            for s in sets
        }
        if len(files) > 1:
            raise UserError(f"These runs differ in their {role} images. Report on each alone.")


def _body(probes: _Probes, verdict: Mapping[str, Any] | None, analyses: bool) -> Iterator[Html]:
    baselines = [name for name, p in probes.items() if p.trained.meta["method"] == "source_only"]
    adapted = next((name for name in probes if name not in baselines), next(iter(probes)))
    baseline = next((name for name in baselines if name != adapted), None)
    checkpoint = probes[adapted].trained.path
    results = results_of(checkpoint)
    if verdict is None:
        estimate = (results.get("verdict") or {}).get("estimate")
        verdict = judge(
            probes[adapted], probes[baseline] if baseline else None, results.get("guard"), estimate
        )
    compared = f"This compares the {adapted} with the {baseline}." if baseline else ""
    # A run of `train` has chosen no model, and its user needs no advice.
    run = checkpoint.parent if "chosen" in results else None
    yield _answer(run, verdict, compared)

    probes = {name: probes[name] for name in (*baselines, *probes)}
    yield section(
        "Target images",
        f"The uncertainty is the entropy of the {adapted}'s predictions, from 0 to 1. "
        "In a map, bright places are uncertain.",
        *gallery(probes, adapted),
    )
    yield from _scores(probes)
    yield from _advice(run, {**results, "verdict": verdict})
    if analyses:
        yield from analyses_of(probes)
    yield _origin(probes, adapted)


def _answer(run: Path | None, verdict: Mapping[str, Any], compared: str) -> Html:
    status, *sentences = explain(verdict)
    if run:
        parts = [tag("h2", "Which model to use"), tag("p", tag("b", chosen_model(run).sentence))]
        parts.append(tag("p", status))
    else:
        parts = [tag("h2", status)]
    parts += [tag("p", compared, class_="note"), *(tag("p", text) for text in sentences)]
    return tag("section", *parts, id="verdict", class_=verdict["status"].replace(" ", "-"))


def _advice(run: Path | None, results: Mapping[str, Any]) -> Iterator[Html]:
    steps = next_steps(run, results) if run else []
    parts = [tag("p", f"{step.purpose} ", tag("code", step.command)) for step in steps]
    if images := results["verdict"].get("to_label"):
        listed = tag("ol", *(tag("li", image) for image in images))
        parts.append(tag("details", tag("summary", "Images to label"), listed))
    if parts:
        yield section("What to do next", "", *parts)


def _origin(probes: _Probes, adapted: str) -> Html:
    rows = [
        [name, p.trained.path, p.trained.meta["seed"], p.trained.meta["iteration"]]
        for name, p in probes.items()
    ]
    parts = [table(["model", "checkpoint", "seed", "iterations"], rows)]
    if (file := probes[adapted].trained.path.with_name("plan.json")).is_file():
        reasons = json.loads(file.read_bytes())["reasons"]
        parts += [tag("h3", "The plan"), table(["subject", "decision"], reasons.items())]
    return tag("details", tag("summary", "How the models were trained"), *parts, id="origin")


def _scores(probes: _Probes) -> Iterator[Html]:
    first = next(iter(probes.values()))
    if not first.data.val:
        return
    metric = first.headline
    tallies = [probe.tallies(probe.data.val) for probe in probes.values()]
    columns = [(own.labelled_score(metric), own.scores(metric)[1]) for own in tallies]
    title = "background IoU" if tallies[0].lacks_objects(metric) else metric.replace("_", " ")
    rows: list[list[object]] = [
        [tag("b", title), *(tag("b", f"{whole:.1f}") for whole, _ in columns)]
    ]
    for index, name in enumerate(first.trained.classes):
        cells = (_cell(scores[index], metric) for _, scores in columns)
        rows.append([name, *cells])
    of_objects = [probe.object_metrics() for probe in probes.values()]
    for key in dict.fromkeys(key for own in of_objects for key in own):
        rows.append(
            [key.replace("_", " "), *(_cell(own.get(key, math.nan), key) for own in of_objects)]
        )
    note = "In percent, on the labelled target. The first row leaves out classes with no label."
    yield section("Scores by class", note, table(["class", *probes], rows))


def _cell(score: float, metric: str) -> str:
    dice = f" (Dice {200 * score / (100 + score):.1f})" if metric.endswith("IoU") else ""
    return "–" if math.isnan(score) else f"{score:.1f}{dice}"
