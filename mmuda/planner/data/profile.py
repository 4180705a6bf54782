"""What is known of a user's data after one pass over it."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mmuda.io.scaling import Scaling
from mmuda.planner.data.scale import PixelSides, Scale, resampled
from mmuda.planner.data.survey import NO_CLASS, Seen

PROFILE = "profile.json"
UNLABELLED = "(unlabelled)"


@dataclass(frozen=True)
class DomainProfile:
    """Of the source, the target or the validation data.

    Attributes:
        sizes: each image's height and width. A stack counts each page as an image.
        scalings: one for each folder.
        shares: each class's fraction of the pixels, or of the images.
        thickness: twice each class's area over its border, in pixels. That is a line's width, and
            half the side of a square.
        mean, std: of each channel, once scaled to 0 to 1.
        digest: of the images' content, by which a run knows its data after a move.
        files: a file for each image's own digest. Blank images have none.
        pixel_sides: of each image, if its file states them.
    """

    sizes: Sequence[tuple[int, int]]
    scalings: Sequence[Scaling] = (Scaling(),)
    shares: Mapping[str, float] | None = None
    thickness: Mapping[str, float] | None = None
    mean: Sequence[float] = ()
    std: Sequence[float] = ()
    digest: str = ""
    files: Mapping[str, str] = field(default_factory=dict)
    pixel_sides: Sequence[PixelSides] = ()

    @classmethod
    def of(
        cls, folders: Sequence[Sequence[Seen]], scalings: Sequence[Scaling], classes: Sequence[str]
    ) -> Self:
        samples = [seen for folder in folders for seen in folder]
        counts, borders = Counter[int](), Counter[int]()
        for seen in samples:
            counts.update(seen.counts)
            borders.update(seen.borders)
        names = dict(enumerate(classes)) | ({NO_CLASS: UNLABELLED} if NO_CLASS in counts else {})
        values = _scaled_values(folders, scalings)
        return cls(
            sizes=[seen.size for seen in samples if seen.size],
            scalings=scalings,
            shares={n: counts[i] / counts.total() for i, n in names.items()} if counts else None,
            thickness={n: 2 * counts[i] / borders[i] for i, n in enumerate(classes) if borders[i]},
            mean=values.mean(0).round(4).tolist() if len(values) else (),
            std=values.std(0).round(4).tolist() if len(values) else (),
            digest=hashlib.sha256(b"".join(s.digest or b"" for s in samples)).hexdigest()[:16],
            files={seen.digest.hex()[:16]: seen.path for seen in samples if seen.digest},
            pixel_sides=[_pixel_sides(seen) for seen in samples if seen.size],
        )

    @property
    def side(self) -> float:
        """The square root of the median image's area."""
        return float(np.sqrt(np.median(np.prod(self.sizes, 1, dtype=float))))

    @property
    def object_thickness(self) -> dict[str, float]:
        """Without the most common class, which is the others' background."""
        shares, thickness = self.shares or {}, self.thickness or {}
        common = max(thickness, key=shares.__getitem__, default=None)
        return {name: pixels for name, pixels in thickness.items() if name != common}

    @property
    def pixel_sizes(self) -> list[float]:
        """The least, the median and the greatest that its files state, or nothing."""
        stated = [own for own in self.pixel_sides if own]
        return np.percentile(stated, [0, 50, 100]).tolist() if stated else []

    def at(self, pixel_size: float) -> Self:
        """With the sizes and the thickness that resampling gives."""
        zoom = self.pixel_sizes[1] / pixel_size if self.pixel_sizes else 1
        return replace(
            self,
            sizes=resampled(self.sizes, self.pixel_sides, pixel_size),
            thickness={name: pixels * zoom for name, pixels in (self.thickness or {}).items()},
        )

    def to_dict(self) -> dict[str, Any]:
        content: dict[str, Any] = {"images": len(self.sizes), "digest": self.digest}
        if self.sizes:
            heights, widths = np.percentile(self.sizes, [0, 50, 100], axis=0).T.astype(int).tolist()
            content |= {"heights": heights, "widths": widths}
        if self.pixel_sizes:
            content["pixel_sizes"] = self.pixel_sizes
        if self.scalings:
            widest = max(len(scaling.bands) for scaling in self.scalings)
            alike = [scaling for scaling in self.scalings if len(scaling.bands) == widest]
            content |= {
                "bands": widest,
                "low": np.min([scaling.low for scaling in alike], 0).tolist(),
                "high": np.max([scaling.high for scaling in alike], 0).tolist(),
                "folders": [scaling.to_dict() for scaling in self.scalings],
                "mean": self.mean,
                "std": self.std,
            }
        if self.shares:
            content["class_percent"] = {name: 100 * share for name, share in self.shares.items()}
        return content | ({"thickness": self.thickness} if self.thickness else {})


@dataclass(frozen=True)
class DataProfile:
    """Where it has a `scale`, every scaling is given that."""

    task: str
    classes: Sequence[str]
    domains: Mapping[str, DomainProfile]  # by role: source, target, perhaps labelled_target, val

    def __post_init__(self) -> None:
        if self.scale:
            domains = {
                role: replace(own, scalings=[replace(s, **vars(self.scale)) for s in own.scalings])
                for role, own in self.domains.items()
            }
            object.__setattr__(self, "domains", domains)

    @cached_property
    def scale(self) -> Scale | None:
        """What a segmentor's images are resampled to, if their files state a pixel size."""
        own = {role: self.domains[role] for role in ("source", "target") if role in self.domains}
        if self.task != "segmentation" or "target" not in own:
            return None
        thickness = own["source"].object_thickness if "source" in own else {}
        return Scale.of(
            {role: domain.sizes for role, domain in own.items()},
            {role: domain.pixel_sides for role, domain in own.items()},
            min(thickness.values(), default=None),
        )

    def at_one_scale(self, role: str) -> DomainProfile:
        return self.domains[role].at(self.scale.pixel_size) if self.scale else self.domains[role]

    @property
    def channels(self) -> int:
        return self.domains["target"].scalings[0].channels

    def to_dict(self) -> dict[str, Any]:
        content = {role: domain.to_dict() for role, domain in self.domains.items()}
        return {"task": self.task, "classes": list(self.classes), **content, "shift": self._shift()}

    def _shift(self) -> dict[str, Any] | None:
        """The target against the source: ratios of size and contrast, and a difference of means."""
        source, target = (self.domains.get(role) for role in ("source", "target"))
        if not (source and target and source.mean and len(source.mean) == len(target.mean)):
            return None
        return {
            "size": round(target.side / source.side, 3),
            "brightness": np.subtract(target.mean, source.mean).round(4).tolist(),
            "contrast": np.divide(target.std, np.maximum(source.std, 1e-4)).round(3).tolist(),
        }


def _pixel_sides(seen: Seen) -> PixelSides:
    if not (seen.raster and (height := seen.raster.pixel_size)):
        return None
    return height, height * seen.raster.pixel_aspect


def _scaled_values(folders: Sequence[Sequence[Seen]], scalings: Sequence[Scaling]) -> np.ndarray:
    """The sampled pixels that have data, as pixels × channels."""
    values = []
    for folder, scaling in zip(folders, scalings, strict=False):
        for seen in folder:
            if seen.raster and seen.pixels is not None:
                pixels = scaling(seen.pixels, seen.raster)[:, 0] / 255
                missing = scaling.missing(seen.pixels, seen.raster)
                values.append(pixels if missing is None else pixels[~missing[:, 0]])
    return np.concatenate(values, dtype=float) if values else np.empty(0)
