"""The labels that a teacher gave the target's images, each filed under its image's content."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform

from mmuda.io.masks import IGNORE
from mmuda.registry import TRANSFORMS
from mmuda.utils.errors import UserError

TAUGHT_FILES = f"{'[0-9a-f]' * 24}.npz"  # the glob of what `taught_file` names


def taught_file(folder: Path, image: np.ndarray) -> Path:
    """By content, so that pages, regions and moved folders need no names."""
    return folder / f"{hashlib.sha256(image.tobytes()).hexdigest()[:24]}.npz"


@TRANSFORMS.register_module()
class LoadTaught(BaseTransform):
    """It follows `LoadImage`, and loads the teacher's mask or class from `folder`."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    def transform(self, results: dict) -> dict:
        if not (file := taught_file(self.folder, results["img"])).is_file():
            raise UserError(
                f"{self.folder} has no label for {results['img_path']}, which has changed since "
                "the teacher saw it. Run `mmuda distill` again, with another --out."
            )
        with np.load(file) as stored:
            labels: Any = stored["labels"]
        if labels.ndim == 0:
            return results | {"labels": int(labels)}
        if (missing := results.get("missing")) is not None:
            labels = np.where(missing, np.uint8(IGNORE), labels)
        return results | {"gt_seg_map": labels, "seg_fields": ["gt_seg_map"]}
