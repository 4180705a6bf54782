"""Score one round of the labelling loop for some numbers of labels, and draw the curve.

The target's own masks stand in for corrections. The layout and the first runs are those of
measure_shifts.py, and what has finished is not repeated.
"""

import argparse
import random
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from matplotlib.figure import Figure
from measure_shifts import run, score_in

import mmuda
from mmuda.files import ALL_IMAGE_ENDINGS, list_files
from mmuda.io.tables import markdown_table
from mmuda.process import tune_process
from mmuda.runs.results import checkpoint_of

Curves = dict[str, dict[int, float]]


def corrected(train: Path, names: Sequence[Path], out: Path) -> Path:
    """A folder with these images and their true masks."""
    for name in names:
        for kind, file in (("images", name), ("labels", name.with_suffix(".png"))):
            (out / kind / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(train / kind / file, out / kind / file)
    return out


def curves_of(shift: str, options: argparse.Namespace) -> Curves:
    name, source, target = shift.split(":")
    field, train = options.root / name, options.root / name / target / "train"
    first = options.work_dir / name / "seed0" / f"{source}-to-{target}"
    folder = first.with_name(f"{first.name}-labels")

    def score(out: Path, **changes: Any) -> float:
        return score_in(run(field, source, target, out, **changes))

    def one_round(title: str, names: Sequence[Path]) -> float:
        masks = corrected(train, names, folder / title) / "labels"
        return score(folder / title / "run", from_run=adapted, target_masks=masks, baseline=False)

    curves: Curves = {"suggested": {0: score(first)}, "random": {}, "alone": {}}
    adapted = checkpoint_of(first)  # The folder would give the model that the labels chose.
    everything = list_files(train / "images", ALL_IMAGE_ENDINGS)
    for count in [count for count in options.counts if count < len(everything)]:
        suggested = folder / f"suggested{count}"
        if not suggested.is_dir():
            mmuda.suggest(adapted, count, suggested)
        names = list_files(suggested / "images", ALL_IMAGE_ENDINGS)
        curves["suggested"][count] = one_round(suggested.name, names)
        draws = [random.Random(draw).sample(everything, count) for draw in range(options.draws)]
        if scores := [one_round(f"random{count}-{n}", own) for n, own in enumerate(draws)]:
            curves["random"][count] = mean(scores)
        if options.alone:
            only = dict(labelled=suggested, method="source_only")
            curves["alone"][count] = score(suggested / "alone", **only)
    return curves


def draw(shifts: Mapping[str, Curves], path: Path) -> None:
    figure = Figure((2.2 * len(shifts), 2.6), layout="constrained")
    panels = figure.subplots(1, len(shifts), squeeze=False)[0]
    for panel, (shift, curves) in zip(panels, shifts.items(), strict=True):
        counts = sorted(curves["suggested"])
        for (title, curve), style in zip(curves.items(), ("o-", "s--", "^:"), strict=True):
            panel.plot([*map(counts.index, curve)], [*curve.values()], style, label=title)
        panel.set_xticks(range(len(counts)), map(str, counts))
        panel.set(title=shift.partition(":")[0], xlabel="labelled images")
    panels[0].set_ylabel("foreground IoU")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("root", type=Path, metavar="ROOT")
    add("shifts", nargs="+", metavar="FIELD:SOURCE:TARGET")
    add("--counts", nargs="+", type=int, default=[1, 5, 20], help="numbers of labelled images")
    add("--draws", type=int, default=3, help="of random images, to compare with")
    add("--no-alone", dest="alone", action="store_false", help="do not train on the labels alone")
    add("--work-dir", type=Path, default=Path("work_dirs/shifts"))
    options = parser.parse_args()
    shifts = {shift: curves_of(shift, options) for shift in options.shifts}
    counts = [0, *options.counts]
    rows = [
        [shift, title, *(f"{curve[n]:.1f}" if n in curve else "" for n in counts)]
        for shift, curves in shifts.items()
        for title, curve in curves.items()
        if curve
    ]
    print(markdown_table(["Shift", "Images", *map(str, counts)], rows))
    draw(shifts, options.work_dir / "labels.png")


if __name__ == "__main__":
    tune_process()
    main()
