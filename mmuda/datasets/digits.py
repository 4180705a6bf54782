"""MNIST, USPS and SVHN, read from their downloads into memory."""

import gzip
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from mmuda.datasets.class_base import ClassDataset, Listing
from mmuda.datasets.class_transforms import LoadLabel, PackImage
from mmuda.io.locating import find_entry
from mmuda.registry import DATASETS
from mmuda.utils.errors import UserError

_Arrays = tuple[np.ndarray, np.ndarray | None]  # grey or RGB bytes, and digits


@DATASETS.register_module()
class Digits(ClassDataset):
    """Images come at `size` × `size`, so the pipeline needs no step to load or resize them."""

    FOLDERS = ("digits",)
    DOMAINS = {"mnist": ("m",), "usps": ("u",), "svhn": ("s",)}
    SIZES = {"mnist": (60000, 10000), "usps": (7291, 2007), "svhn": (73257, 26032)}

    def __init__(self, size: int = 28, colour: bool = False, **kwargs: Any) -> None:
        self.size, self.colour = size, colour
        super().__init__(**kwargs)
        self.is_ready_made = all(
            isinstance(step, LoadLabel) or (isinstance(step, PackImage) and not step.ten_crop)
            for step in self.pipeline.transforms
        )

    @property
    def files(self) -> Sequence[str]:
        return list(map(str, self._files))

    def read_listing(self) -> Listing:
        self._files = self._locate()
        read = {"mnist": _read_mnist, "usps": _read_usps, "svhn": _read_svhn}[self.domain]
        try:
            images, digits = read(self._files)
            if digits is not None and (len(digits) != len(images) or set(digits) - {*range(10)}):
                raise ValueError("it must have one digit for each image")
        except (OSError, EOFError, ValueError, KeyError, zlib.error) as error:
            named = " and ".join(self.files)
            raise UserError(f"Cannot read {named}: {error}. Download it again.") from error
        self.images = self._converted(images)
        paths = [f"{self.domain}/{self.split}/{index}" for index in range(len(images))]
        if digits is None or not self.labelled:
            return Listing(paths)
        return Listing(paths, [str(int(digit)) for digit in digits], list("0123456789"))

    def get_data_info(self, index: int) -> dict[str, Any]:
        image = self.images[index].copy()
        shape = image.shape[:2]
        return super().get_data_info(index) | dict(img=image, img_shape=shape, ori_shape=shape)

    def batch(self, indices: Sequence[int]) -> dict[str, torch.Tensor]:
        """What collating these samples gives when `is_ready_made`."""
        images = torch.from_numpy(self.images[indices]).view(len(indices), self.size, self.size, -1)
        labels = {"labels": torch.from_numpy(self.labels[indices])} if self.labelled else {}
        return {"inputs": images.permute(0, 3, 1, 2).contiguous(), **labels}

    def _locate(self) -> list[Path]:
        train = self.split == "train"
        mnist = [f"{'train' if train else 't10k'}-{kind}-ubyte.gz" for kind in _MNIST_FILES]
        place, names = {
            "mnist": ("MNIST/raw", mnist if self.labelled else mnist[:1]),
            "usps": ("USPS", ["usps.bz2" if train else "usps.t.bz2"]),
            "svhn": ("SVHN", [f"{self.split}_32x32.mat"]),
        }[self.domain]
        folder = find_entry(self.root, self.domain)
        folder = folder / "raw" if (folder / "raw").is_dir() else folder
        files = [find_entry(folder, name, Path(name).stem) for name in names]  # or unpacked
        if absent := [file.name for file in files if not file.is_file()]:
            self.refuse(f"has no {absent[0]}", [f"{place}/{name}" for name in names], folder)
        return files

    def _converted(self, images: np.ndarray) -> np.ndarray:
        """Grey, or BGR as mmcv has it."""
        if images.shape[1:] == (self.size, self.size) and not self.colour:
            return images
        mode, size = "RGB" if self.colour else "L", (self.size, self.size)
        converted = (Image.fromarray(image).convert(mode) for image in images)
        resized = np.array([image.resize(size, Image.Resampling.BILINEAR) for image in converted])
        return resized[..., ::-1].copy() if self.colour else resized


_MNIST_FILES = ("images-idx3", "labels-idx1")


def _read_mnist(files: Sequence[Path]) -> _Arrays:
    return _read_idx(files[0], axes=3), _read_idx(files[1], axes=1) if files[1:] else None


def _read_idx(file: Path, axes: int) -> np.ndarray:
    content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    magic, *shape = np.frombuffer(content, ">u4", 1 + axes)
    if magic != 0x800 + axes:
        raise ValueError("it is not an IDX file of bytes")
    return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)


def _read_usps(files: Sequence[Path]) -> _Arrays:
    from sklearn.datasets import load_svmlight_file

    pixels, labels = load_svmlight_file(str(files[0]), n_features=256, zero_based=False)
    images = np.rint((pixels.toarray().clip(-1, 1) + 1) * 127.5).astype(np.uint8)
    return images.reshape(-1, 16, 16), labels - 1


def _read_svhn(files: Sequence[Path]) -> _Arrays:
    from scipy.io import loadmat, matlab

    try:
        content = loadmat(files[0])
    except (matlab.MatReadError, IndexError, TypeError) as error:
        raise ValueError("it is not a MATLAB file of cropped digits") from error
    return np.moveaxis(content["X"], -1, 0), content["y"].ravel() % 10  # 10 means 0
