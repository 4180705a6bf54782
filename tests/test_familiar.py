"""Telling when an image is far from all that a model was trained on."""

from pathlib import Path

import numpy as np
import pytest
import runs
from stand_ins import save

import mmuda
from mmuda.evaluation.probe import Probe
from mmuda.io.tables import read_csv
from mmuda.runs.familiar import Familiar
from mmuda.runs.trained import Trained


def test_the_limit_allows_for_images_that_are_frames_of_one_scene():
    rng = np.random.default_rng(0)
    frames = rng.normal(size=(6, 1, 50)) + rng.normal(0, 0.01, (6, 4, 50))
    familiar = Familiar.of_domains([frames.reshape(-1, 50), rng.normal(9, 0.1, (16, 50))])

    def flagged(mean, deviation):
        return np.mean([familiar.distance(x) > 1 for x in rng.normal(mean, deviation, (200, 50))])

    assert flagged(0, 1) < 0.1 and flagged(9, 0.1) < 0.1 and flagged(9, 0.5) == 1
    assert Familiar.of_domains([frames[0]]) is None


@pytest.mark.parametrize("config", [runs.SOURCE_ONLY, "source_only_lenet_usps-to-mnist"])
def test_predict_lists_the_images_that_are_unlike_the_runs(root, config, capsys, monkeypatch):
    monkeypatch.setattr("mmuda.runs.familiar._LEAST_IMAGES", 2)
    monkeypatch.setattr("mmuda.runs.familiar._LEFT_OUT", 0)
    run = runs.train(root, config, iters=2)
    probe = Probe(trained := Trained(run))
    own = probe.data.target[0]
    if trained.task == "segmentation":
        own = probe.data.target.get_data_info(0)["img_path"]
    else:
        own = save(Path("own.png"), np.asarray(own["inputs"])[0])
    strange = save(Path("strange.png"), 255 * (np.indices((28, 28)).sum(0) // 4 % 2))
    assert not mmuda.predict(run, [own, strange], "out").unfamiliar, "The run has no record yet."

    probe.remember_images()
    assert [*mmuda.predict(run, [own, strange], "out").unfamiliar] == ["strange.png"]
    assert "probably fails on 1 of 2 images" in capsys.readouterr().err
    assert [row["path"] for row in read_csv(Path("out/unfamiliar.csv"))] == ["strange.png"]
    trained.meta["iteration"] += 1
    assert Familiar.of(trained) is None
