"""A user's model is fed and read as its own processor, config or weights say."""

import argparse
import collections
import functools
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
import torchvision
import transformers as hf
from PIL import Image
from stand_ins import save
from test_own_models import THREE, TWO, prefixed, segformer, small, vit, wrapped
from torch import nn

import mmuda
from mmuda.apis import conclusion
from mmuda.deploy.preparation import Preparation
from mmuda.models import predict_logits
from mmuda.models.weights import read_weights_file
from mmuda.planner.data.inputs import ReadingRules
from mmuda.planner.own_model.options import ModelOptions
from mmuda.planner.own_model.torch_start import read_own_model
from mmuda.runs.input_spec import InputSpec
from mmuda.runs.trained import Trained
from mmuda.utils.errors import UserError

COLOUR = (200, 100, 50)
SQUARE = dict(height=32, width=32)


def entering(start):
    """What the network gets for COLOUR, in training and in `predict`."""
    model, pixels = wrapped(start), torch.tensor(COLOUR, dtype=torch.uint8).expand(1, 2, 2, 3)
    loaded = pixels.flip(3).permute(0, 3, 1, 2)
    trained = model.data_preprocessor({"inputs": loaded})["inputs"]
    predicted = Preparation(InputSpec.of_run(model, {}, []))(pixels)
    assert torch.allclose(trained, predicted, atol=1e-3)
    return pytest.approx(trained[0, :, 0, 0].tolist(), abs=1e-3)


@pytest.mark.parametrize("network", [vit, segformer])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("MobileViT", dict(size=dict(shortest_edge=40), crop_size=SQUARE)),
        ("Beit", dict(size=SQUARE)),  # It saves a crop of 224 that it does not use.
        ("ViT", dict(size=SQUARE, do_rescale=False, do_normalize=False)),
        ("EfficientNet", dict(size=SQUARE, rescale_factor=1 / 127.5, rescale_offset=True)),
    ],
)
def test_images_enter_as_the_processor_makes_them(network, kind, settings):
    processor = getattr(hf, f"{kind}ImageProcessor")(**settings)
    for part in (network(), processor):
        part.save_pretrained("model")
    theirs = processor(Image.new("RGB", (80, 50), COLOUR), return_tensors="pt").pixel_values[0]
    start = read_own_model("hf:model", None, THREE)
    assert start.size == theirs.shape[1:] and entering(start) == theirs[:, 0, 0].tolist()


def test_a_processor_that_contradicts_itself_needs_a_mean_and_std():
    for part in (vit(), hf.ViTImageProcessor(size=SQUARE, do_rescale=False)):
        part.save_pretrained("model")
    with pytest.raises(UserError, match=r"does not rescale.*Give --mean and --std"):
        read_own_model("hf:model", None, THREE)
    assert read_own_model("hf:model", None, THREE, [0.5], [0.5]).size == (32, 32)


def normalised(mean, std):
    return ((np.array(COLOUR) / 255 - mean) / std).tolist()


def test_timm_gives_its_own_mean_and_std():
    network = timm.create_model("test_vit", num_classes=2)
    torch.save(network.state_dict(), "w.pt")
    for model in (network, "timm:test_vit"):
        assert entering(read_own_model(model, Path("w.pt"), TWO)) == normalised(0.5, 0.5)


@pytest.mark.parametrize(("name", "white"), [("", 1), ("pixel_", 255), ("normalise.", 1)])
def test_a_mean_and_std_beside_the_weights_are_taken(name, white):
    buffers = dict(mean=torch.full((3, 1, 1), 0.5 * white), std=torch.full((3,), 0.25 * white))
    state = prefixed("model.", small().state_dict()) | prefixed(name, buffers)
    torch.save({"state_dict": state}, "w.ckpt")
    assert entering(read_own_model(small(), Path("w.ckpt"), TWO)) == normalised(0.5, 0.25)
    assert entering(read_own_model(small(), Path("w.ckpt"), TWO, [0], [1])) == normalised(0, 1)


class Normalising(nn.Module):
    def __init__(self, white):
        super().__init__()
        self.mean, self.std = (nn.Buffer(torch.full((3, 1, 1), x * white)) for x in (0.5, 0.25))
        self.model = small()

    def forward(self, images):
        return self.model((images - self.mean) / self.std)


@pytest.mark.parametrize("white", [1, 255])
def test_a_network_that_normalises_gets_plain_images(white):
    assert entering(read_own_model(Normalising(white), None, TWO)) == normalised(0, 1 / white)


def test_googlenet_sees_what_transform_input_gave_it():
    theirs = torchvision.models.googlenet(
        num_classes=2, aux_logits=False, init_weights=False, transform_input=True
    )
    torch.save(theirs.state_dict(), "w.pt")
    usual = torch.tensor(normalised([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    start = read_own_model("torchvision:googlenet", Path("w.pt"), TWO, size=(32, 32))
    assert entering(start) == theirs._transform_input(usual.view(1, 3, 1, 1)).flatten().tolist()


class AttributeDict(dict):
    pass


class MakesFile:
    def __reduce__(self):
        return open, ("it ran", "w")


def test_settings_beside_the_weights_are_passed_over_and_never_built():
    settings = AttributeDict(
        args=argparse.Namespace(data=Path("data")),
        optimiser=functools.partial(torch.optim.Adam, lr=0.1),
        counts=collections.defaultdict(int, a=1),
        loss=nn.CrossEntropyLoss(),
        harmful=MakesFile(),
    )
    torch.save({"state_dict": {"w": torch.ones(1)}, "hyper_parameters": settings}, "w.ckpt")
    assert read_weights_file(Path("w.ckpt"))["state_dict"] == {"w": 1}
    assert not Path("it ran").exists()
    torch.save({"model": small(), "best": torch.ones(1)}, "w.ckpt")
    with pytest.raises(UserError, match=r"holds the Python object torch\.nn"):
        read_weights_file(Path("w.ckpt"))


def sigmoids():
    """The first channel is on for much green, and the second for much red."""
    layer = nn.Conv2d(3, 2, 1, bias=False)
    layer.weight.data = torch.tensor([[0.0, 4, 0], [4, 0, 0]])[..., None, None]
    return nn.Sequential(layer, nn.Sigmoid())


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (["background", "leaf", "fruit"], ["background", "leaf", "fruit", "fruit"]),
        (["leaf", "fruit", "Background"], ["Background", "leaf", "fruit", "fruit"]),
        (["soil", "leaf", "fruit"], ["soil", "leaf", "fruit", "fruit"]),
        (["background", "fruit"], ["background", "background", "fruit", "fruit"]),
    ],
)
def test_a_pixel_with_no_sigmoid_above_a_half_is_background(classes, expected):
    pixels = torch.tensor([[-0.2, -0.1, 0], [-1, 0.1, 0], [0.1, -1, 0], [2, 1, 0]]).T[None, :, None]
    logits = predict_logits(wrapped(read_own_model(sigmoids(), None, classes)), pixels)
    assert [classes[best] for best in logits.whole().argmax(1).flatten()] == expected


def test_sigmoids_need_a_background_and_only_they_may_lack_its_channel():
    with pytest.raises(UserError, match=r"independent sigmoids.*Add `background`"):
        read_own_model(sigmoids(), None, ["leaf", "fruit"])
    for last, first in ((nn.Identity(), "soil"), (nn.Softmax(1), "background")):
        with pytest.raises(UserError, match="list `background` too"):
            read_own_model(nn.Sequential(sigmoids()[0], last), None, [first, "a", "b"])


def planned(network, classes):
    pixels = np.zeros((40, 40, 3), np.uint8)
    pixels[:10, :, 1] = pixels[-5:, :, 0] = 255
    save(Path("target/a.png"), pixels)
    Path("classes.txt").write_text("\n".join(classes))
    data = dict(model=network, target="target", classes="classes.txt")
    return mmuda.adapt(out="run", plan_only=True, device="cpu", **data)


def test_logits_are_read_as_sigmoids_only_if_the_background_turns_all_of_them_off():
    logits, softmax = sigmoids()[0], sigmoids()[0]
    softmax.weight.data -= softmax.weight.mean(0)
    with pytest.raises(UserError, match=r"independent sigmoids.*Add `background`"):
        planned(logits, ["leaf", "fruit"])
    with pytest.raises(UserError, match="independent sigmoids"):
        mmuda.check(model=logits, target="target", classes="classes.txt")
    with pytest.raises(UserError, match="gives 2 logits, and --classes lists 3"):
        planned(softmax, ["background", "leaf", "fruit"])
    assert "background" not in planned(softmax, ["leaf", "fruit"])["model"]
    assert planned(logits, ["background", "leaf", "fruit"])["model"]["background"] == 0
    model = wrapped(read_own_model(logits, None, ["background", "leaf", "fruit"]))
    pixels = torch.tensor([[-0.2, -0.1, 0], [-1, 0.1, 0], [0.1, -1, 0]]).T[None, :, None]
    assert predict_logits(model, pixels).whole().argmax(1).flatten().tolist() == [0, 1, 2]


def test_ignore_is_no_class_of_a_segmentor():
    Path("dataset.json").write_text('{"labels": {"background": 0, "blob": 1, "ignore": 2}}')
    places = dict(target=".", classes="dataset.json")
    for segmentor in (small(), nn.Conv2d(3, 2, 1)):
        inputs, start = ModelOptions(segmentor).with_inputs(ReadingRules(), **places)
        assert (inputs.model_classes, start.model["num_classes"]) == (tuple(TWO), 2)
    classifier = nn.Sequential(nn.Conv2d(3, 3, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    inputs, _ = ModelOptions(classifier).with_inputs(ReadingRules(), **places)
    assert inputs.model_classes == (*TWO, "ignore")
    save(Path("target/a.png"), np.tri(40))
    save(Path("masks/a.png"), np.tile([0, 0, 1, 2], (40, 10)))
    found = mmuda.check(model=small(), **places | dict(target="target", target_masks="masks"))
    shares = {"background": 0.5, "blob": 0.25, "(unlabelled)": 0.25}
    assert (found.problems, found.shares["labelled_target"]) == ([], shares)


@pytest.mark.parametrize("setting", ["do_reduce_labels", "reduce_zero_label"])
def test_masks_of_a_model_that_reduces_labels_are_read_from_1(setting):
    hf.SegformerImageProcessor(do_reduce_labels=True).save_pretrained("model")
    Path("model.py").write_text("test_pipeline = [dict(type='Load', reduce_zero_label=True)]")
    given = ModelOptions("hf:model" if setting == "do_reduce_labels" else "model.py", "w.pth")
    save(Path("masks/a.png"), np.eye(4))
    places = dict(source=".", source_masks="masks", target=".", classes="classes.txt")
    Path("classes.txt").write_text("soil\nleaf")
    with pytest.raises(UserError, match=rf"has {setting}.*`soil 1` on, and give --ignore 0"):
        given.with_inputs(ReadingRules(ignore=[0]), **places)
    Path("classes.txt").write_text("soil 1\nleaf 2")
    assert given.with_inputs(ReadingRules(ignore=[0]), **places)[0].task == "segmentation"


def mask2former():
    stages = [f"stage{number}" for number in range(1, 5)]
    swin = dict(embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_features=stages)
    widths = "feature_size mask_feature_size hidden_dim encoder_feedforward_dim dim_feedforward"
    config = hf.Mask2FormerConfig(
        backbone_config=hf.SwinConfig(**swin),
        **dict.fromkeys(widths.split(), 32),
        **dict(num_labels=3, encoder_layers=1, decoder_layers=2, num_attention_heads=2),
        **dict(num_queries=6, init_std=0.5),
    )
    return hf.Mask2FormerForUniversalSegmentation(config).eval()


def test_mask2former_predicts_as_its_processor_and_adapts(monkeypatch):
    monkeypatch.setattr(conclusion, "write_report", lambda *_: None)
    torch.manual_seed(4)
    theirs = mask2former()
    processor = hf.Mask2FormerImageProcessor(size=dict(shortest_edge=64, longest_edge=128))
    Path("classes.txt").write_text("a\nb\nc")
    pixels = (255 * F.interpolate(torch.rand(1, 3, 4, 6), (64, 96)))[0].permute(1, 2, 0).byte()
    save(Path("target/a.png"), pixels)
    inputs = processor(pixels.numpy(), return_tensors="pt")
    # Random queries would all have the same class.
    theirs.class_predictor.bias.data -= theirs(**inputs).class_queries_logits[0].mean(0)
    for part in (theirs, processor):
        part.save_pretrained("model")
    output = theirs(**inputs)
    (expected,) = processor.post_process_semantic_segmentation(output, [(64, 96)])
    assert expected.flatten().bincount().max() < 0.97 * expected.numel()
    data = dict(target="target", classes="classes.txt", model="hf:model")
    mmuda.adapt(out="run", iters=1, batch_size=2, device="cpu", **data)
    untouched = mmuda.load("run/source_only")
    assert Trained(Path("run/iter_1.pth"), "cpu").input_spec.limits == (64, 128)
    assert (untouched("target/a.png") == expected.numpy()).mean() > 0.995
