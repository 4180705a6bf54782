import pytest
import runs

from mmuda import engine
from mmuda.engine.config import load_config, rescale_iters, shipped_configs
from mmuda.errors import UserError

CONFIGS = shipped_configs()
ADAPTED = [n for n in CONFIGS if n.startswith("bcdm") and not n.endswith(("_paper", "_released"))]


@pytest.mark.parametrize("name", CONFIGS)
def test_every_config_trains_and_scores(root, name):
    results = engine.train(runs.shrunk(name), data_root=root, iters=2)
    assert results["method"] == CONFIGS[name].parent.name
    assert 0 <= results["metrics"]["mIoU"] <= 100


@pytest.mark.parametrize("name", ADAPTED)
def test_the_baseline_differs_only_in_its_method(name):
    adapted = load_config(name).to_dict()
    baseline = load_config("source_only_" + name.partition("_")[2]).to_dict()
    ours, theirs = (cfg["train_cfg"]["stage2"].pop("method") for cfg in (adapted, baseline))
    assert adapted == baseline
    assert ours.get("temperature") == theirs.get("temperature")


@pytest.mark.parametrize("name", [name for name in ADAPTED if "_r101_" in name])
def test_the_benchmarks_keep_the_papers_loss(name):
    method = load_config(name).train_cfg.stage2.method
    assert method == dict(type="BCDM", alpha=0.01, beta=0.01, k=4, temperature=1.8)


@pytest.mark.parametrize(
    ("total", "stages"), [(1, [0, 1]), (2, [1, 1]), (3, [1, 2]), (600, [200, 400])]
)
def test_iters_rescales_the_stages(total, stages):
    cfg = load_config("bcdm_r101_gta5-to-cityscapes")
    rescale_iters(cfg, total)
    assert [cfg.train_cfg.stage1.iters, cfg.train_cfg.stage2.iters] == stages


def test_a_mistyped_name_gets_a_hint():
    with pytest.raises(UserError, match="Did you mean bcdm_r18_camvid-day-to-dusk"):
        load_config("configs/bcdm/bcdm_r18_camvid-day-dusk.py")
