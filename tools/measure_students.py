"""Set the students of `mmuda distill`, and their ONNX files, beside their teachers.

The layout and the teachers are those of measure_shifts.py, and what has finished is not repeated.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from measure_shifts import run, score_in
from PIL import Image

import mmuda
from mmuda.deploy.onnx_check import onnx_labels, open_onnx
from mmuda.io.images import read_image
from mmuda.io.tables import markdown_table
from mmuda.process import tune_process
from mmuda.runs.results import checkpoint_of


def exported(folder: Path, name: str, **options: Any) -> dict[str, Any]:
    """What `export` said of `<name>.onnx`."""
    record = folder / f"{name}.json"
    if not record.is_file():
        outcome = mmuda.export(checkpoint_of(folder), record.with_suffix(".onnx"), **options)
        record.write_text(json.dumps(outcome, default=str))
    return json.loads(record.read_bytes())


def foreground_iou(model: Path, split: Path) -> float:
    session, overlap, union = open_onnx(model), 0, 0
    for file in sorted((split / "images").iterdir()):
        mask = np.array(Image.open(split / "labels" / f"{file.stem}.png")).ravel()
        predicted = (onnx_labels(session, read_image(file)[None]) == 1) & (mask != 255)
        overlap += (predicted & (mask == 1)).sum()
        union += (predicted | (mask == 1)).sum()
    return 100 * overlap / union


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("root", type=Path, metavar="ROOT")
    add("shifts", nargs="+", metavar="FIELD:SOURCE:TARGET")
    add("--work-dir", type=Path, default=Path("work_dirs/shifts"))
    options = parser.parse_args()
    rows = []
    for shift in options.shifts:
        name, source, target = shift.split(":")
        teacher = options.work_dir / name / "seed0" / f"{source}-to-{target}"
        student = teacher.with_name(f"{teacher.name}-student")
        results = [run(options.root / name, source, target, teacher)]
        # The folder would give the model that the labels chose.
        results.append(mmuda.distill(checkpoint_of(teacher), student, resume=True))
        scores = [*map(score_in, results)]
        files = [exported(teacher, "float"), exported(student, "float")]
        files.append(exported(student, "int8", int8=True))
        scores.append(foreground_iou(student / "int8.onnx", options.root / name / target / "val"))
        cells = (
            f"{score:.1f}, {file['megabytes']:.0f} MB, {file['milliseconds']:.0f} ms"
            for score, file in zip(scores, files, strict=True)
        )
        rows.append([f"{name}, {source}→{target}", *cells])
    print(markdown_table(["Shift", "Teacher", "Student", "Student in int8"], rows))


if __name__ == "__main__":
    tune_process()
    main()
