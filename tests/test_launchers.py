"""The shell scripts, with the real torchrun and a stand-in for Slurm."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import jobs
import pytest
from runs import tiny

TOOLS = Path(__file__).resolve().parents[1] / "tools"


@pytest.fixture
def start():
    processes = []

    def start(*command, **variables):
        variables |= dict(PYTHON=sys.executable, CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS=1)
        environment = os.environ | {key: str(value) for key, value in variables.items()}
        output = Path(f"output{len(processes)}.txt")
        with output.open("wb") as file:
            process = subprocess.Popen(
                list(map(str, command)), env=environment, stdout=file, stderr=file, process_group=0
            )
        process.output = output
        processes.append(process)
        return process

    yield start
    for process in processes:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGTERM)


def succeeds(process):
    assert process.wait(jobs.PATIENCE) == 0, process.output.read_text()


def fake(monkeypatch, name, body):
    Path("bin").mkdir(exist_ok=True)
    Path("bin", name).write_text(f"#!/usr/bin/env bash\n{body}\n")
    Path("bin", name).chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=os.pathsep)


def test_two_launchers_as_two_nodes_stop_on_a_signal_and_resume(root, start):
    cfg = tiny(root, **{"train_dataloader.num_workers": 1})
    plain = jobs.config_file(cfg)
    cfg.custom_imports = dict(imports=["faults"])
    cfg.custom_hooks = [dict(type="Mishap", kind="pause", iteration=4)]
    command = (TOOLS / "dist_train.sh", jobs.config_file(cfg), 1, "--work-dir", "my run")
    shared = dict(NNODES=2, PORT=jobs.free_port(), PYTHONPATH=Path(__file__).parent)
    nodes = [start(*command, NODE_RANK=node, **shared) for node in (0, 1)]
    while not Path("paused").exists():
        assert all(node.poll() is None for node in nodes), nodes[0].output.read_text()
        time.sleep(0.1)
    nodes[0].terminate()
    while "closing signal" not in nodes[0].output.read_text():
        assert nodes[0].poll() is None
        time.sleep(0.1)
    time.sleep(0.5)  # torchrun logs the signal just before it sends it
    Path("paused").unlink()
    for node in nodes:
        assert node.wait(jobs.PATIENCE) != 0
        assert "Iteration 4 of 6 is saved" in node.output.read_text()
    assert not Path("my run/results.json").exists()

    jobs.Job("train", plain, "--work-dir", "my run", "--resume", ranks=2).ends()
    command = (TOOLS / "dist_test.sh", plain, "my run", 2, "--work-dir", "scored")
    succeeds(start(*command, PORT=jobs.free_port()))
    assert jobs.results("scored")["ranks"] == 2
    assert jobs.results("scored")["metrics"] == jobs.results("my run")["metrics"]


def test_ranks_find_each_other_from_slurms_variables(root, start, monkeypatch):
    fake(monkeypatch, "scontrol", '[ "$*" = "show hostnames node[1-2]" ] && echo 127.0.0.1')
    srun = """
        while [[ $1 == --* ]]; do shift; done
        export SLURM_NTASKS=2 SLURM_LOCALID=0 SLURM_STEP_NODELIST='node[1-2]'
        SLURM_PROCID=1 "$@" &
        SLURM_PROCID=0 "$@" && wait $!
    """
    fake(monkeypatch, "srun", srun)
    command = (TOOLS / "slurm_train.sh", "gpu", "job", jobs.config_file(tiny(root)))
    succeeds(start(*command, "--work-dir", "run", GPUS=2, PORT=jobs.free_port()))
    assert jobs.results("run")["ranks"] == 2


def test_slurm_test_passes_on_mmsegmentations_arguments(start, monkeypatch):
    fake(monkeypatch, "srun", 'printf "%s\\n" "$@"')
    command = (TOOLS / "slurm_test.sh", "gpu", "my job", "a b.py", "c.pth", "--tta")
    process = start(*command, GPUS=8, CPUS_PER_TASK=3, SRUN_ARGS="--qos=high -q")
    succeeds(process)
    assert process.output.read_text().splitlines() == [
        *("--partition=gpu", "--job-name=my job", "--gres=gpu:4", "--ntasks=8"),
        *("--ntasks-per-node=4", "--cpus-per-task=3", "--kill-on-bad-exit=1", "--qos=high", "-q"),
        *(sys.executable, "-u", str(TOOLS / "test.py"), "a b.py", "c.pth", "--tta"),
        *("--launcher", "slurm"),
    ]


@pytest.mark.parametrize(("status", "requeued"), [(0, False), (2, False), (143, True)])
def test_the_batch_script_requeues_only_a_stopped_run(start, monkeypatch, status, requeued):
    fake(monkeypatch, "srun", f'echo "$@" "on $SRUN_CPUS_PER_TASK CPUs"; exit {status}')
    fake(monkeypatch, "scontrol", 'echo "$@"')
    job = dict(SLURM_JOB_ID=7, SLURM_CPUS_PER_TASK=8)
    process = start("bash", TOOLS / "requeue.sbatch", "config.py", **job)
    assert process.wait(jobs.PATIENCE) == status
    assert "train config.py --launcher slurm --resume on 8 CPUs" in process.output.read_text()
    assert ("requeue 7" in process.output.read_text()) == requeued
