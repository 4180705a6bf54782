"""Runs of earlier releases. Their code is taken from git and run, so none of its output is kept."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from filelock import FileLock
from PIL import Image


def filled_by(commit, script, tmp_path_factory, worker_id):
    """The folder in which the module `script` ran on that commit, once for all pytest's workers."""
    base = tmp_path_factory.getbasetemp()
    folder = (base if worker_id == "master" else base.parent) / commit
    with FileLock(f"{folder}.lock"):
        if not (folder / "done").exists():
            unpack(commit, folder / "code", "mmuda", "configs")
            own = {"PYTHONPATH": str(folder / "code"), "XDG_CACHE_HOME": str(folder / "cache")}
            own |= {"OMP_NUM_THREADS": str(torch.get_num_threads()), "CUDA_VISIBLE_DEVICES": ""}
            command = [sys.executable, script.__file__]
            subprocess.run(command, cwd=folder, env=os.environ | own, check=True)
            (folder / "done").touch()
    return folder


def unpack(commit, folder, *paths):
    git = ["git", "-C", Path(__file__).parents[1], "archive", commit, *paths]
    archive = subprocess.run(git, capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs git's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar:
        tar.extractall(folder, filter="data")
    # Version 0.1 needs this function, which Python 3.14 has removed.
    (folder / "sitecustomize.py").write_text(
        "import importlib.util, pkgutil\npkgutil.find_loader = importlib.util.find_spec"
    )


def _masks(predicted):
    masks = {file.stem: np.asarray(Image.open(file)) for file in (predicted / "masks").iterdir()}
    assert any(mask.min() < mask.max() for mask in masks.values()), "plain masks would pin nothing"
    return masks


def assert_same_masks(released, now, count):
    old, new = _masks(released), _masks(now)
    assert len(old) == count
    np.testing.assert_equal(new, old)


def assert_onnx_gives_masks(model, images, released):
    session, masks = onnxruntime.InferenceSession(model), _masks(released)
    agreement = []
    for file in images.iterdir():
        image = np.asarray(Image.open(file).convert("RGB"))
        (labels,), _ = session.run(None, {"image": image[None]})
        agreement.append((labels == masks[file.stem]).mean())
    assert np.mean(agreement) > 0.999
