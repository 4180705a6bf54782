"""The values of a volume that become black and white."""

from typing import NamedTuple

import numpy as np

PERCENTILES = (0.5, 99.5)
SOFT_TISSUE = (-160.0, 240.0)  # in Hounsfield units; air and bone lie in the compressed tails
_SAMPLED = 2**21  # voxels
_FAT, _DENSER_THAN_LUNG = -50, -500  # Hounsfield units


class Intensities(NamedTuple):
    """Of one band of a volume."""

    low: float
    high: float
    is_ct: bool


def intensities_of(slices: np.ndarray, modality: str = "") -> Intensities:
    """Percentiles that leave out padding. Only DICOM states a `modality`."""
    values = slices[:: slices.size // _SAMPLED + 1].astype(np.float32).ravel()
    values = values[np.isfinite(values)]
    if not values.size:
        return Intensities(0, 1, modality == "CT")
    edges = (slices[:, 0], slices[:, -1], slices[:, :, 0], slices[:, :, -1])
    padding = [values.min(), *(edge[0, 0] for edge in edges if (edge == edge[0, 0]).all())]
    measured = values[~np.isin(values, padding)]
    low, high = np.percentile(measured, PERCENTILES, method="nearest") if measured.size else (0, 0)
    if low == high:  # A drawing has few values, and its background is one of them.
        low, high = values.min(), max(values.max(), values.min() + (values.min() == values.max()))
    is_ct = modality == "CT" if modality else _looks_like_ct(values)
    return Intensities(float(low), float(high), is_ct)


def _looks_like_ct(values: np.ndarray) -> bool:
    """It has fat or air, which are negative, and most of the body is near the value of water."""
    body = values[values > _DENSER_THAN_LUNG]
    is_soft = (body >= SOFT_TISSUE[0]) & (body <= SOFT_TISSUE[1])
    return bool(np.percentile(values, PERCENTILES[0]) < _FAT and 2 * is_soft.sum() > body.size)
