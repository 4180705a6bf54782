"""Finding validation images whose labels also train: copies, crops, and the scenes of crops."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from mmuda.datasets.pieces import Piece, whole_stem
from mmuda.io.dicom import is_dicom
from mmuda.io.fingerprints import (
    ROUNDING,
    Fingerprint,
    is_same_picture,
    sketch_gaps,
    without_alpha,
)
from mmuda.io.limits import parts_of
from mmuda.io.raster import Window, cut
from mmuda.io.rasters import open_raster
from mmuda.io.scaling import Scaling, as_picture
from mmuda.planner.data.findings import Findings
from mmuda.runs.record import Sample
from mmuda.utils.errors import UserError

_WORTH_A_LOOK = 12  # grey levels between two sketches, beyond what compression explains
_PLACES_TRIED = 50  # at which a crop's most varied row recurs in a scene

_Pair = tuple[Sample, Sample]  # one that scores, and one that trains


def scored_and_trained(findings: Findings, earlier: Sequence[Sample]) -> list[str]:
    """A problem for each validation image that is among the labelled ones, or `earlier` ones."""
    scored = [sample for sample in findings.samples_of("val") if not sample.image.is_blank]
    if not scored:
        return []
    now = findings.samples_of("source", "labelled_target")
    known = {(sample.piece, sample.role): sample for sample in (*earlier, *now)}
    trained = [sample for sample in known.values() if not sample.image.is_blank]
    val = findings.profile.domains["val"]
    pairs = [*_exact_copies(scored, trained, val.files), *_compressed_copies(scored, trained)]
    pairs += _same_series(scored, trained)
    if findings.profile.task == "segmentation":
        found = {sample for sample, _ in pairs}
        scored = [sample for sample in scored if sample not in found]
        scaling = replace(val.scalings[0], inverts=False) if val.scalings else Scaling()
        pairs += [*_named_crops(scored, trained, scaling), *_found_crops(scored, trained, scaling)]
    return list({sample.path: _problem(sample, other) for sample, other in pairs}.values())


def _problem(scored: Sample, trained: Sample) -> str:
    kind = "in the source" if trained.role == "source" else "a labelled target image"
    origin = f", as {trained.path}" if trained.path else ""
    if trained.window:
        top, left, height, width = trained.window
        origin += f" ({width}×{height} at x {left}, y {top})"
    whole = (trained.crop or trained.image).size in (scored.image.size, (0, 0))
    return (
        f"The validation image {scored.path} is also {kind}{origin}{'' if whole else ', in part'}. "
        "Labels that score a run must not train it: remove the image from one of the two."
    )


def _exact_copies(
    scored: Sequence[Sample], trained: Sequence[Sample], as_stored: Mapping[str, str]
) -> Iterator[_Pair]:
    """Runs with no record know only the digests of stored values, as `as_stored` has them."""
    by_digest = {own.digest: sample for sample in trained for own in _fingerprints(sample)}
    by_path = {path: by_digest[digest] for digest, path in as_stored.items() if digest in by_digest}
    for sample in scored:
        if other := by_digest.get(sample.image.digest) or by_path.get(sample.path):
            yield sample, other


def _same_series(scored: Sequence[Sample], trained: Sequence[Sample]) -> Iterator[_Pair]:
    """Different slices of one DICOM series still show one subject."""

    def subjects(samples: Sequence[Sample]) -> Iterator[tuple[str, Sample]]:
        for path, sample in {sample.path: sample for sample in samples}.items():
            with suppress(UserError):  # What trained an earlier round may be gone.
                if is_dicom(Path(path)) and (subject := open_raster(path).subject):
                    yield subject, sample

    known = dict(subjects(trained))
    return ((sample, known[subject]) for subject, sample in subjects(scored) if subject in known)


def _fingerprints(sample: Sample) -> list[Fingerprint]:
    return [own for own in (sample.image, sample.crop) if own and not own.is_blank]


def _compressed_copies(scored: Sequence[Sample], trained: Sequence[Sample]) -> Iterator[_Pair]:
    by_size = defaultdict(list)
    for sample in trained:
        for own in _fingerprints(sample):
            if own.sketch:
                by_size[own.size].append((sample, own))
    for size, alike in by_size.items():
        sketches = np.array([np.frombuffer(own.sketch, np.uint8) for _, own in alike])
        losses = np.array([own.loss for _, own in alike])
        for sample in (s for s in scored if s.image.size == size and s.image.sketch):
            loss = losses + sample.image.loss
            near = np.flatnonzero(loss > 0)
            for length in (16, None):  # The first few cells rule most images out.
                gaps = sketch_gaps(sketches[near, :length], sample.image.sketch[:length])
                near = near[gaps <= loss[near] + _WORTH_A_LOOK]
            copies = (alike[row][0] for row in near if _is_copy(sample, *alike[row]))
            yield from ((sample, other) for other in islice(copies, 1))


def _is_copy(scored: Sample, trained: Sample, own: Fingerprint) -> bool:
    """Neighbouring frames can have close sketches, so the pixels decide while they are there."""
    loss = own.loss + scored.image.loss
    pixels = _pixels(trained, trained.window if own is trained.crop else None)
    if pixels is not None and (copy := _pixels(scored)) is not None:
        return is_same_picture(copy, pixels, loss)
    gap = sketch_gaps(np.frombuffer(own.sketch, np.uint8), scored.image.sketch)
    return bool(gap <= loss + ROUNDING + 1)  # The sketches are rounded too.


def _named_crops(
    scored: Sequence[Sample], trained: Sequence[Sample], scaling: Scaling
) -> Iterator[_Pair]:
    """Images that are named as `suggest` names a piece of one that trains, and that show it."""
    by_stem = defaultdict(list)
    for sample in trained:
        by_stem[Path(sample.path).stem].append(sample)
    for sample in scored:
        for other in by_stem[whole_stem(Path(sample.path).stem)]:
            window = _named_window(sample, other, scaling)
            if window and window[2:] == sample.image.size and _overlaps(window, other):
                copy, loss = _pixels(sample), sample.image.loss + other.image.loss
                looks = _looks(other, window, scaling)
                if copy is not None and any(is_same_picture(copy, look, loss) for look in looks):
                    yield sample, other


def _named_window(scored: Sample, trained: Sample, scaling: Scaling) -> Window | None:
    """A name with no page or crop may be that of a scaled picture of the whole."""
    file, whole = Path(trained.path), (0, 0, *trained.image.size)
    if named := Piece.named(Path(scored.path).stem, {file: file}):
        ((_, piece),) = named
        return (piece.window or whole) if (piece.page or 0) == trained.page else None
    return whole if _may_be_scaled(scored, scaling) and scored.page == trained.page else None


def _may_be_scaled(sample: Sample, scaling: Scaling) -> bool:
    return bool(sample.image.sketch) and not scaling.is_plain


def _overlaps(window: Window, sample: Sample) -> bool:
    top, left, height, width = window
    y, x, rows, columns = sample.window or (0, 0, *sample.image.size)
    return top < y + rows and y < top + height and left < x + columns and x < left + width


def _found_crops(
    scored: Sequence[Sample], trained: Sequence[Sample], scaling: Scaling
) -> Iterator[_Pair]:
    """Lossless crops under any name, either way round. A source is too large to search."""
    labelled = [sample for sample in trained if sample.role != "source" and sample.path]
    yield from _inside(scored, labelled, scaling)
    yield from ((scene, crop) for crop, scene in _inside(labelled, scored, scaling))


def _inside(crops: Sequence[Sample], scenes: Sequence[Sample], scaling: Scaling) -> Iterator[_Pair]:
    rows: dict[Sample, tuple[int, bytes] | None] = {}
    for scene in scenes:
        fitting = [crop for crop in crops if _may_hold(scene, crop, scaling)]
        for look in _looks(scene, scene.window, scaling) if fitting else ():
            values = _one_band(look).tobytes()
            for crop in fitting:
                if crop not in rows:
                    rows[crop] = _most_varied_row(crop)
                if (row := rows[crop]) and _holds(look, values, crop, *row):
                    yield crop, scene


def _may_hold(scene: Sample, crop: Sample, scaling: Scaling) -> bool:
    """Digests have settled images of one size, unless one may be the other's scaled picture."""
    outer, inner = ((sample.crop or sample.image).size for sample in (scene, crop))
    is_lossless = not crop.image.loss
    fits = inner[0] <= outer[0] and inner[1] <= outer[1]
    return is_lossless and fits and (inner != outer or _may_be_scaled(crop, scaling))


def _most_varied_row(sample: Sample) -> tuple[int, bytes] | None:
    if (pixels := _pixels(sample, sample.window)) is None:
        return None
    band = _one_band(pixels)
    changes = (band[:, 1:] != band[:, :-1]).sum(1)
    return (int(changes.argmax()), band[changes.argmax()].tobytes()) if changes.any() else None


def _holds(scene: np.ndarray, values: bytes, crop: Sample, row: int, sought: bytes) -> bool:
    """`values` are the bytes of the scene's band, and `sought` those of the crop's `row`."""
    position, size = -1, (crop.crop or crop.image).size
    for _ in range(_PLACES_TRIED):
        if (position := values.find(sought, position + 1)) < 0:
            break
        y, x = divmod(position // scene.itemsize, scene.shape[1])
        part = cut(scene, (y - row, x, *size))
        pixels = _pixels(crop, crop.window) if y >= row and part.shape[:2] == size else None
        if pixels is not None and is_same_picture(pixels, part, 0):
            return True
    return False


def _one_band(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., pixels.shape[2] // 2]


def _looks(sample: Sample, window: Window | None, scaling: Scaling) -> Iterator[np.ndarray]:
    """A window's stored values, and the picture that `suggest` makes of them, if that differs."""
    if (stored := _stored(sample, window)) is not None:
        raster = open_raster(sample.path)
        yield without_alpha(stored, raster)
        if not scaling.is_plain:
            with suppress(UserError):  # A source may have other bands than the target.
                yield as_picture(scaling(stored, raster))


def _pixels(sample: Sample, window: Window | None = None) -> np.ndarray | None:
    stored = _stored(sample, window)
    return None if stored is None else without_alpha(stored, open_raster(sample.path))


def _stored(sample: Sample, window: Window | None) -> np.ndarray | None:
    """None if the file is gone, or is no longer what the record knows."""
    with suppress(UserError):
        raster = open_raster(sample.path)
        if raster.size == sample.image.size and sample.page < raster.pages:
            parts = [*parts_of(raster, sample.page)]
            colours = [without_alpha(part, raster) for part in parts]
            if Fingerprint.of(colours, sketched=False).digest == sample.image.digest:
                return (
                    cut(parts[0], window) if len(parts) == 1 else raster.read(sample.page, window)
                )
    return None
