"""Files of weights: what opens, what is refused, and that nothing in them runs."""

import os
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import runs
import safetensors.torch
import torch
from mmengine import Config
from mmengine.runner import Runner
from runs import tiny, weights

from mmuda import engine, fetch
from mmuda.cli import main
from mmuda.utils.errors import UserError

FROZEN = {"optim_wrapper.optimizer.lr": 0}


@pytest.fixture(scope="module")
def stock(root, tmp_path_factory):
    """A config of ours with a stock head, and the checkpoint that mmsegmentation writes for it."""
    cfg = tiny(root)
    head = dict(type="FCNHead", in_channels=32, channels=4, num_classes=7, num_convs=1)
    cfg.model.decode_head = head
    model = cfg.model.to_dict() | dict(type="EncoderDecoder", auxiliary_head=head)
    steps = ("LoadImageFromFile", "mmuda.LoadMask", "PackSegInputs")
    scenes = dict(type="mmuda.DemoStreets", data_root=str(root), domain="clear")
    scenes["pipeline"] = [dict(type=step) for step in steps]
    folder = tmp_path_factory.mktemp("stock")
    theirs = dict(
        default_scope="mmseg",
        work_dir=str(folder),
        log_level="WARNING",
        model={
            key: value for key, value in model.items() if key not in ("channels_last", "pretrained")
        },
        train_dataloader=dict(dataset=scenes, sampler=dict(type="DefaultSampler")),
        train_cfg=dict(by_epoch=False, max_iters=2),
        optim_wrapper=dict(optimizer=dict(type="AdamW", lr=0.01)),
        param_scheduler=[dict(type="PolyLR", by_epoch=False)],
        default_hooks=dict(checkpoint=dict(type="CheckpointHook", by_epoch=False)),
    )
    runner = Runner.from_cfg(Config(theirs))
    runner.message_hub.update_info("best_score", np.float64(41.5))
    runner.message_hub.update_info("settings", runner.cfg.train_cfg)
    return cfg, folder / "iter_2.pth", runner.train().state_dict()


def test_mmsegmentations_checkpoint_gives_starting_weights(root, stock):
    cfg, file, theirs = stock
    objects = torch.serialization.get_unsafe_globals_in_checkpoint(file)
    assert any("HistoryBuffer" in name for name in objects)

    started = weights(runs.train(root, cfg, FROZEN, pretrained=file))
    assert all(started[key].equal(theirs[key]) for key in theirs if key.startswith("backbone."))
    whole = weights(runs.train(root, cfg, FROZEN | {"load_from": str(file)}))
    for key, value in whole.items():
        if key.endswith("weight") and not value.equal(theirs[key.replace("second_", "decode_")]):
            # BCDM needs distinct heads, so their last layers get equal and opposite noise.
            name = key.partition("_head.")[2]
            mean = (whole[f"decode_head.{name}"] + whole[f"second_head.{name}"]) / 2
            torch.testing.assert_close(mean, theirs[f"decode_head.{name}"])
        else:
            assert value.equal(theirs[key.replace("second_", "decode_")])
    assert engine.test(cfg, file)["metrics"]["mIoU"] > 0


class MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("it ran",)


class Settings:
    pass


@pytest.mark.parametrize("extra", [MakesFolder(), Settings()], ids=["call", "instance"])
@pytest.mark.parametrize("path", ["pretrained", "load_from", "resume", "test"])
def test_no_path_unpickles_an_object(root, monkeypatch, path, extra):
    """Not even where the environment or another package has switched the protection off."""
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    file = Path("run/iter_1.pth")
    file.parent.mkdir()
    torch.save({"state_dict": {}, "extra": extra}, file)
    commands = {
        "pretrained": lambda: runs.train(root, pretrained=file),
        "load_from": lambda: runs.train(root, options={"load_from": str(file)}),
        "resume": lambda: runs.train(root, work_dir="run", resume=True),
        "test": lambda: engine.test(tiny(root), file),
    }
    with torch.serialization.safe_globals([Settings]):
        with pytest.raises(UserError, match=r"holds the Python object \S*(mkdir|Settings)"):
            commands[path]()
        assert Settings in torch.serialization.get_safe_globals()
    assert not Path("it ran").exists()


def test_mmengine_is_not_left_to_load_a_file(root):
    init_cfg = dict(type="Pretrained", checkpoint="head.pth")
    with pytest.raises(UserError, match="init_cfg of decode_head names a checkpoint"):
        runs.train(root, options={"model.decode_head.init_cfg": init_cfg})


def test_fetched_weights_need_no_network(root, tmp_path, monkeypatch, capsys):
    trained = weights(runs.train(root))
    repository = tmp_path / "hub/models--some--net"
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))

    def download(name, file):
        assert (name, repository.exists()) == ("some/net", False), "it has been fetched"
        for folder in ("refs", "snapshots/abc"):
            (repository / folder).mkdir(parents=True)
        (repository / "refs/main").write_text("abc")
        safetensors.torch.save_file(trained, repository / "snapshots/abc" / file)
        return str(repository / "snapshots/abc" / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    assert main(["fetch", runs.BCDM, "--cfg-options", "model.pretrained=some/net"]) == 0
    assert Path(capsys.readouterr().out.splitlines()[-1]).is_file()
    started = weights(runs.train(root, options=FROZEN, pretrained="some/net"))
    assert started["backbone.conv1.weight"].equal(trained["backbone.conv1.weight"])
    assert fetch(runs.BCDM) is None
