"""Work folders of every format version open whole.

`format_N/` was written by a real run and is never changed. In its checkpoint each tensor is
replaced by its type and shape, and filled here.
"""

import ast
import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from mmengine import Config
from mmengine.hooks import Hook

from mmuda import engine
from mmuda.utils.errors import UserError

STORED = Path(__file__).parent / "format_1"


def filled(value):
    if isinstance(value, dict):
        return {key: filled(item) for key, item in value.items()}
    if isinstance(value, str) and (found := re.fullmatch(r"(float32|int64)(\[.*\])", value)):
        return (torch.rand(json.loads(found[2])) + 0.1).to(getattr(torch, found[1]))
    return value


@pytest.fixture
def stored(root):
    """The checkpoint, saved in `run/`, and its config."""
    torch.manual_seed(0)
    checkpoint = filled(ast.literal_eval((STORED / "iter_2.txt").read_text()))
    Path("run").mkdir()
    torch.save(checkpoint, "run/iter_2.pth")
    return checkpoint, Config(checkpoint["meta"]["config"] | {"data_root": str(root)})


def test_version_1_resumes_with_all_its_state(stored):
    checkpoint, cfg = stored
    training, checked = checkpoint["training"], []

    class Compare(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch=None):
            if runner.iter == 2:
                now = runner.train_loop.state_dict()
                pairs = [(runner.model.state_dict(), checkpoint["state_dict"])]
                pairs += [(now["method"], training["method"])]
                for part, saved in training["optimisers"].items():
                    pairs += [(now["optimisers"][part]["state"], saved["state"])]
                for loaded, saved in pairs:
                    torch.testing.assert_close(loaded, saved, rtol=0, atol=0, check_device=False)
            checked.append(runner.iter)

    cfg.resume = True
    runner = engine.UDARunner.from_cfg(cfg)
    runner.register_hook(Compare())
    runner.train()
    assert checked == [2, 3]


def test_a_finished_version_1_folder_is_scored_and_left_as_it_is(stored):
    checkpoint, cfg = stored
    checkpoint["meta"]["iteration"] = 4
    torch.save(checkpoint, "run/iter_4.pth")
    results = json.loads(Path(shutil.copy(STORED / "results.json", "run")).read_text())
    assert engine.train(cfg, resume=True) == results
    scored = engine.test(cfg, "run")
    assert list(scored["metrics"]["per_class"]) == checkpoint["meta"]["classes"]
    assert (scored["method"], scored["iterations"], scored["selected_by"]) == ("alda", 4, "last")


def test_a_later_version_is_refused(stored):
    checkpoint, cfg = stored
    torch.save(checkpoint | {"format_version": 99}, "run/iter_2.pth")
    with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
        engine.test(cfg, "run")
