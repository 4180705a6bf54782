"""Real runs, held to the scores that the manual gives. `make accuracy` runs them."""

import tarfile

import pytest
from measure_shifts import run

import mmuda

pytestmark = pytest.mark.accuracy


@pytest.mark.parametrize(
    ("field", "source", "target", "least"),
    [("cracks", "cfd", "masonry", 45.2 - 3), ("mito", "lucchi", "vnc", 67.0 - 3)],
)
def test_the_default_on_a_field(shared_data, tmp_path, field, source, target, least):
    with tarfile.open(shared_data / "fields" / f"{field}.tar") as archive:
        archive.extractall(tmp_path, filter="data")
    results = run(tmp_path / field, source, target, tmp_path / "run", device="cpu")
    assert results["metrics"]["foreground_IoU"] > least
    assert results["verdict"]["gain"]["gain"] > 1


@pytest.mark.parametrize(
    ("method", "setting", "least", "least_gain"),
    [
        ("bcdm", "r18_camvid-day-to-dusk", 39.0 - 1.5, 0.5),  # It gains 1.4 on this seed.
        ("alda", "lenet_usps-to-mnist", 97.9 - 1, 10),
    ],
)
def test_the_papers_methods_beat_their_baselines(real_root, method, setting, least, least_gain):
    def score(config):
        results = mmuda.train(config, data_root=real_root, seed=0)
        return results["metrics"][results["headline"]]

    adapted = score(f"{method}_{setting}")
    assert adapted > least
    assert adapted > score(f"source_only_{setting}") + least_gain
