from pathlib import Path
from unittest.mock import Mock

import pytest
import safetensors.torch
import torch
import torchvision
from huggingface_hub import errors as hub_errors
from mmengine import Config, DefaultScope

from mmuda.engine import load_config
from mmuda.engine.config import configs_folder
from mmuda.methods import Batch, Network
from mmuda.models.pretrained import locate
from mmuda.registry import MODELS
from mmuda.utils.errors import UserError

BASES = configs_folder() / "_base_" / "models"


def build(model, **changes):
    with DefaultScope.overwrite_default_scope("mmuda"):
        built = MODELS.build(model | changes)
    built.init_weights()
    return built.eval()


def deeplab(depth, **changes):
    return build(Config.fromfile(BASES / f"deeplabv2_r{depth}.py").model.to_dict(), **changes)


@pytest.mark.parametrize("depth", [50, 101])
def test_backbone_is_torchvisions_dilated_resnet(tmp_path, depth):
    theirs = torchvision.models.get_model(
        f"resnet{depth}", replace_stride_with_dilation=[False, True, True]
    ).eval()
    torch.save(theirs.state_dict(), tmp_path / "resnet.pth")
    ours = deeplab(depth, pretrained=str(tmp_path / "resnet.pth")).double()
    images = torch.randn(1, 3, 64, 96).double()
    expected = torch.nn.Sequential(*list(theirs.children())[:-2]).double()(images)
    assert expected.shape[2:] == (8, 12)
    torch.testing.assert_close(ours.extract_feat(images)[0], expected)


def test_heads_start_apart_and_predict_by_their_sum():
    model = deeplab(18, pretrained=None)
    first, second = (head.branches[0].weight for head in model.heads)
    assert not torch.equal(first, second)
    assert [first.std().item(), second.std().item()] == pytest.approx([0.01, 0.01], rel=0.05)
    images = torch.randn(1, 3, 40, 56)
    z1, z2 = Network(model, []).forward(Batch(images=images)).logits
    torch.testing.assert_close(model.encode_decode(images, []), z1 + z2)


@pytest.mark.parametrize(
    "stock", ["deeplabv3plus_r50-d8", "segformer_mit-b0", "fpn_r50", "danet_r50-d8", "fcn_hr18"]
)
def test_any_stock_backbone_neck_and_head(tmp_path, stock):
    (tmp_path / "mine.py").write_text(f"_base_ = 'mmseg::_base_/models/{stock}.py'")
    config = load_config(tmp_path / "mine.py").model.to_dict()
    model = build(config, type="mmuda.BiDecoderSegmentor", pretrained=None, auxiliary_head=None)
    logits = Network(model, []).forward(Batch(images=torch.randn(1, 3, 64, 64))).logits
    assert [z.shape for z in logits] == 2 * [(1, 19, 64, 64)]
    assert not torch.equal(*logits)
    in_parts = [id(p) for part in model.parts().values() for p in part.parameters()]
    assert sorted(in_parts) == sorted(map(id, model.parameters()))


@pytest.fixture(scope="module")
def resnet18():
    return torchvision.models.resnet18().state_dict()


@pytest.mark.parametrize("form", ["safetensors", "data-parallel", "segmentor"])
def test_weights_files_as_they_are_saved(tmp_path, resnet18, form):
    path = tmp_path / ("weights.safetensors" if form == "safetensors" else "weights.pth")
    if form == "safetensors":
        safetensors.torch.save_file(resnet18, path)
    else:
        prefix = "module." if form == "data-parallel" else "backbone."
        state = {prefix + key: value for key, value in resnet18.items() if "fc." not in key}
        torch.save({"state_dict": state}, path)
    loaded = deeplab(18, pretrained=str(path)).backbone.state_dict()
    assert all(torch.equal(value, resnet18[key]) for key, value in loaded.items())


def test_a_hub_name_is_fetched(tmp_path, resnet18, monkeypatch):
    path = tmp_path / "model.safetensors"
    safetensors.torch.save_file(resnet18, path)
    hub = {("timm/resnet18.a1_in1k", "model.safetensors"): path}
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *name: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *name: hub[name])
    assert torch.equal(deeplab(18).backbone.conv1.weight, resnet18["conv1.weight"])
    with pytest.raises(UserError, match="Cannot fetch the pretrained weights timm/other"):
        deeplab(18, pretrained="timm/other")


def hub_error(kind):
    """With no HTTP response, whose type depends on the version of the hub's client."""
    error = getattr(hub_errors, kind)
    return error.__new__(error, "Client Error.\n\nThe cause.")


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        ("GatedRepoError", "is gated. Accept its terms"),
        ("RepositoryNotFoundError", "no such model, or it is private"),
        ("EntryNotFoundError", "neither model.safetensors nor pytorch_model.bin"),
        ("LocalEntryNotFoundError", r"(?s)The cause.*where there is a network"),
    ],
)
def test_the_hubs_errors_name_their_cause(monkeypatch, kind, message):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *name: None)
    failing = Mock(side_effect=hub_error(kind))
    if kind.startswith("Local"):
        failing.side_effect = hub_errors.LocalEntryNotFoundError("No answer.\n\nThe cause.")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", failing)
    with pytest.raises(UserError, match=message):
        locate("some/net")


def test_a_hub_model_with_only_a_bin_file_is_fetched_once(monkeypatch):
    cache, download = {}, Mock(side_effect=[hub_error("EntryNotFoundError"), "a.bin"])
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda _, file: cache.get(file))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    assert locate("some/net") == Path("a.bin")
    cache[download.call_args.args[1]] = "cached.bin"
    assert locate("some/net") == Path("cached.bin") and "pytorch_model.bin" in cache


def test_weights_that_do_not_fit_are_an_error(tmp_path, resnet18):
    torch.save(resnet18, tmp_path / "r18.pth")
    torch.save(torchvision.models.resnet34().state_dict(), tmp_path / "r34.pth")
    with pytest.raises(UserError, match=r"(?s)r18\.pth do not fit.*missing.*another shape"):
        deeplab(50, pretrained=str(tmp_path / "r18.pth"))
    with pytest.raises(UserError, match="left over"):
        deeplab(18, pretrained=str(tmp_path / "r34.pth"))


def test_unreadable_weights_are_named(tmp_path):
    torch.save(torch.nn.Linear(1, 1), tmp_path / "pickled.pth")
    with pytest.raises(UserError, match=r"pickled\.pth holds the Python object"):
        deeplab(18, pretrained=str(tmp_path / "pickled.pth"))
    with pytest.raises(UserError, match="neither a file nor a hub name"):
        deeplab(18, pretrained="weights/absent.pth")
