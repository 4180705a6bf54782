"""The papers' analyses, as matplotlib figures. Each argument maps a run's name to its data."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from mmuda.evaluation.label_free import domain_classifier
from mmuda.evaluation.probe import Samples
from mmuda.runs.run_data import spread

Curve = Mapping[int, float]

_POINTS = 400  # of each domain, for t-SNE
_NAMED_CLASSES = 35
_COLUMNS = 3


def confidence_histogram(targets: Mapping[str, Samples]) -> Figure:
    figure, (axes,) = _panels(1)
    tops = [samples.probabilities.max(1) for samples in targets.values()]
    shares = [np.full(len(top), 1 / len(top)) for top in tops]
    axes.hist(tops, np.linspace(0, 1, 11), weights=shares, label=list(targets))
    axes.set(xlabel="top probability", ylabel="share of the target")
    axes.legend()
    return figure


def head_agreement(targets: Mapping[str, Samples], classes: Sequence[str]) -> Figure:
    figure, panels = _panels(len(targets), height=4.2)
    for axes, (name, samples) in zip(panels, targets.items(), strict=True):
        first, second = samples.votes.T[:2]
        counts = np.zeros((len(classes),) * 2, np.float32)
        np.add.at(counts, (first, second), 1)
        axes.imshow(counts / counts.sum(1, keepdims=True).clip(1), cmap="Blues", vmin=0, vmax=1)
        title = f"{name}: {np.mean(first == second):.1%} agree"
        axes.set(title=title, xlabel="second head", ylabel="first head")
        if len(classes) <= _NAMED_CLASSES:
            names = [name[:20] for name in classes]
            axes.set_xticks(range(len(names)), names, rotation=90, size=6)
            axes.set_yticks(range(len(names)), names, size=6)
    return figure


def proxy_a_distance(source: np.ndarray, target: np.ndarray, rows_per_image: int = 1) -> float:
    """2(1 − 2ε) of a domain classifier's held-out error ε. An image's rows stay on one side."""
    count = min(len(source), len(target)) // rows_per_image
    domains = [
        rows.reshape(-1, rows_per_image, rows.shape[1])[spread(len(rows) // rows_per_image, count)]
        for rows in (source, target)
    ]
    if count < 2:
        return float("nan")
    fitted, held = ([np.vstack([*images[start::2]]) for images in domains] for start in (0, 1))
    classifier = domain_classifier(*fitted)
    error = np.mean([np.mean(classifier.predict(held[domain]) != domain) for domain in (0, 1)])
    return float(2 * (1 - 2 * error))


def bars(values: Mapping[str, float], label: str, limit: float) -> Figure:
    figure, (axes,) = _panels(1, height=1 + 0.4 * len(values))
    axes.bar_label(axes.barh(list(values), list(values.values())), fmt="%.2f", padding=3)
    axes.set(xlabel=label, xlim=(0, 1.12 * limit))
    axes.invert_yaxis()
    return figure


def singular_values(targets: Mapping[str, Samples]) -> Figure:
    spectra = {
        name: np.linalg.svd(s.features, compute_uv=False)[:32] for name, s in targets.items()
    }
    curves = {name: dict(enumerate(v / max(v[0], 1e-12), 1)) for name, v in spectra.items()}
    return lines({"over the largest": curves}, "singular value")


def embedding(domains: Mapping[str, tuple[Samples, Samples]]) -> Figure:
    figure, panels = _panels(len(domains))
    for axes, (name, pair) in zip(panels, domains.items(), strict=True):
        rows = [samples.features[spread(len(samples.features), _POINTS)] for samples in pair]
        both = np.vstack(rows)
        tsne = TSNE(
            perplexity=min(30, (len(both) - 1) / 3), max_iter=500, init="random", random_state=0
        )
        source, target = np.split(tsne.fit_transform(both), [len(rows[0])])
        for points, label in ((source, "source"), (target, "target")):
            axes.scatter(*points.T, s=6, alpha=0.6, label=label)
        axes.set(title=name, xticks=[], yticks=[])
        axes.legend()
    return figure


def lines(panels: Mapping[str, Mapping[str, Curve]], x_label: str = "iteration") -> Figure:
    """A panel for each key, with a line for each of its curves."""
    figure, all_axes = _panels(len(panels))
    for axes, (title, curves) in zip(all_axes, panels.items(), strict=True):
        drawn = [
            axes.plot(list(curve), list(curve.values()), marker="." if len(curve) < 40 else "")[0]
            for curve in curves.values()
        ]
        axes.set(title=title, xlabel=x_label)
        axes.legend(drawn, list(curves))
    return figure


def _panels(count: int, height: float = 3.2) -> tuple[Figure, list]:
    columns, rows = min(count, _COLUMNS), -(-count // _COLUMNS)
    figure = Figure((4.4 * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
