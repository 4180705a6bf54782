"""Video files, whose frames are pages."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from mmuda.files import as_text
from mmuda.io.raster import Raster
from mmuda.utils.errors import UserError


class Video(Raster):
    bands, dtype = 3, np.dtype(np.uint8)

    def __init__(self, path: Path, kind: str) -> None:
        super().__init__(path, kind)
        self.height, self.width = self._page(0).shape[:2]
        with self._opened() as video:
            self.rate = video.get(cv2.CAP_PROP_FPS)
            self.pages = int(video.get(cv2.CAP_PROP_FRAME_COUNT))
            video.set(cv2.CAP_PROP_POS_FRAMES, self.pages - 1)
            is_right = self.pages > 0 and video.grab() and not video.grab()
        if not is_right:  # Some containers only estimate their length.
            with self._opened() as video:
                self.pages = sum(iter(video.grab, False))

    def all_pages(self) -> Iterator[np.ndarray]:
        with self._opened() as video:
            for page in range(self.pages):
                yield self._next(video, page)

    def _page(self, page: int) -> np.ndarray:
        with self._opened() as video:
            if page and self._has_steady_rate:
                video.set(cv2.CAP_PROP_POS_FRAMES, page)
            else:
                for _ in range(page):
                    video.grab()
            return self._next(video, page)

    @cached_property
    def _has_steady_rate(self) -> bool:
        """OpenCV seeks a frame by its time, and finds another one if the rate varies."""
        with self._opened() as video:
            times = (video.get(cv2.CAP_PROP_POS_MSEC) / 1000 for _ in iter(video.grab, False))
            return all(abs(time * self.rate - page) < 0.5 for page, time in enumerate(times))

    def _next(self, video: cv2.VideoCapture, page: int) -> np.ndarray:
        found, frame = video.read()
        if not found:
            raise UserError(
                f"Cannot read frame {page + 1} of the video {self.path}. Save it again as H.264 "
                "in MP4, or remove it."
            )
        return cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    @contextmanager
    def _opened(self) -> Iterator[cv2.VideoCapture]:
        name = str(self.path.absolute())
        if as_text(name) != name:
            raise UserError(f"OpenCV cannot open {name}, whose path is not UTF-8. Rename it.")
        video = cv2.VideoCapture(name)
        try:
            yield video
        finally:
            video.release()
