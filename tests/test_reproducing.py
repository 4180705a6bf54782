"""`mmuda reproduce`."""

import csv
import json
import os
import pickle
import shlex
import subprocess
from io import BytesIO
from pathlib import Path
from statistics import mean

import pytest
import runs
from mmengine import DefaultScope

import mmuda
from mmuda import engine
from mmuda.cli import build_parser, main
from mmuda.engine.config import stage_configs
from mmuda.registry import METHODS
from mmuda.sweeps.papers.layouts import write_table
from mmuda.sweeps.papers.tables import definitions, plan_table
from mmuda.sweeps.table_files import TableFiles

TABLES = [f"{paper}-{number}" for paper in ("bcdm", "alda") for number in range(1, 6)]
ONE_PAIR = {"bcdm-1": "real-to-sketch", "bcdm-3": "pascal-to-caltech", "alda-2": "art-to-product"}
ONE_PAIR |= dict.fromkeys(("bcdm-5", "alda-1", "alda-5"), "dslr-to-amazon")
DIGITS = ["alda-4", "--pairs", "usps-to-mnist", "--seeds", "0", "--iters", "4", "--batch-size", "4"]


def test_with_no_table_they_are_listed():
    assert list(definitions()["tables"]) == TABLES
    assert all(name in mmuda.reproduce().text for name in TABLES)


@pytest.mark.parametrize("name", TABLES)
def test_every_row_runs_the_method_that_it_names_and_its_quoted_scores_add_up(name):
    table = plan_table(name, [0], [], [ONE_PAIR[name]] if name in ONE_PAIR else [], {})
    unplanned = plan_table(name, [], [], [], {})
    for row, other in zip(table.rows, unplanned.rows, strict=True):
        assert row.folders == other.folders, "later commands must find these runs"
    others = {"mt": "mean_teacher", "target_only": "oracle", "st": "alda"}
    for row in table.rows:
        assert row.runs or row.method == "MCS"
        named = row.method.lower().replace("-", "_").replace("+", " ").replace(",", " ").split()[0]
        for run in (run for seeds in row.runs.values() for run in seeds):
            *_, stage = stage_configs(run.cfg.train_cfg).values()
            with DefaultScope.overwrite_default_scope("mmuda"):
                method = METHODS.build(stage.method).name
            assert method == ("alda" if row.method == "DANN+ST" else others.get(named, named))
            assert (
                "ResNet-101" not in row.method + table.title or run.cfg.model.backbone.depth == 101
            )
        if row.scores and (name, row.method) != ("alda-3", "ALDA, ResNet-50"):  # One is illegible.
            assert mean(row.scores.values()) == pytest.approx(row.mean, abs=0.35)


@pytest.mark.quick
def test_a_dry_run_needs_no_data_and_a_real_one_says_where_it_comes_from(capsys):
    assert not main(["reproduce", *DIGITS, "--methods", "alda", "--dry-run"])
    assert "for 4 runs on this" in capsys.readouterr().out
    assert main(["reproduce", "bcdm-4", "--methods", "bcdm"]) == 2
    error = capsys.readouterr().err
    assert all(f"{name} comes from" in error for name in ("GTA5", "Cityscapes"))
    assert not Path("work_dirs").exists()


def test_grey_and_coloured_digits_are_both_timed(capsys):
    assert not main(["reproduce", "alda-4", "--methods", "alda", "--seeds", "0", "--dry-run"])
    assert "svhn-to-mnist" in capsys.readouterr().out


def test_a_shared_first_stage_trains_once_and_changes_no_weight(root, capsys, forked_workers):
    flags = ["reproduce", *DIGITS, "--data-root", str(root), "--methods", "source-only", "dann"]
    assert not main([*flags, "--device", "cpu", "cpu"])
    assert len([*Path("work_dirs/tables/first_stages").glob("*/iter_*.pth")]) == 1
    (shared,) = Path("work_dirs/tables").glob("*DANN*/seed0")
    options = dict(iters=4, batch_size=4, cfg_options={"train_cfg.stage2.method.type": "DANN"})
    alone = engine.train(
        "source_only_lenet_usps-to-mnist_full", data_root=root, work_dir="alone", **options
    )
    assert runs.same(runs.weights(shared), runs.weights(Path("alone")))
    printed = capsys.readouterr().out
    assert "| MCS (quoted) |" in printed and "another schedule" in printed
    with open("work_dirs/tables/alda-4.csv", encoding="utf-8") as file:
        cells = {(r["method"], r["column"]): r for r in csv.DictReader(file)}
    assert float(cells["DANN", "usps-to-mnist"]["ours"]) == round(alone["metrics"]["accuracy"], 2)
    first = cells["Source-only", "usps-to-mnist"]
    assert float(first["gap"]) == pytest.approx(float(first["ours"]) - 77.5)
    assert cells["Source-only", "mean"]["ours"] == ""


def test_a_table_keeps_the_cells_of_earlier_commands(root, monkeypatch):
    def worker(message, log):
        stream = BytesIO(message)
        _, job = pickle.load(stream), pickle.load(stream)
        overrides = dict(iters=job["iters"], seed=job["seed"])
        results = dict(metrics=dict(h=job["iters"] + job["seed"]), headline="h", minutes=1)
        (job["work_dir"] / "results.json").write_text(
            json.dumps(results | {"overrides": overrides})
        )

    def scores(method, pair="usps-to-mnist", seed=0, **options):
        mmuda.reproduce(
            "alda-4", methods=[method], pairs=[pair], seeds=[seed], data_root=root, **options
        )
        with open("work_dirs/tables/alda-4.csv", encoding="utf-8") as file:
            rows = [row for row in csv.DictReader(file) if row["ours"]]
        return {(row["method"], row["column"][:4]): float(row["ours"]) for row in rows}

    monkeypatch.setattr("mmuda.sweeps.runner._run_worker", worker)
    expected = {("Source-only", "usps"): 20}
    assert scores("source_only", iters=20) == expected
    expected["Target-only", "mnis"] = 30
    assert scores("target_only", "mnist-to-usps", iters=30) == expected
    expected["Source-only", "usps"] = 21
    assert scores("source_only", seed=2, iters=20) == expected
    assert scores("source_only", table_only=True) == expected
    assert not Path("work_dirs/tables/outdated").exists()
    earlier = Path("work_dirs/tables/alda-4.csv").read_bytes()
    expected["Source-only", "usps"] = 44
    assert scores("source_only", seed=4, iters=40) == expected, "a mean never mixes schedules"
    assert Path("work_dirs/tables/outdated/alda-4.csv.1").read_bytes() == earlier
    assert scores("dann", table_only=True) == expected
    for results in list(Path("work_dirs/tables").glob("*/seed*/results.json")):
        results.unlink()
    assert scores("dann", table_only=True) == expected, "a cell outlives its runs"

    Path("work_dirs/tables/alda-4.tex").write_text("edited for a paper")
    with pytest.raises(mmuda.UserError, match=r"alda-4\.tex was changed"):
        scores("dann", iters=20)
    assert Path("work_dirs/tables/alda-4.tex").read_text() == "edited for a paper"


@pytest.mark.quick
def test_tables_by_class_and_of_sources_against_targets():
    def finished(table, scores, **metrics):
        results = [dict(headline="h", metrics=dict(h=s, **metrics), overrides={}) for s in scores]
        return write_table(
            table,
            dict(zip((r.folder for r in table.runs), results, strict=False)),
            TableFiles(Path()),
        )

    by_class = plan_table("bcdm-4", [0, 1], ["bcdm"], [], {})
    text = finished(by_class, [45, 47], per_class={"road": 90.0, "traffic light": None})
    assert "| 90.0 ± 0.0 (90.5, -0.5) |" in text and "| 46.0 ± 1.4 (46.6, -0.6) |" in text
    assert r"46.0 $\pm$ 1.4 (46.6, -0.6) \\" in Path("bcdm-4.tex").read_text("utf-8")
    text = finished(plan_table("bcdm-1", [0], ["bcdm"], ["infograph-to-clipart"], {}), [30])
    assert "| infograph | 30.0 (29.3, +0.7) |  | (29.4) |" in text


def test_slurm_gets_an_array_whose_jobs_repeat_the_command(root, monkeypatch):
    Path("bin").mkdir()
    Path("bin/sbatch").write_text('#!/bin/sh\necho "$@" > asked\necho Submitted batch job 7')
    Path("bin/sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}")
    flags = ["reproduce", *DIGITS, "--methods", "alda", "--data-root", str(root), "--amp"]
    flags += ["--work-dir", "my $(runs)", "--cfg-options", "log_level=ERROR"]
    assert not main([*flags, "--slurm=--partition=gpu"])
    assert Path("asked").read_text() == "--partition=gpu my $(runs)/alda-4.sbatch\n"
    script = Path("my $(runs)/alda-4.sbatch").read_text("utf-8")
    words = shlex.split(next(line for line in script.splitlines() if line.startswith("srun")))
    assert "--array=0-3" in script and words[-2:] == ["--shard", "$SLURM_ARRAY_TASK_ID/4"]
    assert build_parser().parse_args(words[4:-2]) == build_parser().parse_args(flags)

    for name, text in dict(srun="echo $SRUN_CPUS_PER_TASK; exit 143", scontrol='echo "$@"').items():
        Path("bin", name).write_text(f"#!/bin/sh\n{text}")
        Path("bin", name).chmod(0o755)
    last_task = dict(JOB_ID="7", ARRAY_JOB_ID="7", ARRAY_TASK_ID="3", CPUS_PER_TASK="8")
    for name, value in last_task.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    stopped = subprocess.run(["bash", "my $(runs)/alda-4.sbatch"], capture_output=True, text=True)
    assert stopped.stdout == "8\nrequeue 7_3\n"
