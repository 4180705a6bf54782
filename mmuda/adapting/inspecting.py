"""Reading every file of some data sets, and noting all that is wrong."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from mmuda.datasets.images import read_image
from mmuda.datasets.masks import IGNORE
from mmuda.datasets.pairing import is_named_as_mask
from mmuda.datasets.transforms import LoadMask, read_labels
from mmuda.errors import UserError, some
from mmuda.files import list_files

UNLABELLED = "(unlabelled)"
_UNREAD_ENDINGS = (".gif", ".heic", ".heif", ".avif", ".jxl", ".jp2", ".jfif", ".dcm", ".dng")
_MASK_FOLDERS = {"labels", "masks", "annotations", "gt"}


@dataclass
class Findings:
    """`problems` stop training and `warnings` do not. The rest is by role: source, target, val."""

    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    sizes: dict[str, list[tuple[int, int]]] = field(default_factory=dict)  # height, width
    shares: dict[str, dict[str, float]] = field(default_factory=dict)
    sheet: Path | None = None

    def summary(self) -> str:
        """All but the problems."""
        lines = [
            f"{role}: {len(sizes)} images, "
            + " to ".join(dict.fromkeys(f"{w}×{h}" for h, w in (min(sizes), max(sizes))))
            for role, sizes in self.sizes.items()
            if sizes
        ]
        if names := list(dict.fromkeys(name for shares in self.shares.values() for name in shares)):
            width = max(map(len, names))
            lines += ["", " " * width + "".join(f"{role:>9}" for role in self.shares)]
            lines += [
                name.ljust(width) + "".join(f"{s.get(name, 0):9.2%}" for s in self.shares.values())
                for name in names
            ]
        lines += ["", *(f"Warning: {warning}" for warning in self.warnings)]
        return "\n".join([*lines, *([f"Contact sheet: {self.sheet}"] if self.sheet else [])])

    def refuse_problems(self) -> None:
        if self.problems:
            count = f"{len(self.problems)} problem{'s' * (len(self.problems) > 1)} in the data:"
            raise UserError("\n  ".join([count, *self.problems]))


class _Seen(NamedTuple):
    path: str
    problems: list[str]
    size: tuple[int, int] | None
    digest: bytes | None
    counts: dict[int, int]  # of pixels or images, by class id; −1 for no class


def inspect(datasets: Mapping[str, Any], findings: Findings) -> None:
    """`datasets` are by role."""
    seen = {role: _read_all(role, dataset) for role, dataset in datasets.items()}
    for role, files in seen.items():
        dataset = datasets[role]
        findings.problems += getattr(dataset, "problems", [])
        findings.problems += [problem for file in files for problem in file.problems]
        findings.sizes[role] = [file.size for file in files if file.size]
        _count_classes(role, dataset, files, findings)
        _note_strays(role, dataset, files, findings)
    in_source = {file.digest: file.path for file in seen.get("source", ()) if file.digest}
    findings.problems += [
        f"The validation image {file.path} is also in the source, as {in_source[file.digest]}. "
        "Remove one: scores on training images mean nothing."
        for file in seen.get("val", ())
        if file.digest in in_source
    ]
    findings.problems = list(dict.fromkeys(findings.problems))


def image_of(info: Mapping[str, Any]) -> np.ndarray:
    """RGB. The digits have no file of their own."""
    if "img" in info:
        return np.broadcast_to(np.atleast_3d(info["img"])[..., ::-1], (*info["img"].shape[:2], 3))
    return read_image(info["img_path"])


def _read_all(role: str, dataset: Any) -> list[_Seen]:
    def read(index: int) -> _Seen:
        info = dataset.get_data_info(index)
        return _read(info | {"seg_map_path": None} if role.startswith("target") else info)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        files = pool.map(read, range(len(dataset)))
        return list(tqdm(files, f"Reading the {role}", len(dataset), delay=2))


def _read(info: dict[str, Any]) -> _Seen:
    problems, size, digest, counts = [], None, None, {}
    try:
        image = image_of(info)
        size = image.shape[0], image.shape[1]
        digest = hashlib.sha256(np.ascontiguousarray(image).data).digest()
    except UserError as error:
        problems.append(str(error))
    if "listed_label" in info:
        counts = {info["listed_label"]: 1}
    elif info.get("seg_map_path"):
        try:
            ids = (
                LoadMask()(info | {"ori_shape": size})["gt_seg_map"] if size else read_labels(info)
            )
            totals = enumerate(np.bincount(ids.ravel()).tolist())
            counts = {-1 if index == IGNORE else index: total for index, total in totals if total}
        except UserError as error:
            problems.append(str(error))
    return _Seen(info["img_path"], problems, size, digest, counts)


def _count_classes(role: str, dataset: Any, files: list[_Seen], findings: Findings) -> None:
    totals: dict[int, int] = defaultdict(int)
    classes = list(dataset.metainfo["classes"])
    for file in files:
        for index, count in file.counts.items():
            totals[index] += count
        if unknown := [index for index in file.counts if index >= len(classes)]:
            findings.problems.append(
                f"The mask of {file.path} has the value {some(unknown)}, but there are only "
                f"{len(classes)} classes. Check the data set's classes."
            )
    if not totals:
        return
    names = dict(enumerate(classes)) | ({-1: UNLABELLED} if -1 in totals else {})
    whole = sum(totals.values())
    findings.shares[role] = {name: totals[index] / whole for index, name in names.items()}
    absent = [name for index, name in enumerate(classes) if not totals[index]]
    if role != "source":
        if len(absent) == len(classes):
            findings.problems.append(f"No pixel of the {role} is labelled. Check its masks.")
        return
    findings.classes = classes
    if len(classes) - len(absent) < 2:
        present = some(name for name in classes if name not in absent) or "none"
        findings.problems.append(
            f"The source needs two classes or more, and has {present}. Add some."
        )
    if absent:
        findings.warnings.append(
            f"The class {some(absent, 20)} never occurs in the source, and cannot be learnt. "
            "Check its mask value, or add images that have it."
        )


def _note_strays(role: str, dataset: Any, files: list[_Seen], findings: Findings) -> None:
    if spare := getattr(dataset, "spare_masks", None):
        findings.warnings.append(
            f"The {role}'s mask {some(spare, 3)} has no image, and is not used."
        )
    if not (files and os.path.isfile(files[0].path)):
        return
    folder = Path(os.path.commonpath([os.path.dirname(file.path) for file in files]))
    if unread := list_files(folder, _UNREAD_ENDINGS):
        findings.warnings.append(
            f"In {folder}, {some(unread, 3)} is not read. Save it as PNG or JPEG."
        )
    inside = (Path(file.path).relative_to(folder) for file in files if role == "target")
    if masks := [f for f in inside if is_named_as_mask(f) or _MASK_FOLDERS & set(f.parts[:-1])]:
        findings.warnings.append(
            f"In {folder}, {some(masks, 3)} is named like a mask, but would be trained on as a "
            "target image. Give a --target that holds images alone."
        )
