"""Some target images, with what each run makes of them."""

from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np
import torch
from matplotlib import colormaps
from scipy.special import entr

from mmuda.datasets.scenes import picture_of, short_name
from mmuda.datasets.transforms import read_labels
from mmuda.evaluation.probe import Probe
from mmuda.evaluation.report.page import Html, picture, table, tag
from mmuda.io.overlays import outlined
from mmuda.losses import entropy
from mmuda.models.inference import predict_logits
from mmuda.models.rows import Rows, gathered

_WIDTH = 200
_TALLEST = 3  # times the usual width. A taller picture is made narrower.
_RANKED_REGIONS = 16


def gallery(probes: Mapping[str, Probe], adapted: str) -> list[Html]:
    """The worst images, the least certain and some others, as the run named `adapted` sees them."""
    main = probes[adapted]
    segments, data = main.trained.task == "segmentation", main.data
    count = 3 if segments else 6
    groups = []
    if val := data.val_regions:
        ranked = len(val) if val is data.val else _RANKED_REGIONS
        scores = main.tallies(val, ranked).image_scores(main.headline)
        worst = np.array(main.chosen(val, ranked))[np.argsort(scores, kind="stable")[:count]]
        groups.append(("The worst labelled images", "val_regions", worst.tolist()))
    chosen = np.array(main.chosen(data.target))
    doubt = entr(main.target.probabilities).sum(1).reshape(len(chosen), -1).mean(1)
    unsure = chosen[np.argsort(-doubt, kind="stable")[:count]].tolist()
    others = [index for index in main.chosen(data.target, count) if index not in unsure]
    groups += [
        ("The least certain images", "target", unsure),
        ("Other images", "target", others),
    ]
    parts = []
    for title, role, indices in groups:
        header = ["image", *["true label"] * (role != "target"), *probes, "uncertainty"]
        if rows := [_row(probes, adapted, role, index) for index in indices]:
            parts += [tag("h3", title), table(header, rows)]
    return [*parts, _legend(main)] if segments else parts


@torch.no_grad()
def _row(probes: Mapping[str, Probe], adapted: str, role: str, index: int) -> list[object]:
    # Each run reads the image in its own way: one may invert it, and another not.
    datasets = {run: getattr(probe.data, role) for run, probe in probes.items()}
    trained, info = probes[adapted].trained, datasets[adapted].get_data_info(index)
    segments, image, name = trained.task == "segmentation", picture_of(info), short_name(info)
    width, height = _shown_size(image.shape[0] / image.shape[1], _WIDTH if segments else 96)
    size = (2 * width, 2 * height)
    image = cv2.resize(np.ascontiguousarray(image), size, interpolation=cv2.INTER_AREA)

    def painted(ids: np.ndarray, description: str) -> Html:
        ids = cv2.resize(ids, size, interpolation=cv2.INTER_NEAREST_EXACT)
        return picture(outlined(image, ids, trained.palette, trained.classes), description, width)

    row: list[object] = [tag("div", picture(image, name, width), tag("p", name, class_="note"))]
    if info.get("seg_map_path"):
        row.append(painted(read_labels(info), "true label"))
    elif "listed_label" in info:
        row.append(trained.classes[info["listed_label"]])
    seen = {run: _predict(probe, datasets[run], index) for run, probe in probes.items()}
    for run, (confidence, best, _) in seen.items():
        shown = f"{trained.classes[best.flat[0]]} ({confidence.flat[0]:.0%})"
        row.append(painted(best.astype(np.uint8), run) if segments else shown)
    doubt = seen[adapted][2]
    heat = colormaps["magma"](cv2.resize(doubt, size, interpolation=cv2.INTER_AREA), bytes=True)
    heat = heat[..., :3]
    return [*row, picture(heat, "uncertainty", width) if segments else f"{doubt.flat[0]:.2f}"]


def _shown_size(tallness: float, usual_width: int) -> tuple[int, int]:
    """The width and height of a picture of an image that is `tallness` times as high as wide."""
    height = min(usual_width * tallness, usual_width * _TALLEST)
    return max(round(height / tallness), 1), max(round(height), 1)


def _predict(probe: Probe, dataset: Any, index: int) -> list[np.ndarray]:
    """Maps of the top probability, the class and the entropy. A classifier's are 1 × 1."""
    model, (batch,) = probe.trained.model, probe.batches(dataset, [index])
    inputs = model.data_preprocessor(batch, False)["inputs"]
    if inputs.ndim == 5:  # ten crops, whose probabilities the model averages
        logits = Rows.of(model(inputs).clamp(1e-30).log()[..., None, None])
    else:
        logits = predict_logits(model, inputs)
    strips = ((*strip.softmax(1).max(1), entropy(strip)) for strip in logits.strips())
    return [whole[0].cpu().numpy() for whole in gathered(strips, logits.shape[2])]


def _legend(probe: Probe) -> Html:
    keys = (
        tag(
            "span",
            tag("span", "■ ", style="color: rgb({:d}, {:d}, {:d})".format(*colour)),
            f"{name}\u2003",
        )
        for name, colour in zip(probe.trained.classes, probe.trained.palette, strict=False)
    )
    return tag("p", *keys)
