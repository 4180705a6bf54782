"""The record of what trained a run, which leak checks, resuming and later rounds all read."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from mmuda.files import replacing
from mmuda.io.fingerprints import Fingerprint
from mmuda.io.raster import Window
from mmuda.runs.results import BASELINE
from mmuda.utils.errors import UserError

RECORD = "inputs.json"
EARLIER = "earlier"  # the role of a label that trained an earlier round, and not this one


@dataclass(frozen=True)
class Sample:
    """An image, or a page of a file, and its label.

    Attributes:
        role: its stream, or `EARLIER`.
        path: where it was. It only serves messages and a second look.
        window, crop: the place and the pixels of the part that is labelled, if that is not all.
        label: the digest of a mask's class ids, or the name of a class.
    """

    role: str
    path: str
    image: Fingerprint
    page: int = 0
    window: Window | None = None
    crop: Fingerprint | None = None
    label: str | None = None

    @property
    def piece(self) -> tuple[str, Window | None]:
        """What is labelled, under whatever name."""
        return self.image.digest, self.window

    @property
    def content(self) -> tuple[str, Window | None, str | None]:
        return *self.piece, self.label


@dataclass(frozen=True)
class Record:
    """`options` has the value of each flag that the run's config does not show, by its name."""

    samples: Sequence[Sample] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    def of(self, role: str) -> list[Sample]:
        return [sample for sample in self.samples if sample.role == role]

    @property
    def labelled(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.role != "target"]


def write_record(run: Path, record: Record) -> None:
    content = {"options": record.options, "samples": [*map(asdict, record.samples)]}
    text = json.dumps(content, default=lambda sketch: base64.b64encode(sketch).decode())
    with replacing(run / RECORD) as scratch:
        scratch.write_text(text, "ascii")


def read_record(run: Path) -> Record | None:
    """None for a run of a release that kept none."""
    if not (file := _file_of(run)).is_file():
        return None
    try:
        content = json.loads(file.read_bytes())
        return Record([*map(_sample, content["samples"])], content["options"])
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{file} is damaged: {error}. Restore it.") from error


def inherit_record(teacher: Record, student: Path, labelled: Sequence[Sample]) -> None:
    """What trained the teacher has trained its student too, as do the `labelled` target images."""
    now = {sample.piece for sample in labelled}
    kept = [*teacher.of("source"), *teacher.of("target")]
    before = (sample for sample in teacher.labelled if sample.role != "source")
    earlier = [replace(sample, role=EARLIER) for sample in before if sample.piece not in now]
    write_record(student, replace(teacher, samples=[*kept, *labelled, *earlier]))


def _file_of(run: Path) -> Path:
    """A baseline shares its run's record."""
    is_baseline = run.resolve().name == BASELINE and not (run / RECORD).is_file()
    return (run.resolve().parent if is_baseline else run) / RECORD


def _sample(entry: dict[str, Any]) -> Sample:
    for key in ("image", "crop"):
        if own := entry[key]:
            own |= {"size": tuple(own["size"]), "sketch": base64.b64decode(own["sketch"])}
            entry[key] = Fingerprint(**own)
    entry["window"] = entry["window"] and tuple(entry["window"])
    return Sample(**entry)
