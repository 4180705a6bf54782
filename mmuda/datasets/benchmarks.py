"""The street-scene benchmarks: where each keeps its files and what its masks hold."""

from collections.abc import Sequence
from typing import Any, ClassVar

from mmuda.datasets import demo_scenes, label_sets
from mmuda.datasets.base import Benchmark, Layout, metainfo
from mmuda.io.masks import MaskFormat
from mmuda.registry import DATASETS
from mmuda.utils.errors import UserError, some

_STREET = metainfo(label_sets.CITYSCAPES)


@DATASETS.register_module()
class GTA5(Benchmark):
    METAINFO = _STREET
    FOLDER = "gta5"
    SPLITS = ("train",)
    SIZES = {"train": 24966}
    MASK_SIZES_MAY_DIFFER = True  # frames 20801 to 20860

    def layout(self) -> Layout:
        return Layout("images", (".png",), "labels", {".png": label_sets.LABEL_IDS})


@DATASETS.register_module()
class Synthia(Benchmark):
    """SYNTHIA-RAND-CITYSCAPES."""

    METAINFO = _STREET
    FOLDER = "synthia"
    SPLITS = ("train",)

    def layout(self) -> Layout:
        return Layout("RGB", (".png",), "GT/LABELS", {".png": label_sets.SYNTHIA_IDS})


@DATASETS.register_module()
class Cityscapes(Benchmark):
    METAINFO = _STREET
    FOLDER = "cityscapes"
    SIZES = {"train": 2975, "val": 500}
    SPLITS = ("train", "val", "test")
    UNLABELLED_SPLITS = ("test",)

    def layout(self) -> Layout:
        return Layout(
            f"leftImg8bit/{self.split}",
            (label_sets.CITYSCAPES_IMAGE_ENDING,),
            f"gtFine/{self.split}",
            label_sets.CITYSCAPES_MASKS,
            name="<city>/<name>",
        )


def _anonymised_layout(groups: Sequence[str]) -> Layout:
    masks = {"_gt_labelTrainIds.png": label_sets.TRAIN_IDS}
    return Layout("rgb_anon", ("_rgb_anon.png",), "gt", masks, tuple(groups), "<sequence>/<name>")


@DATASETS.register_module()
class ACDC(Benchmark):
    METAINFO = _STREET
    FOLDER = "acdc"
    SPLITS = ("train", "val", "test")
    UNLABELLED_SPLITS = ("test",)
    CONDITIONS = ("fog", "night", "rain", "snow")

    def __init__(self, conditions: str | Sequence[str] = CONDITIONS, **kwargs: Any) -> None:
        self.conditions = [conditions] if isinstance(conditions, str) else list(conditions)
        if not self.conditions or not set(self.conditions) <= set(self.CONDITIONS):
            raise UserError(f"ACDC's conditions are {some(self.CONDITIONS)}, not {conditions}.")
        super().__init__(**kwargs)

    def layout(self) -> Layout:
        return _anonymised_layout([f"{condition}/{self.split}" for condition in self.conditions])


@DATASETS.register_module()
class DarkZurich(Benchmark):
    """The night images of Dark Zurich."""

    METAINFO = _STREET
    FOLDER = "dark_zurich"
    SPLITS = ("train", "val", "test")
    UNLABELLED_SPLITS = ("train", "test")

    def layout(self) -> Layout:
        return _anonymised_layout([f"{self.split}/night"])


class _DomainFolders(Benchmark):
    """`<domain>/<split>/{images,labels}`."""

    MASKS: ClassVar[MaskFormat]

    def __init__(self, domain: str, **kwargs: Any) -> None:
        self.domain = domain
        super().__init__(**kwargs)

    def layout(self) -> Layout:
        split = f"{self.domain}/{self.split}"
        endings = (".jpg", ".jpeg", ".png")
        return Layout(f"{split}/images", endings, f"{split}/labels", {".png": self.MASKS})


@DATASETS.register_module()
class CamVid(_DomainFolders):
    """The 11-class edition, regrouped into the domains `day` and `dusk`."""

    METAINFO = metainfo(label_sets.CAMVID)
    FOLDER = "camvid"
    DOMAINS = {"day": (), "dusk": ()}
    MASKS = label_sets.CAMVID_IDS


@DATASETS.register_module()
class IDDA(_DomainFolders):
    """Frames of the CARLA simulator in CamVid's 11 classes. Its void is 255."""

    METAINFO = metainfo(label_sets.CAMVID)
    FOLDER = "simulator"
    MASKS = label_sets.class_ids(len(label_sets.CAMVID))

    def __init__(self, **kwargs: Any) -> None:
        super().__init__("idda", **kwargs)


@DATASETS.register_module()
class DemoStreets(_DomainFolders):
    """What `mmuda.datasets.demo_scenes` draws: the domains `clear` and `hazy`."""

    METAINFO = metainfo(label_sets.DEMO)
    FOLDER = demo_scenes.FOLDER
    MASKS = label_sets.class_ids(len(label_sets.DEMO))
