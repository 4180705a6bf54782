"""Adapting a network of another library, with or without its source, and getting it back."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import segmentation_models_pytorch as smp
import timm
import torch
import torch.nn.functional as F
import torchvision
import transformers
from mmengine.registry import init_default_scope
from PIL import Image
from stand_ins import save
from test_default import blobs, fields
from torch import nn

import mmuda
from mmuda.apis import conclusion
from mmuda.cli import main
from mmuda.models import predict_logits
from mmuda.models.own.rewiring import fold_inversion
from mmuda.planner.own_model.torch_start import read_own_model
from mmuda.registry import MODELS
from mmuda.utils.errors import UserError

MEAN, STD = (torch.tensor(v).view(3, 1, 1) for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
TWO, THREE = ["background", "blob"], ["a", "b", "c"]
MODULE = """
from torch import nn

def build():
    layers = [nn.Conv2d(3, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(8, 1, 1))
"""


def small():
    code = {}
    exec(MODULE, code)
    return code["build"]()


def wrapped(start):
    init_default_scope("mmuda")
    model = MODELS.build(dict(start.model))
    model.load_state_dict(start.weights)
    return model.eval()


def normalised(pixels):
    pixels = torch.tensor(np.atleast_3d(pixels)).float().permute(2, 0, 1).expand(3, -1, -1)
    return (pixels[None] / 255 - MEAN) / STD


def segformer():
    sizes = dict(hidden_sizes=[8] * 4, depths=[1] * 4, num_attention_heads=[1] * 4)
    config = transformers.SegformerConfig(num_labels=3, decoder_hidden_size=8, **sizes)
    return transformers.SegformerForSemanticSegmentation(config)


def vit():
    sizes = dict(hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=1)
    config = transformers.ViTConfig(num_labels=3, image_size=32, **sizes)
    return transformers.ViTForImageClassification(config)


LIBRARIES = {
    "smp:FPN:resnet18": lambda: smp.FPN("resnet18", encoder_weights=None, classes=3),
    "torchvision:deeplabv3_mobilenet_v3_large": lambda: torchvision.models.get_model(
        "deeplabv3_mobilenet_v3_large", weights_backbone=None, num_classes=3, aux_loss=True
    ),
    "torchvision:squeezenet1_1": lambda: torchvision.models.squeezenet1_1(num_classes=3),
    "timm:test_resnet": lambda: timm.create_model("test_resnet", num_classes=3),
    "hf:segformer": segformer,
    "hf:vit": vit,
}


@pytest.mark.parametrize("spec", LIBRARIES)
def test_each_library_gives_its_own_logits_and_takes_the_weights_back(spec):
    theirs, checkpoint = LIBRARIES[spec]().eval(), Path("theirs.pt")
    if spec.startswith("hf:"):
        checkpoint = theirs.save_pretrained(spec[3:])
    else:
        torch.save(theirs.state_dict(), checkpoint)
    start = read_own_model(spec, checkpoint, THREE)
    images = torch.randn(1, 3, *(start.size or (64, 96)))
    output = theirs(images)
    expected = output if torch.is_tensor(output) else output.get("out", output.get("logits"))
    if start.task == "segmentation":
        expected = F.interpolate(expected, images.shape[2:], mode="bilinear")
        assert predict_logits(wrapped(start), images[..., :50, :70]).shape == (1, 3, 50, 70)
    ours = predict_logits(wrapped(start), images).whole()
    assert torch.allclose(ours.view_as(expected), expected, atol=1e-5)
    theirs.load_state_dict({k.removeprefix("net."): v for k, v in start.weights.items()})
    parts = [set(part.parameters()) for part in wrapped(start).parts().values()]
    assert not set.intersection(*parts) and sum(map(len, parts)) == len([*theirs.parameters()])


def test_bands_and_outputs_come_from_the_checkpoint():
    theirs = smp.Unet("resnet18", encoder_weights=None, in_channels=1, classes=1).eval()
    torch.save(theirs.state_dict(), "grey.pt")
    model = wrapped(read_own_model("smp:Unet:resnet18", Path("grey.pt"), TWO))
    grey = torch.randn(1, 1, 32, 32)
    ours = predict_logits(model, grey.expand(-1, 3, -1, -1)).whole().softmax(1)
    assert torch.allclose(ours[:, 1:], theirs(grey).sigmoid(), atol=1e-5)
    with pytest.raises(UserError, match=r"gives \[1, 224, 224\], and --classes lists 3"):
        read_own_model("smp:Unet:resnet18", Path("grey.pt"), THREE)
    with pytest.raises(UserError, match=r"missing: encoder\.layer1\.2"):
        read_own_model("smp:Unet:resnet34", Path("grey.pt"), TWO)


def prefixed(start, weights):
    return {start + key: value for key, value in weights.items()}


@pytest.mark.parametrize(
    "saved",
    [
        lambda w, other: {
            "epoch": 3,
            "net": w,
            "optimizer": {"state": {0: {"step": torch.ones(1)}}},
        },
        lambda w, other: prefixed("module.", w),
        lambda w, other: {"model_state_dict": prefixed("_orig_mod.", w)},
        lambda w, other: {"state_dict": prefixed("model.", w) | {"mean": MEAN}, "loops": {}},
        lambda w, other: {
            "state_dict_ema": other,
            "state_dict": w,
            "args": argparse.Namespace(a=1),
        },
        None,
    ],
)
def test_checkpoints_as_people_save_them(saved):
    weights, file = small().state_dict(), Path("w.ckpt" if saved else "w.safetensors")
    if saved:
        torch.save(saved(weights, small().state_dict()), file)
    else:
        safetensors.torch.save_file(weights, file)
    found = read_own_model(small(), file, TWO).weights
    assert all(torch.equal(found[f"net.{key}"], value) for key, value in weights.items())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: small(), "objects are never unpickled"),
        (lambda: {"best": small().state_dict(), "last": small().state_dict()}, "under best, last"),
        (lambda: small().state_dict() | {"4.weight": torch.ones(1)}, "left over: 4.weight"),
    ],
)
def test_checkpoints_that_do_not_say_which_weights(content, message):
    torch.save(content(), "w.pt")
    with pytest.raises(UserError, match=message):
        read_own_model(small(), Path("w.pt"), TWO)


class Shaped(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.body, self.side, self.shape = small(), nn.Conv2d(3, 1, 1), shape

    def forward(self, images):
        return self.shape(self.body(images), self.side(images))


@pytest.mark.parametrize(
    "shape",
    [
        lambda z, side: z.sigmoid(),
        lambda z, side: z[:, 0],
        lambda z, side: torch.cat([0 * z, z], 1).softmax(1),
        lambda z, side: torch.cat([0 * z, z], 1).log_softmax(1),
        lambda z, side: (z, side),
        lambda z, side: [side.mean((2, 3)), F.avg_pool2d(side, 2), z],
        lambda z, side: {"aux": side, "mask": z},
    ],
)
def test_outputs_of_every_shape_mean_the_same(shape):
    theirs, images = Shaped(shape).eval(), torch.randn(1, 3, 20, 24)
    start = read_own_model(theirs, None, TWO)
    ours = predict_logits(wrapped(start), images).whole().softmax(1)[:, 1:]
    assert torch.allclose(ours, theirs.body(images).sigmoid(), atol=1e-5)
    assert start.model["head"] == "body.3"


@pytest.mark.parametrize("bias", [False, True])
def test_inversion_is_folded_into_the_weights(bias):
    theirs = small().eval()
    theirs[0] = nn.Conv2d(3, 8, 3, bias=bias)
    model = wrapped(read_own_model(theirs, None, TWO))
    pixels = torch.rand(2, 3, 12, 12)
    assert fold_inversion(model, pixels)
    inverted = 1 - pixels.mean(1, keepdim=True)
    assert torch.allclose(
        model.net((pixels - MEAN) / STD), theirs((inverted - MEAN) / STD), atol=1e-5
    )


def trained_on_blobs():
    torch.manual_seed(0)
    net, pairs = small(), [blobs(seed, True) for seed in range(6)]
    images = torch.cat([normalised(image) for image, _ in pairs])
    masks = torch.tensor(np.stack([mask for _, mask in pairs]))[:, None].float()
    optimiser = torch.optim.Adam(net.parameters(), 0.03)
    for _ in range(60):
        optimiser.zero_grad()
        F.binary_cross_entropy_with_logits(net(images), masks).backward()
        optimiser.step()
    return net.eval()


def plain_iou(weights):
    net, overlap, union = small().eval(), 0, 0
    net.load_state_dict(weights)
    for file in Path("val").iterdir():
        predicted = (net(normalised(np.array(Image.open(file))))[0, 0] > 0).numpy()
        true = np.array(Image.open(Path("val masks", file.name))) > 0
        overlap, union = overlap + (predicted & true).sum(), union + (predicted | true).sum()
    return 100 * overlap / union


def words(options):
    return [w for key, value in options.items() for w in (f"--{key.replace('_', '-')}", str(value))]


def test_with_no_source_an_inverted_target_is_rescued_in_the_users_own_code(capsys, monkeypatch):
    data, theirs = fields(bright_target=False), trained_on_blobs().state_dict()
    Path("their_net.py").write_text(MODULE)
    torch.save(theirs, "theirs.pt")
    data = {key: value for key, value in data.items() if "source" not in key}
    flags = words(data | dict(model="their_net:build", checkpoint="theirs.pt"))
    assert not main(["check", *flags, "--out", "checked"])
    assert Image.open("checked/contact_sheet.png").height > 4 * 165
    assert not main(["adapt", *flags, "--out", "run", "--iters", "6", "--device", "cpu"])
    assert "against the untouched model's" in capsys.readouterr().out
    gain = json.loads(Path("run/results.json").read_text())["verdict"]["gain"]
    assert gain["source_only"] == pytest.approx(plain_iou(theirs), abs=0.1)
    for run, name in (("run", "ours.pt"), ("run/source_only", "same.pt")):
        assert not main(["export", run, "--format", "state_dict", "--out", name])
    assert gain["adapted"] == pytest.approx(plain_iou(torch.load("ours.pt")), abs=0.1)
    assert gain["adapted"] > gain["source_only"] + 50
    assert all(torch.equal(theirs[key], value) for key, value in torch.load("same.pt").items())
    assert main(["export", "run", "--format", "state_dict", "--out", "theirs.pt"]) == 2

    monkeypatch.setattr(conclusion, "write_report", lambda *_: None)
    mmuda.suggest("run", 1, "round")
    more = ["--from", "run", "--target-masks", "round/masks", "--out", "run2", "--device", "cpu"]
    assert not main(["adapt", *flags, *more, "--trust-guesses"])
    again = mmuda.judge("run2", data["val"], data["val_masks"])
    assert again["labelled_target_images"] == 1
    assert again["verdict"]["gain"]["source_only"] == pytest.approx(gain["source_only"])

    monkeypatch.setenv("XDG_CACHE_HOME", "someone else's")
    with pytest.raises(UserError, match="MMUDA_TRUSTED_MODEL"):
        mmuda.load("run")
    monkeypatch.setenv("MMUDA_TRUSTED_MODEL", "their_net:build")
    assert mmuda.export("run", "run.onnx")["agreement"] > 0.995


def test_a_module_with_its_source_stays_unchanged_and_loads_in_another_process(monkeypatch):
    monkeypatch.setattr(conclusion, "write_report", lambda *_: None)
    theirs = trained_on_blobs()
    before = {key: value.clone() for key, value in theirs.state_dict().items()}
    results = mmuda.adapt(out="run", model=theirs, iters=4, device="cpu", **fields(False))
    assert results["metrics"]["foreground_IoU"] > plain_iou(before) + 50
    assert all(torch.equal(value, before[key]) for key, value in theirs.state_dict().items())
    code = f"{MODULE}\nimport mmuda; print(mmuda.load('run', model=build())('val/0.png').max())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stdout == b"1\n"


@pytest.mark.parametrize("method", ["default", "tent"])
def test_a_classifier_keeps_its_order_of_classes_and_its_head(method):
    theirs = timm.create_model("test_resnet", num_classes=3)
    torch.save(theirs.state_dict(), "theirs.pt")
    Path("classes.txt").write_text("c\na\nb")
    for number in range(6):
        save(Path("target", f"{number}.png"), blobs(number, True)[0])
        save(Path("val", "ab"[number % 2], f"{number}.png"), blobs(9 + number, True)[0])
    given = dict(model="timm:test_resnet", checkpoint="theirs.pt", classes="classes.txt")
    given |= dict(size=(32, 32), method=method, cfg_options={"train_cfg.stage2.guard": None})
    results = mmuda.adapt(target="target", val="val", out="run", iters=2, **given)
    assert results["method"] == method.replace("default", "shot")
    assert mmuda.load("run").classes == ["c", "a", "b"]
    # The adapted weights, since a random network's untouched ones may score higher.
    mmuda.export(Path("run", results["checkpoint"]), "ours.safetensors", format="state_dict")
    ours, before = safetensors.torch.load_file("ours.safetensors"), theirs.state_dict()
    moved = {key for key, _ in theirs.named_parameters() if not ours[key].equal(before[key])}
    assert "fc.weight" not in moved and "bn1.weight" in moved
    assert ("layer1.0.conv1.weight" in moved) == (method == "default")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(model=None), "if the source data is gone, --model"),
        (dict(classes=None), "--model needs --classes"),
        (dict(mean=[123, 116, 103]), "divide it by 255"),
        (dict(std=[0.2, 0.2]), "--std has 2 values"),
        (dict(method="bcdm"), "With no --source, --method is default"),
        (dict(model="timm:resnet18"), "needs its weights"),
        (dict(model="no_such_module:build"), "Cannot build --model no_such_module:build"),
        (dict(model="hf:target"), "has no config.json"),
        (dict(backbone="r18"), "takes no --backbone"),
    ],
)
def test_mistakes_are_named(change, message):
    data = {key: value for key, value in fields(False).items() if "source" not in key}
    with pytest.raises(UserError, match=message):
        mmuda.adapt(out="run", **data | dict(model=small()) | change)
