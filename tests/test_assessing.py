"""Label-free scores, `--select` and the verdict."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import compare_scores
import numpy as np
import pytest
import runs

from mmuda import engine, sweep
from mmuda.apis.train import train_and_select
from mmuda.datasets.holding_out import held_out_indices
from mmuda.evaluation import label_free
from mmuda.evaluation.bootstrap import Tallies, paired_gain
from mmuda.evaluation.explanation import explain
from mmuda.evaluation.probe import Samples
from mmuda.evaluation.selection import label_free_scores, select, select_among
from mmuda.evaluation.verdict import judge
from mmuda.runs.run_data import RunData
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError
from mmuda.utils.names import LABEL_FREE_SCORES

P = np.array([[0.7, 0.2, 0.1], [0.1, 0.6, 0.3]])


def test_scores_of_probabilities():
    assert label_free.entropy(P) == pytest.approx(-0.849882)
    assert label_free.information(P) == pytest.approx(0.205038, abs=1e-6)
    assert label_free.bnm(P) == pytest.approx(0.688191)
    # Each of four rows has three equally near neighbours; in two clusters, only one.
    assert label_free.snd(np.tile(P[0], (4, 1))) == pytest.approx(np.log(3))
    assert label_free.snd(np.eye(2)[[0, 0, 1, 1]]) == pytest.approx(0, abs=1e-6)
    assert label_free.ensv([P, P, P[::-1]]) == [1, 1, 0]


def test_dev_by_hand():
    # The weighted losses 1 and 6 have a covariance of 2.5 with weights of variance 1.
    assert label_free.dev(np.array([1, 2]), np.array([1, 3])) == pytest.approx(-(3.5 - 2.5))
    assert label_free.dev(np.array([1, 2]), np.ones(2)) == -1.5


def test_importance_weights_are_the_density_ratio():
    rng, places = np.random.default_rng(0), np.array([[-1], [0.5], [2]])
    source, target = rng.normal(0, 1, (40_000, 1)), rng.normal(1, 1, (20_000, 1))
    weights = label_free.importance_weights(source, target, places)
    assert weights == pytest.approx(np.exp(places[:, 0] - 0.5), rel=0.06)


def test_scores_of_clusters_and_mixes():
    features = np.array([[0], [0.1], [0.2], [5], [5.1], [5.2]])
    assert label_free.class_ami(np.eye(2)[[1, 1, 1, 0, 0, 0]], features) == pytest.approx(1)
    assert label_free.class_ami(np.eye(2)[[1, 0, 1, 0, 1, 0]], features) < 0
    first, second, mixed = np.array([[0, 1, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0]])
    assert label_free.mixval(first, second, mixed) == pytest.approx((1 + 1 / 3) / 2)


def tallies(predicted, labels):
    return Tallies(zip(predicted[:, None], labels[:, None], strict=True), 3)


def test_the_interval_is_that_of_paired_images():
    labels = np.arange(400) % 2
    before, after = labels.copy(), labels.copy()
    before[:120:2], after[1:40:2] = 1, 0  # 60 are put right and 20 spoilt
    gain = paired_gain(tallies(before, labels), tallies(after, labels), "accuracy", "abc")
    half_width = 196 * np.sqrt((0.2 - 0.1**2) / 400)
    assert (gain["gain"], gain["worse"]) == (10, {"b": -10})
    assert gain["interval"] == pytest.approx([10 - half_width, 10 + half_width], abs=0.4)


LABELS = np.arange(90) % 3
SPOILT = np.where(np.arange(90) < 45, (LABELS + 1) % 3, LABELS)
WRONG = (LABELS + 1) % 3
USELESS = np.where(np.arange(90) < 20, LABELS, WRONG)


class Images(list):
    def get_data_info(self, index):
        return {"img_path": f"{index}.png"}


def probe(on_target, on_source=LABELS, labelled=False):
    """A classifier that predicts just so."""

    def samples(predicted):
        return Samples(np.eye(3)[predicted], None, None, None)

    target = Images(on_target)
    return SimpleNamespace(
        trained=SimpleNamespace(
            task="classification", classes="abc", meta={"iteration": 1}, path=Path("iter_1.pth")
        ),
        headline="accuracy",
        data=SimpleNamespace(
            target=target,
            val=labelled and target,
            held_out=Images(on_source),
            has_source=True,
            source_is_gone=False,
            labelled_target=None,
        ),
        target=samples(on_target),
        source=samples(LABELS),
        samples=lambda images, count: samples(images),
        chosen=lambda images, count: list(range(90)),
        tallies=lambda images: tallies(np.array(images), LABELS),
    )


@pytest.fixture(autouse=True)
def _no_images_to_pick_from(monkeypatch):
    monkeypatch.setattr("mmuda.evaluation.verdict._to_label", lambda _: {"to_label": ["a"] * 20})


@pytest.mark.parametrize(
    ("adapted", "baseline", "status", "words"),
    [
        (probe(LABELS), probe(SPOILT), "unverified", "Label the 20 varied images"),
        (probe(0 * LABELS), probe(SPOILT), "warning", "collapse onto a few classes"),
        (probe(LABELS, SPOILT), probe(LABELS), "warning", "falls from 100.0 to 50.0"),
        (probe(LABELS, labelled=True), None, "unverified", "and a baseline"),
        (probe(LABELS, labelled=True), probe(SPOILT, labelled=True), "improved", "+50.0 points"),
        (probe(SPOILT, labelled=True), probe(LABELS, labelled=True), "worse", "a (-50.0), b"),
        (probe(SPOILT, labelled=True), probe(SPOILT, labelled=True), "no clear change", "+0.0"),
        (probe(USELESS, labelled=True), probe(WRONG, labelled=True), "unusable", "under half of"),
        (probe(WRONG, WRONG, True), probe(WRONG, WRONG, True), "unusable", "the source itself"),
        (probe(LABELS, WRONG), None, "warning", "the source itself"),
    ],
)
def test_verdicts(adapted, baseline, status, words):
    verdict = judge(adapted, baseline)
    assert verdict["status"] == status
    assert words in " ".join(explain(verdict))


@pytest.mark.parametrize(("stability", "status"), [(0.9, "unverified"), (0.4, "warning")])
def test_unsteady_predictions_are_warned_of_with_no_labels(stability, status):
    estimate = dict(distance=1.0, stability=stability, doubtful=["7.png"])
    verdict = judge(probe(LABELS), None, None, estimate)
    assert (verdict["status"], verdict["estimate"]["score"]) == (status, 100 * stability)
    assert "probably fails on 7.png" in " ".join(explain(verdict))


def test_held_out_images_are_never_trained_on(root):
    cfg = runs.tiny(root, **{"train_dataloader.source.hold_out": 2})
    _, recorder = runs.record_stage2(cfg, root, iters=6)
    data = RunData(Trained(cfg.work_dir))
    whole = data.held_out.dataset
    held = {whole.get_data_info(index)["img_path"] for index in held_out_indices(whole, 2)}
    seen = {s.img_path for batch in recorder.data for s in batch["source"]["data_samples"]}
    assert held
    assert len(seen) == len(whole) - len(held)
    assert not held & seen


def test_selecting_reads_no_target_label(root):
    shutil.copytree(root / "demo_streets", "data/demo_streets")
    options = runs.QUIET | {"train_dataloader.source.hold_out": 2}
    arguments = dict(data_root="data", work_dir="run", iters=4, batch_size=2, cfg_options=options)
    results = train_and_select("snd", runs.BCDM, **arguments)
    scores = results["selection"]["scores"]
    assert (list(scores), results["selected_by"]) == ([f"iter_{n}.pth" for n in (2, 3, 4)], "snd")
    assert results["checkpoint"] == max(scores, key=scores.get) == Trained("run").path.name
    tested = engine.test(runs.BCDM, Path("run", results["checkpoint"]), data_root="data")
    assert results["metrics"]["mIoU"] == pytest.approx(tested["metrics"]["mIoU"])
    assert select("run", "last")["checkpoint"] == "iter_4.pth"
    truth = {name: compare_scores.true_score(Path("run", name)) for name in scores}
    lost = max(truth.values()) - results["metrics"]["mIoU"]
    assert compare_scores.losses(Path("run"), ["snd"])["snd"] == pytest.approx(lost, abs=1e-6)

    for labels in Path("data").glob("*/hazy/*/labels"):
        shutil.rmtree(labels)
    every = label_free_scores([Path("run", name) for name in scores], LABEL_FREE_SCORES)
    assert every["snd"] == pytest.approx(list(scores.values()))
    assert np.isfinite(list(every.values())).all()


def test_dev_needs_held_out_images(root):
    run = runs.train(root, runs.shrunk("source_only_r18_amazon-to-webcam"))
    with pytest.raises(UserError, match="hold_out"):
        select_among([run], "dev")


def test_a_sweep_selects_among_its_runs(root, forked_workers):
    arguments = dict(seeds=[0], work_dir="sweep", data_root=root, iters=4, batch_size=2)
    outcome = sweep([runs.SOURCE_ONLY, runs.BCDM], select="entropy", **arguments)
    (group,) = json.loads(Path("sweep/selection.json").read_text())["groups"].values()
    assert len(set(group["scores"].values())) == 2
    assert [*outcome.selected.values()] == [
        Path("sweep", max(group["scores"], key=group["scores"].get))
    ]
