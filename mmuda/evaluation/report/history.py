"""How a run went, from its logs and the checkpoints that it kept."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from mmuda.engine.config import stage_configs
from mmuda.evaluation.probe import Probe
from mmuda.losses import trust
from mmuda.models import Discriminator
from mmuda.runs.checkpoints import checkpoints_in
from mmuda.runs.run_data import spread
from mmuda.runs.trained import Trained

Curves = dict[str, dict[int, float]]

_CHECKPOINTS = 8
_SCORED_IMAGES = {"segmentation": 100, "classification": 2000}
_SCORED_REGIONS = 16  # of scenes, which would take long to score whole


def loss_curves(work_dir: Path) -> Curves:
    """Each logged term. Where a resumed run repeats iterations, its values count."""
    curves: Curves = defaultdict(dict)
    for log in sorted(work_dir.glob("*/vis_data/scalars.json")):
        for line in log.read_bytes().splitlines():
            with suppress(ValueError):  # a killed run's last line
                record = json.loads(line)
                for key in [key for key in record if "loss" in key]:
                    curves[key][record["step"]] = record[key]
    return {key: dict(sorted(curve.items())) for key, curve in curves.items()}


def checkpoint_curves(final: Probe) -> Curves:
    """By iteration: `changed` target predictions; with labels, the `score` and ALDA's weights."""
    curves: Curves = defaultdict(dict)
    val = final.data.val_regions
    scored = _SCORED_IMAGES[final.trained.task] if val is final.data.val else _SCORED_REGIONS
    paths = checkpoints_in(final.trained.path.parent)
    paths = paths if final.trained.path in paths else [final.trained.path]
    for path in (paths[index] for index in spread(len(paths), _CHECKPOINTS)):
        is_final = path == final.trained.path
        probe = final if is_final else Probe(Trained(path, cached=True), final.data)
        values = {"changed": 100 * np.mean(probe.target.predicted != final.target.predicted)}
        if val:
            values["score"] = probe.tallies(val, scored).labelled_score(final.headline)
        for name, value in (values | _alda_weights(probe)).items():
            curves[name][probe.trained.meta["iteration"]] = float(value)
    return curves


@torch.no_grad()
def _alda_weights(probe: Probe) -> dict[str, float]:
    """The mean ξ of `right` and of `wrong` pseudo-labels; with no labels, of `all`."""
    *_, stage = stage_configs(probe.trained.stored("train_cfg")).values()
    method = stage.method.get("host") or stage.method
    saved = probe.trained.method_state.items()
    weights = {k.rpartition("discriminator.")[2]: v for k, v in saved if "discriminator." in k}
    if (
        not weights
        or method.type != "ALDA"
        or method.get("adversary", "correcting") != "correcting"
    ):
        return {}
    hidden, channels = weights["0.weight"].shape
    discriminator = Discriminator(channels, hidden, probe.trained.model.num_classes).eval()
    discriminator.load_state_dict(weights)
    samples = probe.labelled(probe.data.val) if probe.data.val else probe.target
    verdicts = discriminator(torch.from_numpy(samples.features))
    xi = trust(verdicts, torch.from_numpy(samples.predicted)).numpy()
    right = samples.predicted == samples.labels
    groups = {"right": xi[right], "wrong": xi[~right]} if probe.data.val else {"all": xi}
    return {name: float(group.mean()) for name, group in groups.items() if group.size}
