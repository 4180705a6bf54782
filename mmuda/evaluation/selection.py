"""`--select`: choosing among models by a label-free score."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.evaluator import Evaluator

from mmuda.evaluation import label_free
from mmuda.evaluation.probe import Probe
from mmuda.files import StrPath, write_json
from mmuda.models.feature_cache import sharing_features
from mmuda.runs.checkpoints import checkpoints_in, read_checkpoint, write_checkpoint
from mmuda.runs.results import RESULTS, read_results
from mmuda.runs.run_data import RunData
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError, some
from mmuda.utils.names import LABEL_FREE_SCORES
from mmuda.utils.progress import tracked

SNAPSHOTS = 4


def _dev(probe: Probe) -> float:
    if probe.data.source_is_gone:
        raise UserError(
            f"DEV needs the source images of {probe.trained.path}, which cannot be read. Put them "
            "back, or select by another score."
        )
    if probe.data.held_out is None:
        raise UserError(
            f"DEV needs source images that {probe.trained.path} did not train on. Train with "
            "train_dataloader.source.hold_out=N, or select by another score."
        )
    held = probe.labelled(probe.data.held_out)
    own = np.take_along_axis(held.probabilities, held.labels[:, None], 1)[:, 0]
    weights = label_free.importance_weights(
        probe.source.features, probe.target.features, held.features
    )
    return label_free.dev(-np.log(own.clip(1e-12)), weights)


_OF_ONE_MODEL: dict[str, Callable[[Probe], float]] = {
    "entropy": lambda probe: label_free.entropy(probe.target.probabilities),
    "information": lambda probe: label_free.information(probe.target.probabilities),
    "bnm": lambda probe: label_free.bnm(probe.target.probabilities),
    "snd": lambda probe: label_free.snd(probe.target.probabilities),
    "dev": _dev,
    "class_ami": lambda probe: label_free.class_ami(
        probe.target.probabilities, probe.target.features
    ),
    "mixval": lambda probe: label_free.mixval(*probe.mixes()),
}


def require_score(name: str) -> None:
    if name not in ("last", *LABEL_FREE_SCORES):
        raise UserError(f"--select is last or one of {some(LABEL_FREE_SCORES, 9)}, not {name!r}.")


def label_free_scores(
    candidates: Sequence[StrPath], names: Sequence[str]
) -> dict[str, list[float]]:
    """Each named score of each checkpoint or work folder. They must share their target."""
    scores: dict[str, list[float]] = {name: [] for name in names}
    probabilities, data = [], dict[Path, RunData]()
    with sharing_features():
        for candidate in candidates:
            trained = Trained(candidate, cached=True)
            probe = Probe(trained, data.setdefault(trained.path.parent, RunData(trained)))
            probabilities.append(probe.target.probabilities)
            for name in scores.keys() - {"ensv"}:
                scores[name].append(_OF_ONE_MODEL[name](probe))
            data = {trained.path.parent: probe.data}
    if len({rows.shape for rows in probabilities}) > 1:
        raise UserError(f"{some(candidates)} differ in their classes or target images.")
    return scores | ({"ensv": label_free.ensv(probabilities)} if "ensv" in scores else {})


def select_among(candidates: Sequence[StrPath], score: str) -> tuple[Path, dict[Path, float]]:
    """The best candidate, the latest of equals, and every one's score."""
    require_score(score)
    values = [0.0] * len(candidates)
    if score != "last":
        values = label_free_scores(candidates, [score])[score]
    scores = dict(zip(map(Path, candidates), values, strict=True))
    return max(reversed(scores), key=scores.__getitem__), scores


def select(run: StrPath, score: str) -> dict[str, Any]:
    """Make the best of a finished run's checkpoints its result, and return `results.json`."""
    folder = Path(run)
    results, checkpoints = read_results(folder), checkpoints_in(folder)
    if not (results and checkpoints):
        raise UserError(f"{folder} holds no finished run. Give a work folder.")
    last_metrics = results.pop("selection", {}).get("last_metrics", results["metrics"])
    with sharing_features():
        best, scores = select_among(checkpoints, score)
        metrics = last_metrics
        if last_metrics and best != checkpoints[-1]:
            metrics = metrics_of(Probe(Trained(best, cached=True)))
    if best != checkpoints[-1]:
        write_checkpoint(best, read_checkpoint(best))  # A slim snapshot becomes whole.
    if best.name != results["checkpoint"] and results.pop("verdict", None):
        results["chosen"]["because"] = "it was chosen when another checkpoint of the run was judged"
    results |= {"checkpoint": best.name, "selected_by": score, "metrics": metrics}
    if score != "last":
        by_name = {path.name: value for path, value in scores.items()}
        results["selection"] = {"scores": by_name, "last_metrics": last_metrics}
    write_json(folder / RESULTS, results)
    return results


def metrics_of(probe: Probe) -> dict[str, Any]:
    """On the run's validation data, as its evaluator gives them."""
    evaluator, val = Evaluator(probe.trained.stored("val_evaluator")), probe.data.val
    evaluator.dataset_meta = val.metainfo
    with torch.no_grad():
        for batch in tracked(probe.batches(val, range(len(val))), "Scoring"):
            evaluator.process(probe.trained.model.test_step(batch), batch)
    return evaluator.evaluate(len(val))
