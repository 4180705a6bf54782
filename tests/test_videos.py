"""A video's frames are the same by page as in order, whatever their timing."""

import struct
from pathlib import Path

import numpy as np
import pytest
import rasters

from mmuda.io.rasters import open_raster


def retime(path, paces):
    """Give each half of an MP4 file's frames its own duration, as a multiple of the old one."""
    content = bytearray(path.read_bytes())
    table = content.rindex(b"stts")
    count, duration = struct.unpack_from(">II", content, table + 12)
    halves = [number for pace in paces for number in (count // 2, int(pace * duration))]
    content[table + 8 : table + 20] = struct.pack(">5I", 2, *halves)
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stts"):
        start = content.rindex(box) - 4
        struct.pack_into(">I", content, start, struct.unpack_from(">I", content, start)[0] + 8)
    path.write_bytes(content)


@pytest.mark.parametrize("paces", [(1, 1), (0.25, 1.75), (1.75, 0.25)])
def test_each_page_is_its_own_frame(paces):
    stripes = 255 * np.unpackbits(np.arange(60, dtype=np.uint8)[:, None], axis=1).repeat(8, 1)
    rasters.video("clip.mp4", [np.tile(row[:, None], (32, 1, 3)) for row in stripes])
    retime(Path("clip.mp4"), paces)
    video = open_raster("clip.mp4")
    for frames in (video.all_pages(), map(video.read, range(video.pages))):
        assert [np.packbits(frame[16, 4::8, 0] > 127)[0] for frame in frames] == [*range(60)]
