"""Undoing an adaptation that looks harmful, judged without any target label."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from mmengine import print_log
from torch import Tensor, nn

from mmuda.engine.config import require_count
from mmuda.losses import ignored_label
from mmuda.methods import Batch, LabelledBatch, Network
from mmuda.utils import ranks
from mmuda.utils.progress import tracked

_FAR = 0.5  # as a mean of `_log_ratios`; with two classes, the rarer is off by a factor of nearly 3
_RARE = 1e-3  # Fractions below this count as about equal.


class _Predictions(NamedTuple):
    """Per cell of a probe. A cell with no label has a negative one."""

    classes: Tensor
    confidence: Tensor
    labels: Tensor


class Guard:
    """Compares a stage's last weights with its first, and keeps as much of the change as passes.

    Args:
        max_overturned: the largest allowed fraction of confident target predictions that change
            class, averaged over classes. Confident means above the class's median.
        max_source_drop: the largest allowed fall of mean class accuracy on the source.
        blends: the fractions of the change to try, in this order. If none passes, none is kept.
        probe: the most images of each domain to judge by.
        allow_rescue: pass a change that overturns more, if the target's predicted class fractions
            were far from the source's and the change brings them at least halfway there.
        max_area_change: where the stage has no source, the factor by which a segmentor's classes
            may grow or shrink.
    """

    def __init__(
        self,
        max_overturned: float = 0.15,
        max_source_drop: float = 0.05,
        blends: Sequence[float] = (1, 0.5),
        probe: int = 64,
        allow_rescue: bool = False,
        max_area_change: float = 2.0,
    ) -> None:
        require_count("guard.probe", probe)
        if not all(0 <= share <= 1 for share in (max_overturned, max_source_drop, *blends)):
            raise ValueError("the guard's limits and blends are shares from 0 to 1")
        self.limits = {"overturned": max_overturned, "source_drop": max_source_drop}
        self.blends, self.probe, self.allow_rescue = blends, probe, allow_rescue
        self.max_area_change = max_area_change
        self._first: dict[str, Tensor] = {}
        self.report: dict[str, Any] | None = None

    def start(self, model: nn.Module) -> None:
        self._first = {key: value.clone() for key, value in _changing(model).items()}

    def state_dict(self) -> dict[str, Any]:
        return {"first": self._first, "report": self.report}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._first, self.report = state["first"], state["report"]

    @torch.no_grad()
    def judge(self, net: Network, probe: Mapping[str, Sequence[Batch]]) -> None:
        """Leaves the network with the weights that are kept."""
        weights = _changing(net.model.eval())
        last = {key: value.clone() for key, value in weights.items()}

        def blend(share: float) -> None:
            for key, value in weights.items():
                value.copy_(self._first[key].to(value).lerp(last[key], share))

        def predictions(share: float) -> dict[str, _Predictions]:
            blend(share)
            return {domain: _predict(net, batches) for domain, batches in probe.items()}

        old, trials = predictions(0), []
        limits = self._limits(net, has_source="source" in old)
        for share in self.blends:
            new = predictions(share)
            signals = {"overturned": _overturned(old["target"], new["target"])}
            if "source_drop" in limits:
                before, after = (_class_accuracy(own["source"]) for own in (old, new))
                signals["source_drop"] = before - after
            if "area_change" in limits:
                signals["area_change"] = (
                    _log_ratios(old["target"], new["target"]).max().exp().item()
                )
            trials.append({"share": share, **signals})
            failed = {name for name, limit in limits.items() if not signals[name] <= limit}
            if self.allow_rescue and "source" in old and failed == {"overturned"}:
                before, after = (
                    _log_ratios(old["source"], own["target"]).mean().item() for own in (old, new)
                )
                trials[-1]["is_rescue"] = before > _FAR and after < before / 2
            if not failed or trials[-1].get("is_rescue"):
                kept = share
                break
        else:
            kept = 0.0
            blend(kept)
        verdict = "kept" if kept == 1 else "blended" if kept else "fell_back"
        self.report = {"verdict": verdict, "share": kept, "limits": limits, "trials": trials}
        self._first = {}
        print_log(_explain(self.report), "current", logging.INFO if kept == 1 else logging.WARNING)

    def _limits(self, net: Network, has_source: bool) -> dict[str, float]:
        if has_source:
            return self.limits
        areas = {"area_change": self.max_area_change} if net.model.task == "segmentation" else {}
        return {"overturned": self.limits["overturned"], **areas}


def _changing(model: nn.Module) -> dict[str, Tensor]:
    frozen = {name for name, weight in model.named_parameters() if not weight.requires_grad}
    state = model.state_dict()
    return {k: v for k, v in state.items() if k not in frozen and v.is_floating_point()}


def _predict(net: Network, batches: Sequence[Batch]) -> _Predictions:
    rows = []
    for batch in tracked(batches, "Guard: comparing weights"):
        logits = net.predict(batch)
        heads = len(net.heads) if net.model.task == "segmentation" else 1  # from a sum to a mean
        confidence, classes = (logits / heads).softmax(1).max(1)
        labels, valid = torch.full_like(classes, -1), torch.ones_like(classes, dtype=torch.bool)
        if isinstance(batch, LabelledBatch):
            labels = _at_cells(batch.labels, classes)
            labels = labels.masked_fill(labels == ignored_label(len(net.classes)), -1)
            if (layer := getattr(net.model, "label_layer", None)) is not None:
                # A rim that moves within its object overturns no class.
                labels = labels.new_tensor([*layer.table.shown.tolist(), -1])[labels]
        if batch.valid is not None:
            valid = _at_cells(batch.valid, classes)
        rows.append([cells[valid].cpu() for cells in (classes, confidence, labels)])
    rows = [row for of_rank in ranks.gathered(rows) for row in of_rank]
    return _Predictions(*map(torch.cat, zip(*rows, strict=True)))


def _at_cells(values: Tensor, cells: Tensor) -> Tensor:
    maps = torch.atleast_3d(values[:, None] if values.ndim == 1 else values)[:, None]
    return F.interpolate(maps.float(), cells.shape[1:])[:, 0].to(values.dtype)


def _overturned(old: _Predictions, new: _Predictions) -> float:
    shares = []
    for index in old.classes.unique():
        of_class = old.classes == index
        sure = of_class & (old.confidence >= old.confidence[of_class].median())
        shares.append((new.classes[sure] != index).double().mean())
    return torch.stack(shares).mean().item()


def _log_ratios(source: _Predictions, target: _Predictions) -> Tensor:
    """For each class, the absolute log-ratio between the fractions that the two give it."""
    count = 1 + int(max(source.classes.max(), target.classes.max()))
    first, second = (
        p.classes.bincount(minlength=count) / len(p.classes) + _RARE for p in (source, target)
    )
    return (first / second).log().abs()


def _class_accuracy(source: _Predictions) -> float:
    present = source.labels[source.labels >= 0].unique()
    hits = [(source.classes[source.labels == index] == index).double().mean() for index in present]
    return float(sum(hits) / max(len(hits), 1))


def _explain(report: Mapping[str, Any]) -> str:
    outcome = {
        "kept": "The adapted weights are kept; that does not show that they are better.",
        "blended": f"Only {report['share']:.0%} of the adaptation is kept.",
        "fell_back": "Falling back to the weights from before the adaptation.",
    }[report["verdict"]]
    return " ".join(["Guard:", *map(_finding, report["trials"]), outcome])


def _finding(trial: Mapping[str, Any]) -> str:
    text = (
        f"{trial['share']:.0%} of the change overturns {trial['overturned']:.1%} of the confident "
        "target predictions"
    )
    if "source_drop" in trial:
        text += f" and costs {100 * trial['source_drop']:.1f} points on the source"
    if "area_change" in trial:
        text += f" and changes no class's area by more than {trial['area_change']:.1f} times"
    rescue = " It makes the target's class fractions like the source's."
    return f"{text}.{rescue * trial.get('is_rescue', 0)}"
