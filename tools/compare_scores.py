"""How many points each label-free score loses against choosing a checkpoint by target labels."""

import argparse
from pathlib import Path
from statistics import mean

from mmuda.evaluation.probe import Probe
from mmuda.evaluation.selection import label_free_scores
from mmuda.models.feature_cache import sharing_features
from mmuda.runs.checkpoints import checkpoints_in
from mmuda.runs.trained import Trained
from mmuda.utils.names import LABEL_FREE_SCORES


def true_score(checkpoint: Path) -> float:
    probe = Probe(Trained(checkpoint, cached=True))
    metric = "mIoU" if probe.trained.task == "segmentation" else "accuracy"
    return probe.tallies(probe.data.val).scores(metric)[0]


def losses(run: Path, names: list[str]) -> dict[str, float]:
    checkpoints = checkpoints_in(run)
    truth = [true_score(checkpoint) for checkpoint in checkpoints]
    print(run, *(f"{score:.1f}" for score in truth), flush=True)
    scores = {"last": [0.0] * len(truth)} | label_free_scores(checkpoints, names)
    return {
        name: max(truth) - truth[max(reversed(range(len(truth))), key=values.__getitem__)]
        for name, values in scores.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="work folders with snapshots and labels")
    parser.add_argument("--scores", nargs="+", choices=LABEL_FREE_SCORES, default=LABEL_FREE_SCORES)
    options = parser.parse_args()
    with sharing_features():
        rows = [losses(run, options.scores) for run in options.runs]
    for name in rows[0]:
        print(f"{name:<12} {mean(row[name] for row in rows):5.1f}")


if __name__ == "__main__":
    main()
