"""Some target images, with what each run makes of them."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np
import torch
from matplotlib import colormaps

from mmuda.analysis.page import Html, picture, table, tag
from mmuda.assessing.probe import Probe
from mmuda.datasets.palettes import overlay
from mmuda.losses import entropy

_WIDTH = 260


def gallery(probes: Mapping[str, Probe], adapted: str) -> list[Html]:
    """The uncertainty is that of the run named `adapted`."""
    main = probes[adapted]
    segments = main.trained.task == "segmentation"
    rows = []
    for index in main.chosen(main.data.target, 4 if segments else 8):
        seen = {name: _predict(probe, index) for name, probe in probes.items()}
        image, logits = seen[adapted]
        name = Path(main.data.target.get_data_info(index)["img_path"]).name
        row: list[object] = [
            tag(
                "div",
                picture(image, name, _WIDTH if segments else 96),
                tag("p", name, class_="note"),
            )
        ]
        for run, (_, own) in seen.items():
            if segments:
                ids = own.argmax(0).byte().numpy()
                ids = cv2.resize(ids, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
                row.append(picture(overlay(image, ids, main.trained.palette), run, _WIDTH))
            else:
                confidence, best = own.softmax(0).max(0)
                row.append(f"{main.trained.classes[best]} ({confidence:.0%})")
        doubt = entropy(logits[None])[0].numpy()
        heat = segments and colormaps["magma"](doubt, bytes=True)[..., :3]
        rows.append(
            [*row, f"{doubt:.2f}" if heat is False else picture(heat, "uncertainty", _WIDTH)]
        )
    parts = [table(["image", *probes, "uncertainty"], rows)]
    return [*parts, _legend(main)] if segments else parts


@torch.no_grad()
def _predict(probe: Probe, index: int) -> tuple[np.ndarray, torch.Tensor]:
    """The RGB image that the network is given, and its logits."""
    model = probe.trained.model
    (batch,) = probe.batches(probe.data.target, [index])
    image = batch["inputs"][0]
    image = (image[len(image) // 2 - 1] if image.ndim == 4 else image).expand(3, -1, -1)
    inputs = model.data_preprocessor(batch, False)["inputs"]
    segments = model.task == "segmentation"
    logits = model.encode_decode(inputs, []) if segments else model(inputs).clamp(1e-30).log()
    return image.flip(0).permute(1, 2, 0).byte().numpy(), logits[0].cpu()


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
