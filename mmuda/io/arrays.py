"""NumPy's `.npy` files, as masks."""

from pathlib import Path

import numpy as np

from mmuda.io.raster import MAX_BANDS, Raster
from mmuda.utils.errors import UserError

ARRAY_ENDINGS = (".npy",)


class Array(Raster):
    """Height × width, or pages × height × width. Nothing is unpickled."""

    bands = 1

    def __init__(self, path: Path, kind: str) -> None:
        super().__init__(path, kind)
        array = self._mapped()
        has_channels = array.ndim == 3 and array.shape[2] <= MAX_BANDS < array.shape[0]
        if array.ndim not in (2, 3) or has_channels or array.dtype.kind not in "buif":
            raise UserError(
                f"{path} holds {array.dtype} values in the shape {array.shape}. Save one number "
                "for each pixel; of one-hot channels, save their argmax."
            )
        self.pages = len(array) if array.ndim == 3 else 1
        self.height, self.width = array.shape[-2:]
        self.dtype = np.dtype(np.uint8) if array.dtype == bool else array.dtype

    def _page(self, page: int) -> np.ndarray:
        array = self._mapped()
        return np.array(array[page] if array.ndim == 3 else array, order="C")

    def _mapped(self) -> np.ndarray:
        array = np.load(self.path, mmap_mode="r", allow_pickle=False)
        return array[..., 0] if array.ndim == 3 and array.shape[2] == 1 else array
