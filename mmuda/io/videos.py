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
    bands, dtype, colour_order = 3, np.dtype(np.uint8), (1, 2, 3)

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
        if page and not self._is_steady:
            return self._by_time(page)
        with self._opened() as video:
            if page:
                video.set(cv2.CAP_PROP_POS_FRAMES, page)
            return self._next(video, page)

    def _by_time(self, page: int) -> np.ndarray:
        """A seek may land too late, so ever earlier ones are tried, and last the file's start."""
        times, lead = self._times, 1
        is_known_by_time = page < len(times) and times.count(times[page]) == 1
        while is_known_by_time and lead < page:
            with self._opened() as video:
                video.set(cv2.CAP_PROP_POS_MSEC, times[page - lead])
                reached = (time for time in _grabbed_times(video) if time >= times[page])
                if next(reached, None) == times[page]:
                    return self._rgb(*video.retrieve(), page)
            lead *= 4
        with self._opened() as video:
            for _ in range(page):
                video.grab()
            return self._next(video, page)

    @cached_property
    def _is_steady(self) -> bool:
        """OpenCV seeks a frame by its number over the mean rate, which needs evenly spaced ones."""
        with self._opened() as video:
            video.set(cv2.CAP_PROP_FORMAT, -1)  # Packets are read, and not decoded.
            numbers = np.sort(list(_grabbed_times(video))) * self.rate / 1000
        # The first packet may bear the time of its decoding, which is earlier.
        return bool((abs(numbers - np.arange(len(numbers)))[1:] < 0.5).all())

    @cached_property
    def _times(self) -> list[float]:
        with self._opened() as video:
            return list(_grabbed_times(video))

    def _next(self, video: cv2.VideoCapture, page: int) -> np.ndarray:
        return self._rgb(*video.read(), page)

    def _rgb(self, found: bool, frame: np.ndarray, page: int) -> np.ndarray:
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


def _grabbed_times(video: cv2.VideoCapture) -> Iterator[float]:
    """Steps through the frames, and gives each one's time in milliseconds."""
    while video.grab():
        yield video.get(cv2.CAP_PROP_POS_MSEC)
