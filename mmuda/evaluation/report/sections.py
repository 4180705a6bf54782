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
from mmuda.evaluation.probe import Probe
from mmuda.evaluation.report import figures, history
from mmuda.evaluation.report.gallery import gallery
from mmuda.evaluation.report.page import Html, page, picture, table, tag
from mmuda.evaluation.verdict import judge
from mmuda.files import replacing
from mmuda.runs.choice import chosen_model
from mmuda.runs.results import read_results, results_of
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
    make_folder(path.parent, "--out")
    # Names are text: `$` starts no formula, and a glyph that the font lacks is no fault.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        body = _body(_named(probes), verdict, analyses)
        text = page("mmuda report", tag("h1", "Did adaptation help?"), *body)
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


def _named(compared: Sequence[Probe]) -> _Probes:
    """By their methods. They must have the same classes and images."""
    require_same_classes(**{str(probe.trained.path): probe.trained.classes for probe in compared})
    methods = [_method_name(probe) for probe in compared]
    probes = {
        method if methods.count(method) == 1 else f"{method} ({number})": probe
        for number, (method, probe) in enumerate(zip(methods, compared, strict=True), 1)
    }
    for role in ("target", "val"):
        sets: list[Any] = [getattr(probe.data, role) or () for probe in probes.values()]
        files = {
            tuple(os.path.realpath(s.get_data_info(i)["img_path"]) for i in range(len(s)))
            for s in sets
        }
        if len(files) > 1:
            raise UserError(f"These runs differ in their {role} images. Report on each alone.")
    return probes


def _method_name(probe: Probe) -> str:
    """A model that also trained on target labels is not source-only, whatever its method."""
    method, results = probe.trained.meta["method"], read_results(probe.trained.path.parent)
    is_supervised = method == "source_only" and results.get("labelled_target_images")
    return "baseline" if is_supervised else method


def _body(probes: _Probes, verdict: Mapping[str, Any] | None, analyses: bool) -> Iterator[Html]:
    baselines = [name for name, p in probes.items() if p.trained.meta["method"] == "source_only"]
    adapted = next((name for name in probes if name not in baselines), next(iter(probes)))
    baseline = next((name for name in baselines if name != adapted), None)
    if verdict is None:
        main, results = probes[adapted], results_of(probes[adapted].trained.path)
        estimate = (results.get("verdict") or {}).get("estimate")
        verdict = judge(
            main, probes[baseline] if baseline else None, results.get("guard"), estimate
        )
    checkpoint = probes[adapted].trained.path
    used = [chosen_model(checkpoint.parent).sentence] if "chosen" in results_of(checkpoint) else []
    yield _verdict(verdict, f"{adapted} against {baseline or 'no baseline'}", used)

    probes = {name: probes[name] for name in (*baselines, *probes)}
    yield _section(
        "Target images",
        f"Uncertainty is the entropy of {adapted}, from 0 (dark) to 1 (bright).",
        *gallery(probes, adapted),
    )
    yield from _scores(probes)
    yield from _losses(probes)
    if analyses:
        yield from _convergence(probes)
        yield from _analyses(probes)
    about = [
        [name, p.trained.path, p.trained.meta["seed"], p.trained.meta["iteration"]]
        for name, p in probes.items()
    ]
    yield from _plan(probes[adapted])
    yield _section("Runs", "", table(["run", "checkpoint", "seed", "iteration"], about))


def _section(title: str, note: str, *content: Html) -> Html:
    return tag("section", tag("h2", title), tag("p", note, class_="note"), *content)


def _figure(title: str, note: str, figure: Any) -> Html:
    return _section(title, note, picture(figure, title))


def _verdict(verdict: Mapping[str, Any], compared: str, used: Sequence[str]) -> Html:
    heading, *sentences = explain(verdict)
    parts = [
        tag("h2", heading),
        tag("p", compared, class_="note"),
        *(tag("p", s) for s in (*sentences, *used)),
    ]
    if images := verdict.get("to_label"):
        listed = tag("ol", *(tag("li", image) for image in images))
        parts.append(tag("details", tag("summary", "Images to label"), listed))
    return tag("section", *parts, id="verdict", class_=verdict["status"].replace(" ", "-"))


def _plan(probe: Probe) -> Iterator[Html]:
    if (file := probe.trained.path.with_name("plan.json")).is_file():
        reasons = json.loads(file.read_bytes())["reasons"]
        yield _section("The plan", "", table(["subject", "decision"], reasons.items()))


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
    note = "In percent, on the labelled target. The first row leaves out classes with no label."
    yield _section("Scores by class", note, table(["", *probes], rows))


def _cell(score: float, metric: str) -> str:
    dice = f" (Dice {200 * score / (100 + score):.1f})" if metric.endswith("IoU") else ""
    return "–" if math.isnan(score) else f"{score:.1f}{dice}"


def _losses(probes: _Probes) -> Iterator[Html]:
    losses = {name: history.loss_curves(p.trained.path.parent) for name, p in probes.items()}
    if logged := {name: curves for name, curves in losses.items() if curves}:
        yield _figure("Loss curves", "Each term before its weight.", figures.lines(logged))


def _convergence(probes: _Probes) -> Iterator[Html]:
    curves = {name: history.checkpoint_curves(probe) for name, probe in probes.items()}
    titles = {"score": "target score, %", "changed": "predictions unlike the final ones, %"}
    panels = {
        title: {n: c[key] for n, c in curves.items() if key in c} for key, title in titles.items()
    }
    yield _figure(
        "Convergence",
        "At the checkpoints that each run kept; default_hooks.checkpoint.snapshots keeps more.",
        figures.lines({title: lines for title, lines in panels.items() if lines}),
    )
    weights = {n: {k: c[k] for k in c if k not in titles} for n, c in curves.items()}
    if of_alda := {name: lines for name, lines in weights.items() if lines}:
        yield _figure(
            "ALDA's weights of pseudo-labels",
            "The mean ξ. In theory it is ½ for right ones and 0 for wrong ones.",
            figures.lines(of_alda),
        )


def _analyses(probes: _Probes) -> Iterator[Html]:
    targets = {name: probe.target for name, probe in probes.items()}
    first = next(iter(probes.values()))
    yield _figure(
        "Confidence", "A confident model may still be wrong.", figures.confidence_histogram(targets)
    )
    if paired := {name: samples for name, samples in targets.items() if samples.votes.shape[1] > 1}:
        yield _figure(
            "Agreement of the two heads",
            "For each class of the first head, the shares of the second head's classes.",
            figures.head_agreement(paired, first.trained.classes),
        )
    yield _figure(
        "Singular values",
        "Of the target's features. A slow fall means that more directions are in use.",
        figures.singular_values(targets),
    )
    if probes := {name: probe for name, probe in probes.items() if probe.data.has_source}:
        yield from _domains(probes)


def _domains(probes: _Probes) -> Iterator[Html]:
    first = next(iter(probes.values()))
    per_image = len(first.target.features) // len(first.chosen(first.data.target))
    distances = {
        name: figures.proxy_a_distance(probe.source.features, probe.target.features, per_image)
        for name, probe in probes.items()
    }
    yield _figure(
        "Proxy A-distance",
        "At 2 a linear classifier always tells the domains' features apart, and at 0 it cannot.",
        figures.bars(distances, "2(1 − 2ε)", 2),
    )
    domains = {name: (probe.source, probe.target) for name, probe in probes.items()}
    yield _figure("t-SNE", "The features, by domain.", figures.embedding(domains))
