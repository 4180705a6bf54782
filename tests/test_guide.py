"""The guide's commands and examples, in their order, on a few drawn images and tiny networks."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
import segmentation_models_pytorch as smp
import torch
from test_distilling import NARROW

from mmuda.apis import conclusion
from mmuda.cli import main
from mmuda.datasets import demo_scenes

GUIDE = Path(__file__).resolve().parents[1] / "docs/guide.md"
RANDOM = ["--iters", "2", "--pretrained", "none", "--cfg-options"]
TINY = ["model.backbone.width=64", "model.backbone.depth=1", "model.neck.in_channels=64"]
SHORTER = {
    "demo": ["--iters", "2"],
    "run": ["--batch-size", "2", *RANDOM, *TINY],
    "mine": ["--iters", "1", "--size", "32x32", "--batch-size", "2"],
    "small": [*RANDOM, *NARROW],
}


def commands_in(script):
    """What bash passes to mmuda, each as a list of words."""
    echo = 'mmuda() { printf "%q " "$@"; echo; }\n'
    done = subprocess.run(
        ["bash", "-ec", echo + script], capture_output=True, text=True, check=True
    )
    return [shlex.split(line) for line in done.stdout.splitlines()]


def correct_the_masks(folder):
    for file in folder.glob("*.json"):
        content = json.loads(file.read_text("utf-8"))
        content["shapes"].append(dict(label="__ignore__", shape_type="point", points=[[9, 9]]))
        file.write_text(json.dumps(content), "utf-8")


@pytest.mark.skipif(not shutil.which("bash"), reason="The guide is written for bash.")
def test_the_guide(monkeypatch):
    monkeypatch.setattr(conclusion, "write_report", lambda *_: None)
    monkeypatch.setattr("mmengine.device.get_device", lambda: "cpu")
    for split in demo_scenes.COUNTS:
        monkeypatch.setitem(demo_scenes.COUNTS, split, 4 if "val" in split else 6)
    torch.save(smp.Unet("resnet18", encoder_weights=None, classes=7).state_dict(), "unet.pt")
    blocks = re.findall(r"```(sh|python)\n(.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)

    commands = commands_in("".join(code for kind, code in blocks if kind == "sh"))
    assert {"check", "adapt", "suggest", "judge", "distill"} < {words[0] for words in commands}
    for words in commands:
        trains = words[0] in ("demo", "adapt", "distill")
        assert not main([*words, *(SHORTER.get(words[-1], []) if trains else [])]), words
        if words[0] == "suggest":
            correct_the_masks(Path("round1/images"))
    for kind, code in blocks:
        if kind == "python":
            exec(code, {})
    assert all(map(Path.is_file, map(Path, ("model.onnx", "adapted.pt", "small.onnx"))))


def test_no_command_in_the_manual_has_a_comment():
    """An interactive zsh would pass it on as arguments."""
    pages = [*GUIDE.parent.glob("*.md"), *GUIDE.parents[1].glob("configs/*/README.md")]
    texts = (page.read_text("utf-8") for page in pages)
    scripts = [code for text in texts for code in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)]
    assert scripts
    assert [code for code in scripts if "#" in code] == []
