"""`mmuda` commands in real processes. They fork from a server that has done the slow imports."""

import io
import json
import multiprocessing
import os
import resource
import runpy
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

import pytest

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["mmuda.engine", "mmuda.methods", "mmseg.engine", "torch._dynamo"])
PATIENCE = 240
started = []


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _begin(environment, output):
    os.environ.clear()
    os.environ.update(environment)
    with open(output, "ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)


def _sweep_worker(message, environment, log):
    _begin(environment, log)
    sys.stdin = io.TextIOWrapper(io.BytesIO(message))
    runpy.run_module("mmuda.sweeps.worker", run_name="__main__")


def run_sweep_worker(message, log):
    worker = _SERVER.Process(target=_sweep_worker, args=(message, dict(os.environ), log))
    worker.start()
    worker.join()
    return worker.exitcode


def _script(words, environment, output):
    _begin(environment, output)
    sys.argv = words
    runpy.run_path(words[0], run_name="__main__")


def script(*words):
    """What a Python script prints when it is given these arguments. It must succeed."""
    output = Path(f"{uuid4().hex}.txt")
    process = _SERVER.Process(target=_script, args=([*map(str, words)], dict(os.environ), output))
    process.start()
    process.join()
    assert process.exitcode == 0, output.read_text()
    return output.read_text()


def _main(arguments, environment, output, file_limit):
    os.setsid()
    _begin(environment, output)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    import faults  # noqa: F401
    import torch

    from mmuda.cli import main

    torch.set_num_threads(1)
    sys.exit(main(arguments))


class Job:
    """One process per rank, each with its workers in a process group of its own."""

    def __init__(self, *arguments, ranks=1, file_limit=None):
        self.outputs = [Path(f"{uuid4().hex}.txt") for _ in range(ranks)]
        shared = dict(os.environ, CUDA_VISIBLE_DEVICES="", OMP_NUM_THREADS="1")
        meeting = dict(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(free_port()), WORLD_SIZE=str(ranks))
        self.processes = []
        for rank, output in enumerate(self.outputs):
            own = meeting | dict(RANK=str(rank), LOCAL_RANK=str(rank)) if ranks > 1 else {}
            job = (list(map(str, arguments)), shared | own, output, file_limit)
            self.processes.append(_SERVER.Process(target=_main, args=job))
            self.processes[-1].start()
        started.append(self)

    @property
    def text(self):
        return "\n".join(path.read_text() for path in self.outputs if path.exists())

    def wait_for(self, name):
        deadline = time.monotonic() + PATIENCE
        while not Path(name).exists():
            if time.monotonic() > deadline or not self.processes[0].is_alive():
                pytest.fail(f"{name} never came:\n{self.text}")
            time.sleep(0.02)

    def ends(self, *statuses):
        """With these exit statuses, by rank; by default with 0 on all."""
        for process in self.processes:
            process.join(PATIENCE)
        wanted = list(statuses) or [0] * len(self.processes)
        assert [process.exitcode for process in self.processes] == wanted, self.text
        return self

    def signal(self, number, rank=0):
        os.killpg(self.processes[rank].pid, number)

    def kill(self):
        for rank in range(len(self.processes)):
            with suppress(ProcessLookupError):
                self.signal(signal.SIGKILL, rank)


def config_file(cfg):
    path = Path(f"config_{uuid4().hex[:8]}.py")
    cfg.dump(path)
    return path


def train(cfg, folder, *options, **job):
    return Job("train", config_file(cfg), "--work-dir", folder, *options, **job)


def results(folder):
    return json.loads(Path(folder, "results.json").read_text())
