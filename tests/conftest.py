import copy
import gc
import os
import signal
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import jobs
import mmengine.config.config
import pytest
import stand_ins
import torch
from sklearn.decomposition import PCA

from mmuda.datasets.demo_scenes import write_scenes
from mmuda.engine import config as configs
from mmuda.evaluation.report import figures

_BESIDE_THE_CHECKOUT = Path(__file__).resolve().parents[2] / "shared" / "data"
SHARED_DATA = Path(os.environ.get("MMUDA_TEST_DATA") or _BESIDE_THE_CHECKOUT).resolve()

# Of these files, `make quick` runs only the tests that are marked `quick`.
_SLOW = """accuracy adapt bcdm benchmark check_device choice combined commands configs default
    deploying devices distilling extremes going_on guide inference installed labelling launchers
    learning memory methods models notebook own_models placement platforms python_data ranks record
    release report reproducing scenes second_device second_release survival sweep
    """.split()  # noqa: SIM905


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") not in _SLOW:
            item.add_marker("quick")


def pytest_collection_finish():
    gc.freeze()  # Each full collection would walk through all that the imports have made.


def pytest_configure():
    # A shell's background job ignores Ctrl-C, which some tests send.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    _read_shipped_configs_once()
    _write_to_memory()


def _write_to_memory():
    """The tests write gigabytes, and mmengine rewrites a temporary file for each config's base."""
    if "TMPDIR" not in os.environ and os.access("/dev/shm", os.W_OK):
        memory = os.statvfs("/dev/shm")
        # torch.compile runs the code that it writes there.
        if memory.f_bavail * memory.f_frsize > 4e9 and not memory.f_flag & os.ST_NOEXEC:
            os.environ["TMPDIR"] = tempfile.tempdir = "/dev/shm"


def _read_shipped_configs_once():
    """The tests load them thousands of times, and a copy is much quicker than a reading."""
    read, shipped = configs._read, set(configs.shipped_configs().values())
    once = cache(read)
    configs._read = lambda path: copy.deepcopy(once(path)) if path in shipped else read(path)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, tmp_path_factory, monkeypatch):
    """Keeps `work_dirs/` and our cache inside the test's folder. Fonts are listed only once."""
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path_factory.getbasetemp() / "matplotlib"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))


@pytest.fixture(autouse=True)
def _skip_slow_polish(request, monkeypatch):
    """Laying a config out and t-SNE each take longer than a tiny run.

    The tests that start a process of their own do both in full, and the report's tests do t-SNE.
    """
    monkeypatch.setattr(mmengine.config.config, "FormatCode", lambda text, **_: (text, False))
    if request.path.stem != "test_report":
        monkeypatch.setattr(figures, "TSNE", lambda **_: PCA(2))


@pytest.fixture(autouse=True)
def _no_process_left():
    yield
    while jobs.started:
        jobs.started.pop().kill()


@pytest.fixture
def forked_workers(monkeypatch):
    """A sweep's workers skip their imports, which take longer than a tiny run."""
    monkeypatch.setattr("mmuda.sweeps.runner._run_worker", jobs.run_sweep_worker)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{SHARED_DATA} is absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def real_root(shared_data, tmp_path_factory):
    """A data root with the real data sets."""
    root = tmp_path_factory.mktemp("real")
    for archive in shared_data.glob("*.tar"):
        with tarfile.open(archive) as tar:
            tar.extractall(root, filter="data")
    (root / "digits").symlink_to(shared_data / "digits")
    return root


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """A data root with a small stand-in for every data set. Tests that change it make their own."""
    root = tmp_path_factory.mktemp("stand-ins")
    stand_ins.write_all(root)
    write_scenes(root, {("clear", "train"): 6, ("hazy", "train"): 6, ("hazy", "val"): 4})
    return root
