"""The size of a pixel, as microscopes' files give it."""

import re
from collections.abc import Sequence
from contextlib import suppress

import tifffile

_METRES = {"m": 1, "cm": 1e-2, "mm": 1e-3, "nm": 1e-9, "Å": 1e-10}
_METRES |= dict.fromkeys(("µm", "um", "micron", "microns", "\\u00B5m"), 1e-6)


def microscope_pixel_size(file: tifffile.TiffFile) -> float | None:
    """In metres, from OME-XML or ImageJ's unit. A plain TIFF's resolution is that of a print."""
    with suppress(KeyError, ValueError, ZeroDivisionError):
        if file.ome_metadata:
            found = dict(re.findall(r'PhysicalSize(X|XUnit)="([^"]*)"', file.ome_metadata))
            return float(found["X"]) * _METRES[found.get("XUnit", "µm")]
        if file.imagej_metadata:
            pixels, units = file.pages.first.tags["XResolution"].value
            return float(units / pixels * _METRES[file.imagej_metadata["unit"]])
    return None


def described_span(metres: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(map(described, (min(metres), max(metres)))))


def described(metres: float) -> str:
    unit = next((name for name in ("m", "mm", "µm") if metres >= _METRES[name] / 20), "nm")
    return f"{metres / _METRES[unit]:.3g} {unit}"
