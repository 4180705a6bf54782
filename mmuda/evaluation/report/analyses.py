"""The sections with the papers' analyses."""

from collections.abc import Iterator, Mapping
from typing import Any

from mmuda.evaluation.probe import Probe
from mmuda.evaluation.report import figures, history
from mmuda.evaluation.report.page import Html, picture, section

_Probes = Mapping[str, Probe]


def analyses_of(probes: _Probes) -> Iterator[Html]:
    yield from _losses(probes)
    yield from _convergence(probes)
    yield from _target(probes)


def _figure(title: str, note: str, figure: Any) -> Html:
    return section(title, note, picture(figure, title))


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


def _target(probes: _Probes) -> Iterator[Html]:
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
