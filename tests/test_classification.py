"""Classification data as downloaded, the classifier, and its scores."""

import csv
import gzip
import shutil
from pathlib import Path

import numpy as np
import pytest
import runs
import safetensors.torch
import stand_ins
import timm
import torch
import torchvision
from mmengine import DefaultScope
from PIL import Image
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from mmuda import engine
from mmuda.datasets.samplers import ClassBalancedSampler, ShuffleSampler
from mmuda.datasets.stream import Stream
from mmuda.evaluation.accuracy import ClassAccuracy
from mmuda.registry import DATASETS, MODELS
from mmuda.utils.errors import UserError


def dataset(kind, root, domain, labelled=True, **arguments):
    steps = ["LoadImage"] * (kind != "Digits") + ["LoadLabel"] * labelled + ["PackImage"]
    cfg = dict(type=kind, data_root=str(root), domain=domain, **arguments)
    with DefaultScope.overwrite_default_scope("mmuda"):
        return DATASETS.build(dict(cfg, pipeline=[dict(type=step) for step in steps]))


def named(data):
    return [data.metainfo["classes"][label] for label in data.labels]


@pytest.mark.parametrize("domain", ["mnist", "usps", "svhn"])
@pytest.mark.parametrize("colour", [False, True])
def test_digits(root, domain, colour):
    data = dataset("Digits", root, domain, size=32 if colour else 28, colour=colour)
    assert data.labels.tolist() == 2 * list(range(10))
    assert data[0]["inputs"].shape == ((3, 32, 32) if colour else (1, 28, 28))
    stream = Stream(data, ShuffleSampler(data, 0), 0)
    at_once = stream.__getitems__(range(5))
    data.is_ready_made = False
    one_by_one = stream.__getitems__(range(5))
    assert all(torch.equal(at_once[key], one_by_one[key]) for key in ("inputs", "labels"))


def test_svhn_reaches_the_network_as_rgb_from_minus_one_to_one(root):
    images = dataset("Digits", root, "svhn", size=32, colour=True).batch([0, 1])
    model = engine.load_config("alda_svhnnet_svhn-to-mnist").model
    red, green, _ = MODELS.build(model.data_preprocessor)(images)["inputs"].unbind(1)
    assert (red == 1).all()
    assert -1 <= green.min() < green.max() < 0


def test_real_digits_equal_torchvisions(real_root, tmp_path):
    raw = tmp_path / "digits/MNIST/raw"
    raw.mkdir(parents=True)
    for packed in (real_root / "digits/MNIST/raw").glob("*.gz"):
        (raw / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    theirs = torchvision.datasets.MNIST(tmp_path / "digits", train=False)
    for folder in (real_root, tmp_path):
        ours = dataset("Digits", folder, "mnist", split="test")
        assert np.array_equal(ours.images, theirs.data)
        assert np.array_equal(ours.labels, theirs.targets)
    theirs = torchvision.datasets.USPS(real_root / "digits/USPS", train=False)
    ours = dataset("Digits", real_root, "usps", split="test", size=16)
    assert np.abs(ours.images.astype(int) - theirs.data).max() <= 1  # they truncate, we round
    assert ours.labels.tolist() == theirs.targets
    assert ours.is_whole


def test_digit_files_that_are_absent_or_damaged(tmp_path):
    stand_ins.digits(tmp_path)
    (tmp_path / "digits/MNIST/raw/train-labels-idx1-ubyte.gz").unlink()
    assert len(dataset("Digits", tmp_path, "mnist", labelled=False)) == 20
    with pytest.raises(UserError, match="has no train-labels"):
        dataset("Digits", tmp_path, "mnist")
    files = dict(mnist="MNIST/raw/t10k-images-idx3-ubyte.gz", usps="USPS/usps.t.bz2")
    for domain, name in (files | dict(svhn="SVHN/test_32x32.mat")).items():
        path = tmp_path / "digits" / name
        for content in (path.read_bytes()[:900], b"<html>Not found</html>", b""):
            path.write_bytes(content)
            with pytest.raises(UserError, match=f"Cannot read .*{path.name}"):
                dataset("Digits", tmp_path, domain, split="test")


def test_the_reduced_office31_is_not_taken_for_the_whole(real_root):
    data = dataset("Office31", real_root, "webcam")
    classes = data.metainfo["classes"]
    assert (len(data), len(classes), classes[0], classes[-1]) == (795, 31, "back_pack", "trash_can")
    assert not data.is_whole


@pytest.mark.parametrize("spelling", ["Real World", "Real_World", "RealWorld", "real_world"])
def test_office_home_however_it_is_spelt(tmp_path, spelling):
    stand_ins.class_folders(tmp_path / "Office-Home" / spelling, ["TV", "Table", "Alarm_Clock"])
    assert dataset("OfficeHome", tmp_path, "Rw").metainfo["classes"] == [
        "Alarm_Clock",
        "Table",
        "TV",
    ]


def test_classes_are_matched_by_name(tmp_path):
    stand_ins.class_folders(tmp_path / "night", ["tv", "alarm clock"])
    classes = ["Alarm_Clock", "Table", "TV"]
    assert dataset("ClassFolders", tmp_path, "night", classes=classes).labels.tolist() == [0, 2]
    with pytest.raises(UserError, match="has the class tv, which the source lacks"):
        dataset("ClassFolders", tmp_path, "night", classes=classes[:2])


def test_only_a_target_may_be_a_flat_folder(tmp_path):
    stand_ins.photo(tmp_path / "night/a.JPG")
    assert len(dataset("ClassFolders", tmp_path, "night", labelled=False)) == 1
    with pytest.raises(UserError, match="images in no class's folder"):
        dataset("ClassFolders", tmp_path, "night")


@pytest.mark.parametrize("domain", ["caltech", "imagenet", "pascal"])
def test_imageclef_labels_come_from_the_lists(root, domain):
    data = dataset("ImageCLEF", root, domain)
    by_file = dict(zip((Path(path).name for path in data.paths), named(data), strict=True))
    assert (by_file["photo 20.jpg"], by_file["photo 9.jpg"]) == ("aeroplane", "people")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("photo 9.jpg\n", "line 1: .* is not an image's path and then one class"),
        ("\nphoto 9.jpg 12\n", "line 2: classes run from 0 to 11"),
        ("photo 99.jpg 1\n", r"line 1: there is no .*photo 99\.jpg"),
        ("\n", "names no image"),
    ],
)
def test_faults_in_a_list_are_named(tmp_path, text, message):
    stand_ins.imageclef(tmp_path)
    (tmp_path / "imageclef/c_list.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        dataset("ImageCLEF", tmp_path, "c")


def test_domainnet_keeps_the_lists_order_and_a_class_that_one_list_lacks(tmp_path):
    names = ["cello", "cell_phone", "t-shirt", "table"]
    stand_ins.domainnet(tmp_path, names, domains=("painting", "real"))
    file = tmp_path / "domainnet/painting_train.txt"
    file.write_text(file.read_text().replace("painting/t-shirt/frame_0001.jpg 2\n", ""))
    data = dataset("DomainNet", tmp_path, "pnt")
    assert (data.metainfo["classes"], data.labels.tolist()) == (names, [0, 1, 3])
    assert named(dataset("DomainNet", tmp_path, "real", split="test")) == names[:2]
    file.write_text(file.read_text().replace(" 3", " 1"))
    with pytest.raises(UserError, match="line 3"):
        dataset("DomainNet", tmp_path, "painting")


def test_class_balanced_sampling_evens_out_classes(tmp_path):
    for number in range(10):
        stand_ins.photo(tmp_path / f"day/{'rare' if number == 0 else 'common'}/{number}.png")
    data = dataset("ClassFolders", tmp_path, "day")
    sampler = ClassBalancedSampler(data, seed=0)
    drawn = data.labels[[sampler.index_at(position) for position in range(3000)]]
    assert drawn.mean() == pytest.approx(0.5, abs=0.03)


def test_accuracy_equals_scikit_learns():
    rng = np.random.default_rng(0)
    labels, scores = rng.choice(3, 200, p=[0.7, 0.2, 0.1]), torch.tensor(rng.random((200, 3)))
    metric = ClassAccuracy()
    metric.dataset_meta = dict(classes=list("abcd"))
    metric.process({}, [dict(labels=y, scores=s) for y, s in zip(labels, scores, strict=True)])
    ours = metric.compute_metrics(metric.results)
    theirs = [
        score(labels, scores.argmax(1)) for score in (accuracy_score, balanced_accuracy_score)
    ]
    assert [ours["accuracy"] / 100, ours["mean_class_accuracy"] / 100] == pytest.approx(theirs)
    assert ours["per_class"]["d"] is None


def test_ten_crop_predictions_equal_torchvisions_pipeline(root, tmp_path):
    shutil.copytree(root / "office31", tmp_path / "office31")
    for domain in ("amazon", "dslr", "webcam"):
        images = tmp_path / "office31" / domain / "images"
        (images / "class_000").rename(images / "=1+1")
    shutil.rmtree(tmp_path / "office31/dslr/images/class_001")
    cfg = runs.shrunk("alda_r50_amazon-to-webcam")
    folder = runs.train(tmp_path, cfg, pair="amazon-to-dslr")
    with pytest.raises(UserError, match="was trained on amazon-to-dslr"):
        engine.test(cfg, folder, data_root=tmp_path)
    results = engine.test(cfg, folder, data_root=tmp_path, pair="amazon-to-dslr", out="out")
    assert (results["task"], results["pair"]) == ("classification", "amazon-to-dslr")
    assert results["metrics"]["per_class"]["class_001"] is None

    with DefaultScope.overwrite_default_scope("mmuda"):
        model = MODELS.build(cfg.model).eval().double()
    model.load_state_dict(runs.weights(folder))
    classes = ["'=1+1", *stand_ins.numbered(31)[1:]]  # a spreadsheet must not run the first
    rows = list(csv.DictReader(Path("out/predictions.csv").read_text().splitlines()))
    assert len(rows) == 30
    for row in rows[:3]:
        image = Image.open(tmp_path / "office31" / row["path"]).resize((64, 56), Image.BILINEAR)
        crops = torchvision.transforms.functional.ten_crop(image, 48)
        rgb = torch.stack([torchvision.transforms.ToTensor()(crop) for crop in crops]).double()
        rgb = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])(rgb)
        scores = model.heads[0](model.extract_feat(rgb)[0]).softmax(1).mean(0)
        assert row["label"] == classes[scores.argmax()]
        assert float(row["confidence"]) == pytest.approx(scores.max().item(), abs=1e-4)


def test_a_target_pipeline_may_not_load_labels(root):
    options = {"train_cfg.stage2.target_augment": [dict(type="LoadLabel")]}
    with pytest.raises(UserError, match="training may not see"):
        runs.train(root, "alda_lenet_usps-to-mnist", options)


def test_shuffled_target_labels_change_no_weight(root, tmp_path):
    shutil.copytree(root / "digits", tmp_path / "digits")
    for file in (tmp_path / "digits/MNIST/raw").glob("*labels*"):
        content = gzip.decompress(file.read_bytes())
        file.write_bytes(gzip.compress(content[:8] + content[:7:-1]))
    first, second = (runs.train(data, "alda_lenet_usps-to-mnist") for data in (root, tmp_path))
    assert runs.same(runs.weights(first), runs.weights(second))


@pytest.mark.parametrize(
    "name", ["resnet10t", "convnext_atto", "mobilenetv3_small_050", "test_vit"]
)
def test_timm_backbones(tmp_path, name):
    theirs = timm.create_model(name).eval()
    safetensors.torch.save_file(theirs.state_dict(), tmp_path / "model.safetensors")
    options = {"model.backbone": dict(_delete_=True, type="TimmBackbone", model_name=name)}
    model = engine.load_config("alda_r18_amazon-to-webcam", options).model
    ours = MODELS.build(dict(model, pretrained=str(tmp_path / "model.safetensors"))).eval()
    ours.init_weights()
    images = torch.randn(2, 3, 160, 160)
    expected = theirs.forward_head(theirs.forward_features(images), pre_logits=True)
    torch.testing.assert_close(ours.extract_feat(images)[0], ours.bottleneck(expected))


@pytest.mark.parametrize(
    ("network", "parameters"),
    [
        ("lenet_usps-to-mnist", 832 + 18496 + 36928 + 2 * 160 + 262400),
        (
            "svhnnet_svhn-to-mnist",
            3584 + 2 * 147584 + 295168 + 2 * 590080 + 1180160 + 164224 + 4096,
        ),
    ],
)
def test_the_digit_networks_have_the_papers_layers(network, parameters):
    backbone = MODELS.build(engine.load_config(f"alda_{network}").model.backbone)
    assert sum(parameter.numel() for parameter in backbone.parameters()) == parameters
