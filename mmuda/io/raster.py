"""What all kinds of image file have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mmuda.io.grids import Grid
from mmuda.io.intensities import Intensities
from mmuda.utils.errors import UserError

MAX_PIXELS = 160_000_000  # that are decoded at once
MAX_BANDS = 16
USUAL_LOSS = 2.0  # of a compression that does not state its own
ORIENTATION = 0x0112  # the EXIF and TIFF tag

Window = tuple[int, int, int, int]  # top, left, height and width


class Raster:
    """The header of an image file. Sizes and pixels are those after any EXIF rotation.

    Attributes:
        bands: the number of bands, an alpha band included. That is always the last.
        nodata: the value that the file declares for pixels with no data.
        has_gaps: whether the file has a mask of its own that marks pixels with no data.
        alpha_marks_gaps: whether the last band is 0 where there is no data, as in a GeoTIFF.
        has_transparency: whether it has an alpha band, or names colours as transparent.
        palette_bytes: its palette as it is stored, if it has one.
        colour_order: its red, green and blue bands, counted from 1, if it declares them.
        pixel_size: the height of a pixel in metres, if the file gives it.
        pixel_aspect: a pixel's width over its height.
        grid: where a volume's voxels lie. Its pages are its slices.
        subject: what the files of one DICOM series share. It is never shown or stored.
        loss: how many grey levels compression may have moved the mean of 8 × 8 pixels by.
        turn: the EXIF orientation, where 1 is upright.
        reads_windows: whether a window can be read without decoding the whole page.
    """

    height: int
    width: int
    bands: int
    dtype: np.dtype
    pages = 1
    has_alpha = False
    nodata: float | None = None
    has_gaps = alpha_marks_gaps = has_transparency = False
    palette_bytes = b""
    colour_order: tuple[int, ...] = ()
    pixel_size: float | None = None
    pixel_aspect = 1.0
    grid: Grid | None = None
    subject = ""
    loss = 0.0
    turn = 1
    reads_windows = False

    def __init__(self, path: Path, kind: str) -> None:
        self.path, self.kind = path, kind

    @property
    def size(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def intensities(self) -> list[Intensities]:
        """Of each band, if it is a volume of measurements."""
        return []

    def read(self, page: int = 0, window: Window | None = None) -> np.ndarray:
        """The stored values of a page, or of a window in it, as height × width × bands."""
        with explaining_unreadable(self.path, self.kind):
            if window and self.reads_windows and window[2:] != self.size:
                return self._window(window)
            require_size(self.path, self.width, self.height)
            return cut(np.atleast_3d(self._page(page)), window)

    def read_with_gaps(self, page: int = 0, window: Window | None = None) -> np.ndarray:
        """As `read`. If the file has gaps, one more band follows, which is 1 in them."""
        stored = self.read(page, window)
        with explaining_unreadable(self.path, self.kind):
            gaps = self.gaps(window)
        return stored if gaps is None else np.dstack([stored, gaps.astype(stored.dtype)])

    def gaps(self, window: Window | None = None) -> np.ndarray | None:
        """H×W, True where the file's own mask says that there is no data."""
        return None

    def all_pages(self) -> Iterator[np.ndarray]:
        return map(self.read_with_gaps, range(self.pages))

    def _page(self, page: int) -> np.ndarray:
        raise NotImplementedError

    def _window(self, window: Window) -> np.ndarray:
        raise NotImplementedError

    def _set_size(self, height: int, width: int, turn: object) -> None:
        self.turn = orientation(turn)
        self.height, self.width = (width, height) if self.turn > 4 else (height, width)


def cut(pixels: np.ndarray, window: Window | None) -> np.ndarray:
    if window is None:
        return pixels
    top, left, height, width = window
    return pixels[top : top + height, left : left + width]


def orientation(tag: object) -> int:
    """Viewers take any other value than 1 to 8 for upright."""
    return int(tag) if isinstance(tag, int) and 1 <= tag <= 8 else 1


def upright(pixels: np.ndarray, turn: int) -> np.ndarray:
    pixels = pixels.swapaxes(0, 1) if turn > 4 else pixels
    return pixels[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]


def require_size(name: object, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise too_large(f"{name} ({width}×{height})")


def too_large(name: object) -> UserError:
    return UserError(
        f"{name} has more than {MAX_PIXELS:,} pixels. Cut it up or shrink it. Only a TIFF with no "
        "mask may be larger, if it is predicted in tiles."
    )


@contextmanager
def explaining_unreadable(path: object, kind: str) -> Iterator[None]:
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # Decoders raise almost anything on a damaged file.
        reason = getattr(error, "strerror", None) or str(error).partition(" '")[0]
        is_missing = isinstance(error, FileNotFoundError)
        cure = "Check the name" if is_missing else "Replace the file or remove it"
        raise UserError(f"Cannot read the {kind} {path}: {reason.rstrip('.')}. {cure}.") from error
