"""How much of each class each sample of a data set has, read once and cached."""

import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import numpy as np
from mmengine import print_log
from torch.utils.data import ConcatDataset, Subset

from mmuda.datasets.transforms import read_labels
from mmuda.files import cache_folder, replacing
from mmuda.io.masks import IGNORE
from mmuda.utils import ranks
from mmuda.utils.errors import UserError
from mmuda.utils.progress import tracked


def class_counts(dataset: Any) -> np.ndarray:
    """Samples × class ids, and a last column for IGNORE: pixels, or 1 for an image's class."""
    if isinstance(dataset, Subset):
        return class_counts(dataset.dataset)[dataset.indices]
    if isinstance(dataset, ConcatDataset):
        return np.concatenate([class_counts(part) for part in dataset.datasets])
    if hasattr(dataset, "labels"):
        return dataset.labels[:, None] == np.arange(len(dataset.metainfo["classes"]) + 1)
    return ranks.on_first(lambda: _counts_in_masks(dataset))


def _counts_in_masks(dataset: Any) -> np.ndarray:
    indices = range(len(dataset))
    cached = cache_folder() / f"class-counts-{_fingerprint(dataset)}.npy"
    if cached.is_file():
        return np.load(cached)

    def classes_in(index: int) -> np.ndarray:
        labels = read_labels(dataset.get_data_info(index))
        return cv2.calcHist([labels], [0], None, [IGNORE + 1], [0, IGNORE + 1]).ravel()

    # Threads will do: the decoders release the interpreter's lock.
    with ThreadPoolExecutor() as pool:
        rows = tracked(pool.map(classes_in, indices), "Reading masks", len(indices))
        counts = np.stack(list(rows))
    try:
        with replacing(cached) as scratch, scratch.open("wb") as file:
            np.save(file, counts)
    except (OSError, UserError) as error:
        print_log(f"Class statistics are not cached: {error}. Set XDG_CACHE_HOME.", "current")
    return counts


def _fingerprint(dataset: Any) -> str:
    """Changes when a mask file, the order of the files or the meaning of their values does."""
    digest = hashlib.sha256()
    for index in range(len(dataset)):
        info = dataset.get_data_info(index)
        path = os.path.abspath(info["seg_map_path"])
        stat = os.stat(path)
        meaning = info.get("mask_format") or (info.get("label_map"), info.get("reduce_zero_label"))
        place = info.get("page"), info.get("window")
        digest.update(repr((path, stat.st_size, stat.st_mtime_ns, meaning, place)).encode())
    return digest.hexdigest()[:32]
