import csv
import json
import pickle
import shutil
import sys
from io import BytesIO
from pathlib import Path

import pytest
import stand_ins

from mmuda import sweep
from mmuda.cli import main
from mmuda.engine.config import shipped_configs
from mmuda.methods import alda
from mmuda.utils.errors import UserError

SOURCE_ONLY, ALDA = "source_only_lenet_usps-to-mnist", "alda_lenet_usps-to-mnist"
THRESHOLD = "train_cfg.stage2.method.threshold"


def table():
    return list(csv.DictReader(Path("work_dirs/sweep/table.csv").read_text().splitlines()))


def test_a_sweep_survives_a_failure_and_does_not_repeat_itself(root, capsys, forked_workers):
    small = ["--data-root", str(root), "--iters", "6", "--batch-size", "4", "--oracle-best"]
    command = ["sweep", ALDA, SOURCE_ONLY, "--seeds", "5", *small, "--grid"]
    assert main([*command, f"{THRESHOLD}=7,0.5"]) == 1
    assert "threshold is a probability" in capsys.readouterr().out
    failed, adapted, baseline = table()
    assert [(row["runs"], row["failures"]) for row in table()] == [("0", "1"), *2 * [("1", "0")]]
    assert failed["mean"] == ""
    assert float(adapted["gain"]) == pytest.approx(float(adapted["mean"]) - float(baseline["mean"]))
    assert float(adapted["oracle_best"]) >= float(adapted["mean"])
    assert adapted["published"] == "", "a stand-in is not the published data"
    results = json.loads(Path("work_dirs/sweep", SOURCE_ONLY, "seed5/results.json").read_text())
    assert (results["seed"], results["selected_by"]) == (5, "last")
    assert results["metrics"]["accuracy"] == pytest.approx(float(baseline["mean"]))

    assert main([*command, f"{THRESHOLD}=0.5"]) == 0
    assert capsys.readouterr().out.count("done before") == 2


@pytest.fixture
def started(monkeypatch):
    """Replaces the workers with one that scores 70 + seed, and 10 more for ALDA; lists its jobs."""
    jobs = []

    def worker(message, log):
        stream = BytesIO(message)
        _, job = pickle.load(stream), pickle.load(stream)
        jobs.append(job)
        score = 70 + job["seed"] + 10 * job["config"].name.startswith("alda")
        results = dict(
            metrics=dict(accuracy=score), headline="accuracy", minutes=2, whole_data=True
        )
        results["iterations"] = job.get("iters") or 10**6
        (job["work_dir"] / "results.json").write_text(json.dumps(results))
        return 0

    monkeypatch.setattr("mmuda.sweeps.runner._run_worker", worker)
    return jobs


@pytest.mark.quick
def test_the_table(root, started):
    markdown = sweep([SOURCE_ONLY, ALDA], data_root=root, iters=10).markdown
    assert markdown == Path("work_dirs/sweep/table.md").read_text("utf-8")
    assert f"| {ALDA} | accuracy | 81.0 ± 1.0 | 3 | 0 | +10.0 | 2.0 | 98.6 ‡ |" in markdown
    assert f"| {SOURCE_ONLY} | accuracy | 71.0 ± 1.0 | 3 | 0 |  | 2.0 | 77.5 ‡ |" in markdown
    markdown = sweep([SOURCE_ONLY, f"{ALDA}_full"], data_root=root, seeds=[1]).markdown
    assert "| 81.0 | 1 | 0 | +10.0 † | 2.0 | 98.6 |" in markdown


@pytest.mark.quick
def test_pairs_and_shards(root, started):
    configs = ["source_only_r50_amazon-to-webcam", "alda_r50_amazon-to-webcam"]
    for index in (1, 2, 3):
        sweep(configs, pairs=["all"], seeds=[0], shard=(index, 3), data_root=root)
        assert len(started) == 4 * index
    assert len({job["work_dir"] for job in started}) == 12
    average = table()[-1]
    assert (average["pair"], average["gain"], average["runs"]) == ("mean of 6 pairs", "10", "6")
    assert float(average["published"]) == pytest.approx(88.7, abs=0.05)


@pytest.mark.quick
def test_the_table_keeps_what_earlier_sweeps_finished(root, started):
    def listed():
        return {row["config"]: (row["mean"], row["runs"], row["gain"]) for row in table()}

    sweep([SOURCE_ONLY, ALDA], seeds=[0], data_root=root, iters=10)
    markdown = sweep([ALDA], seeds=[0], data_root=root, iters=10).markdown
    assert listed() == {SOURCE_ONLY: ("70", "1", ""), ALDA: ("80", "1", "10")}
    assert f"| {SOURCE_ONLY} | accuracy | 70.0 |" in markdown and "earlier sweep" in markdown
    sweep([SOURCE_ONLY], seeds=[2], data_root=root, iters=10)
    both = {SOURCE_ONLY: ("71", "2", ""), ALDA: ("80", "1", "10")}
    assert listed() == both
    sweep([SOURCE_ONLY, ALDA], data_root=root, table_only=True)
    assert listed() == both
    sweep([SOURCE_ONLY], seeds=[4], data_root=root, iters=20)
    assert listed()[SOURCE_ONLY] == ("74", "1", ""), "a mean never mixes schedules"


@pytest.mark.quick
def test_a_users_table_is_kept(root, started):
    Path("mine").mkdir()
    Path("mine/table.csv").write_text("my own")
    with pytest.raises(UserError, match="so it is kept"):
        sweep([ALDA], seeds=[0], data_root=root, work_dir="mine")
    assert not started and Path("mine/table.csv").read_text() == "my own"

    sweep([ALDA], seeds=[0], data_root=root)
    Path("work_dirs/sweep/table.md").write_text("edited")
    with pytest.raises(UserError, match="was changed"):
        sweep([SOURCE_ONLY], seeds=[0], data_root=root)
    Path("work_dirs/sweep/.mmuda-tables").unlink()  # Version 0.2 wrote none.
    sweep([SOURCE_ONLY], seeds=[0], data_root=root)
    assert [row["config"] for row in table()] == [SOURCE_ONLY, ALDA]
    assert Path("work_dirs/sweep/outdated/table.md.1").read_text() == "edited"


def test_a_run_is_repeated_when_its_config_data_or_method_changes(tmp_path, started, capsys):
    stand_ins.office(tmp_path / "data")
    Path("sweep_helper.py").write_text("def weight():\n    return 1\n")
    Path("sweep_method.py").write_text("from sweep_helper import weight\n")
    base = shipped_configs()["alda_r18_amazon-to-webcam"]
    Path("mine.py").write_text(
        f"_base_ = '{base}'\ncustom_imports = dict(imports=['sweep_method'])"
    )

    def repeats(reason=None, **arguments):
        before = len(started)
        sweep(["mine.py"], seeds=[0], **arguments)
        assert not reason or f"other {reason}," in capsys.readouterr().out
        return len(started) > before

    assert repeats()
    assert not repeats()
    with Path("mine.py").open("a") as file:
        file.write("\n# only a comment")
    shutil.rmtree("data/office31/dslr")
    assert not repeats()
    assert not repeats(data_root=shutil.copytree("data", "moved"))
    stand_ins.photo(Path("data/office31/webcam/images/class_000/new.jpg"))
    assert repeats("data")
    Path("sweep_helper.py").write_text("def weight():\n  'Documented.'\n  return (1)  # why\n")
    assert not repeats()
    Path("sweep_helper.py").write_text("def weight():\n    return 2\n")
    assert repeats("method")
    assert repeats("config", iters=7)
    assert len(list(Path("work_dirs/sweep/outdated").rglob("results.json"))) == 3
    assert table()[0]["published"] == ""
    del sys.modules["sweep_method"], sys.modules["sweep_helper"]


def test_an_edit_of_a_shipped_method_counts_but_a_move_or_an_upgrade_does_not(
    root, started, monkeypatch
):
    def repeats(old, new):
        Path("moved.py").write_text(text.replace(old, new), "utf-8")
        monkeypatch.setattr(alda, "__file__", str(Path("moved.py").resolve()))
        before = len(started)
        sweep([ALDA], seeds=[0], data_root=root)
        return len(started) > before

    text = Path(alda.__file__).read_text("utf-8")
    sweep([ALDA], seeds=[0], data_root=root)
    assert not repeats('"""\n', ' More words."""\n')
    assert repeats("confidence > threshold", "confidence < threshold")
    monkeypatch.setattr("mmuda.__version__", "99")
    assert not repeats("confidence > threshold", "threshold < confidence")


def test_absent_data_fails_only_its_runs(root, started):
    pairs = ["art-to-clipart", "art-to-product"]
    outcome = sweep(["alda_r50_art-to-clipart"], pairs=pairs, seeds=[0], data_root=root)
    assert [(row.runs, row.failures) for row in outcome.rows] == [(1, 0), (0, 1), (1, 1)]
    assert outcome.rows[-1].mean is None
    assert "has no images" in next(iter(outcome.failures.values()))


def test_users_text_stays_text(root, started):
    Path("=x|<b>.py").write_text(f"_base_ = '{shipped_configs()[ALDA]}'")
    assert r"| =x\|\<b\> |" in sweep(["=x|<b>.py"], seeds=[0], data_root=root).markdown
    assert table()[0]["config"] == "'=x|<b>"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(grid={"modle.x": [1]}), "Did you mean model"),
        (dict(pairs=["usps"]), "SOURCE-to-TARGET"),
        (dict(shard=(3, 2)), "--shard"),
        (dict(data_root="absent"), "Expected:"),
    ],
)
def test_mistakes_stop_a_sweep_before_any_run(root, started, arguments, message):
    with pytest.raises(UserError, match=message):
        sweep([ALDA], **dict(data_root=root) | arguments)
    assert not started
