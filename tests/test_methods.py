"""Every registered method keeps the loop's promises."""

import random
import re
from pathlib import Path

import jobs
import pytest
import runs
import torch
from PIL import Image

import mmuda.methods
from mmuda.losses import Term
from mmuda.methods import SourceOnly, Update
from mmuda.registry import METHODS
from mmuda.testing import check_method, check_ranks
from mmuda.utils.errors import UserError

REPOSITORY = Path(__file__).resolve().parents[1]
NARROW = {name: dict(width=2) for name in ("AdaptSegNet", "AdvEnt", "CLAN", "STAROnCLAN")}
NARROW |= {name: dict(hidden=(8, 8)) for name in ("CAN", "ICAN")}
NARROW["HRDA"] = dict(addons=dict(mix=dict(type="ClassMix"), distance=dict(type="FeatureDistance")))
NARROW |= {name: dict(hidden=8) for name in ("ALDA", "DANN", "CDAN", "ADDA", "JADA", "MDD")}
NARROW |= {name: dict(k=2) for name in ("MCD", "SWD", "STAR")}
SHIPPED = [name for name in METHODS.module_dict if hasattr(mmuda.methods, name)]
SHIPPED.remove("Distil")  # It reads a stream of its own, and test_distilling.py runs it.
SHIPPED = [dict(type=name, **NARROW.get(name, {})) for name in SHIPPED]
VARIANTS = [
    dict(type="Combined", addons=dict(confusion=dict(type="ClassConfusion"))),
    dict(type="BCDM", joint=True, k=1, regulariser="balance"),
    dict(type="ALDA", threshold=0.3, class_thresholds=True, joint=True, hidden=8),
    dict(
        type="Combined",
        host=dict(type="ALDA", hidden=8),
        teacher=dict(threshold=0.3),
        addons={
            name: dict(type=name) for name in ("FourierStyle", "SpectrumStyle", "MaskedConsistency")
        },
    ),
    dict(
        type="Combined",
        host=dict(type="BCDM", k=1),
        addons={
            name: dict(type=name)
            for name in ("ClassMix", "FeatureDistance", "RobustEntropy", "WeakToStrong")
        },
    ),
]


@pytest.mark.parametrize("method", [*SHIPPED, *VARIANTS], ids=str)
def test_methods_keep_the_promises(method):
    check_method(method, ranks=False)


@pytest.mark.quick
def test_the_check_takes_a_name_and_a_task():
    check_method("SourceOnly", ["classification"], ranks=False)


def test_methods_keep_two_ranks_in_step():
    check_ranks(*SHIPPED, *VARIANTS)


@METHODS.register_module()
class Faulty(SourceOnly):
    tasks = ("classification",)

    def __init__(self, fault):
        super().__init__()
        self.fault, self.calls = fault, 0

    def build(self, net):
        if self.fault in ("idle part", "no gradient"):
            self.extra = torch.nn.Linear(1, 1)

    def updates(self, net, progress):
        self.calls += 1
        if self.fault == "own weights":
            torch.nn.init.normal_(next(net.heads[0].parameters()))
        scale = {"plain state": self.calls, "own generator": random.Random().random()}

        def source(batch):
            terms = {"src": scale.get(self.fault, 1) * self.source_loss(net, batch)["src"]}
            if self.fault == "overflow" and net.autocast_type:
                terms["big"] = Term(torch.tensor(torch.inf), 1)
            return terms

        extra = ("extra",) if self.fault == "no gradient" else ()
        yield Update("step", ("backbone", "heads", *extra), source)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("idle part", "no update moves extra"),
        ("no gradient", r"names \['backbone', 'extra', 'heads'\] but moves"),
        ("plain state", "after resuming"),
        ("own generator", "in a second run"),
        ("overflow", "loss_big is inf"),
        ("own weights", "differs between the ranks"),
    ],
)
def test_the_check_finds_faults(fault, message):
    with pytest.raises(AssertionError, match=message):
        check_method(dict(type="Faulty", fault=fault))


def test_a_method_on_another_task_is_refused(root):
    with pytest.raises(UserError, match="is for classification, not segmentation"):
        runs.train(
            root, runs.SOURCE_ONLY, {"train_cfg.stage2.method": dict(type="Faulty", fault="")}
        )


def test_two_moons():
    printed = jobs.script(
        REPOSITORY / "examples/two_moons.py", "--out", "moons.png", "--steps", 400
    )
    scores = dict(re.findall(r"(.+): ([\d.]+)% of the target", printed))
    assert list(scores) == ["Source only", "MCD", "SWD", "BCDM"]
    # Which is ahead on one seed turns on rounding, so docs/results.md has that, over three.
    assert min(map(float, scores.values())) > 70
    colours = {colour for _, colour in Image.open("moons.png").convert("RGB").getcolors(10**6)}
    assert {(0xFB, 0xE3, 0xD0), (0xD6, 0xE6, 0xF4)} <= colours, "both decision regions"
