"""How each network is trained, whatever the data, and the methods that `adapt` offers."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from mmuda.engine.config import configs_folder, load_config, shipped_configs, stage_configs
from mmuda.utils.errors import UserError, some

_MEMORY_OF_A_BATCH = 5 * 2**30  # On a CPU, a whole run of the default takes under half of this.


@dataclass(frozen=True)
class Recipe:
    """Sizes are a height and width.

    Attributes:
        model, schedule: files in `configs/_base_/models` and `configs/_base_/schedules`. A recipe
            for a user's own network has no model.
        method: the default method of the last stage.
        changes: to those two files, as `--cfg-options` would give them.
        size: the usual size of a training image. Only its area carries over to the user's images.
        multiple: each side is made a multiple of this.
        test_zoom: images are predicted so much larger than they are trained.
        crop: of a segmentor's training images.
        crop_fraction, crop_area: a classifier's crop has that fraction of the side, and is resized
            from that range of fractions of the area.
        ten_crops: whether a classifier is scored on ten crops.
        zooms: whether each domain has a size of its own, around which its crops are zoomed.
        is_large: whether a batch needs more memory than a small GPU has.
        grows: whether more classes get a wider decoder and a longer schedule, and a GPU gets a
            larger batch.
    """

    model: str | None
    schedule: str
    method: Mapping[str, Any]
    size: tuple[int, int]
    changes: Mapping[str, Any] = field(default_factory=dict)
    multiple: int = 8
    test_zoom: float = 1
    crop: tuple[int, int] | None = None
    crop_fraction: float | None = None
    crop_area: tuple[float, float] = (0.08, 1)
    ten_crops: bool = False
    interpolation: str = "bicubic"
    sampler: str = "ShuffleSampler"
    guard_probe: int = 32
    zooms: bool = False
    is_large: bool = False
    grows: bool = False

    def for_classes(self, count: int) -> Self:
        """The sizes were measured for 2 and for 11 classes. They lie on that line up to 20."""
        if not self.grows or count <= 2:
            return self
        growth = min((count - 2) / 9, 2)
        settings = self.settings()
        neck, stages = settings["model"]["neck"], stage_configs(settings["train_cfg"])
        first, second = (stage["iters"] for stage in stages.values())
        wider = 8 * math.ceil(2 * growth)
        width = neck["out_channels"] + wider
        changes = {
            "model.neck.out_channels": width,
            "model.neck.hidden": neck["hidden"] + 2 * wider,
            "model.neck.patch_dropout": neck["patch_dropout"] * max(1 - growth, 0),
            "model.decode_head.in_channels": width,
            "model.decode_head.channels": width,
            **_stages(iters=(first + round(400 * growth), second + round(20 * growth))),
        }
        return replace(self, changes={**self.changes, **changes}, sampler="ClassBalancedSampler")

    def for_gpu(self, memory: int) -> Self:
        """With up to four times the batch, as far as so many bytes allow."""
        times = min(memory // _MEMORY_OF_A_BATCH, 4)
        if not self.grows or times < 2:
            return self
        batch = times * self.settings()["train_cfg"]["stage1"]["batch_size"]
        return replace(self, changes={**self.changes, **_stages(batch_size=batch)})

    def settings(self) -> dict[str, Any]:
        """Its `model`, `optim_wrapper` and `train_cfg`, with every stage still source-only."""
        cfg = load_config(configs_folder() / "_base_" / "schedules" / f"{self.schedule}.py")
        models = configs_folder() / "_base_" / "models"
        cfg.model = load_config(models / f"{self.model}.py").model if self.model else {}
        cfg.merge_from_dict(dict(self.changes))
        return {key: cfg.to_dict()[key] for key in ("model", "optim_wrapper", "train_cfg")}


def _stages(**settings: Any) -> dict[str, Any]:
    """A tuple gives each of the two stages its own value."""
    return {
        f"train_cfg.stage{number}.{key}": value[number - 1] if isinstance(value, tuple) else value
        for key, value in settings.items()
        for number in (1, 2)
    }


def _default(**addons: str) -> dict[str, Any]:
    named = {name: dict(type=kind) for name, kind in addons.items()}
    return dict(
        type="Combined",
        name="default",
        host=dict(type="SourceOnly", source_weight=0.5),
        addons=named,
    )


_WITH_IOU = dict(iou_weight=1, coarse=True, alternating=True)
_JITTER = [dict(type="ColorJitter", brightness=0.5, contrast=0.5, saturation=0.5, hue=0.2)]
_HALVED = {"model.backbone.half_weights": True}

_DEFAULT_SEGMENTOR = Recipe(
    "dinov2-s_native",
    "adamw_tuned",
    _default()
    | dict(
        addons=dict(
            style=dict(type="SpectrumStyle"),
            taught=dict(type="WeakToStrong", iou_weight=2, varies_looks=True),
        ),
        teacher=dict(decay=0.98, zooms=(0.714, 1, 1.43)),
    ),
    size=(640, 640),
    changes=_HALVED,
    multiple=16,
    crop=(224, 224),
    guard_probe=16,
    zooms=True,
    grows=True,
)
_RESNET_SEGMENTOR = Recipe(
    "deeplabv2_r18_camvid",
    "adamw_camvid",
    dict(type="BCDM", alpha=0.2, beta=0, k=1, class_weight_power=0.8),
    size=(240, 320),
    changes=_stages(source_augment=_JITTER),
    crop=(160, 240),
    sampler="ClassBalancedSampler",
    is_large=True,
)
_RESNET_CLASSIFIER = Recipe(
    "r18_linear",
    "adamw_office",
    dict(
        type="BCDM", alpha=0.32, beta=0.1, k=1, regulariser="balance", joint=True, source_weight=0.5
    ),
    size=(128, 128),
    crop_fraction=0.875,
    crop_area=(0.5, 1),
    interpolation="bilinear",
    guard_probe=1024,
)
RECIPES = {
    "segmentation": {
        "dinov2-s": Recipe(
            "dinov2-s_detail",
            "adamw_frozen",
            _default(style="SpectrumStyle"),
            size=(364, 476),
            changes=_HALVED
            | _stages(method=_WITH_IOU, iters=(800, 200), batch_size=4, lr_mult=(2, 1)),
            multiple=14,
            test_zoom=1.35,  # Smaller patches find thin objects, and need no training at that size.
            sampler="ClassBalancedSampler",
        ),
        "dinov2-s-native": _DEFAULT_SEGMENTOR,
        "dinov2-b": replace(
            _DEFAULT_SEGMENTOR,
            changes=_HALVED
            | {
                "model.pretrained": "facebook/dinov2-base",
                "model.backbone.width": 768,
                "model.neck.in_channels": 3 * 768,
            },
        ),
        "unet-r18": Recipe(
            "unet_r18",
            "adamw_frozen",
            _default(style="SpectrumStyle"),
            size=(384, 512),
            changes={
                "optim_wrapper.parts.backbone.paramwise_cfg.custom_keys": {
                    "layer": dict(lr_mult=0.1)
                }
            }
            | _stages(
                method=dict(iou_weight=1),
                iters=(600, 200),
                batch_size=4,
                lr_mult=(1, 0.5),
                source_augment=[
                    dict(type="ColorJitter", brightness=0.3, contrast=0.3, saturation=0.3)
                ],
            ),
            crop=(128, 128),
            sampler="ClassBalancedSampler",
        ),
        "r18": _RESNET_SEGMENTOR,
        "r50": replace(_RESNET_SEGMENTOR, model="deeplabv2_r50"),
        "r101": replace(_RESNET_SEGMENTOR, model="deeplabv2_r101"),
    },
    "classification": {
        "dinov2-s": Recipe(
            "dinov2-s_mlp",
            "adamw_frozen",
            _default(confusion="ClassConfusion"),
            size=(168, 168),
            changes=_HALVED,
            multiple=14,
            guard_probe=1024,
        ),
        "dinov2-b": Recipe(
            "dinov2-s_mlp",
            "adamw_frozen",
            _default(confusion="ClassConfusion"),
            size=(256, 256),
            changes=_HALVED
            | _stages(iters=(1000, 2000))
            | {
                "optim_wrapper.optimizer.lr": 2e-4,
                "model.pretrained": "facebook/dinov2-base",
                "model.backbone": dict(width=768, trained_blocks=4, adapter_rank=16, cache_mb=0),
            },
            multiple=14,
            crop_fraction=0.875,
            ten_crops=True,
            interpolation="bilinear",
            guard_probe=1024,
        ),
        "r18": _RESNET_CLASSIFIER,
        "r50": replace(_RESNET_CLASSIFIER, model="r50_two-heads"),
    },
}
# For a network that is trained already. With no source, it gets the method of `SOURCE_FREE`.
FINE_TUNING = {
    "segmentation": Recipe(
        None,
        "adamw_frozen",
        _default(style="SpectrumStyle", taught="WeakToStrong")
        | dict(host=dict(type="SourceOnly"), teacher=dict(decay=0.98, keeps_areas=True)),
        size=(512, 512),
        changes={"optim_wrapper.optimizer": dict(lr=1e-4, weight_decay=0)}
        | _stages(method=dict(iou_weight=1, source_weight=1), iters=(0, 100), batch_size=4),
        crop=(128, 128),
        interpolation="bilinear",
        is_large=True,
    ),
    "classification": Recipe(
        None,
        "adamw_frozen",
        _default(confusion="ClassConfusion") | dict(host=dict(type="SourceOnly")),
        size=(224, 224),
        changes={
            "optim_wrapper.optimizer": dict(
                type="SGD", lr=1e-3, momentum=0.9, nesterov=True, weight_decay=1e-3
            )
        }
        | _stages(method=dict(source_weight=1), iters=(0, 200), batch_size=32),
        interpolation="bilinear",
        guard_probe=512,
    ),
}
# The first of each task is its default.
SOURCE_FREE: dict[str, dict[str, dict[str, Any]]] = {
    "segmentation": {
        "balanced_teacher": dict(
            type="BalancedTeacher", teacher=dict(decay=0.98, keeps_areas=True)
        ),
        "tent": dict(type="TENT"),
    },
    "classification": {"shot": dict(type="SHOT", rounds=8), "tent": dict(type="TENT")},
}
# A named method takes the settings that it has in these configs, which are sized for short runs.
_TUNED_IN = {"segmentation": "_r18_camvid-day-to-dusk", "classification": "_r18_amazon-to-webcam"}


def methods_for(task: str) -> dict[str, str]:
    """Each method that has a ResNet-18 config for the task, and that config."""
    ending = _TUNED_IN[task]
    found = {name.removesuffix(ending): name for name in shipped_configs() if name.endswith(ending)}
    return {
        name: found[name] for name in sorted(found.keys() - {"oracle", "default", "source_only"})
    }


def require_offered(task: str, backbone: str | None, method: str) -> None:
    if backbone and backbone not in RECIPES[task]:
        raise UserError(f"For {task}, --backbone is {some(RECIPES[task], 9)}, not {backbone!r}.")
    if method not in (
        offered := ["default", "source_only", *methods_for(task) | SOURCE_FREE[task]]
    ):
        raise UserError(f"For {task}, --method is {some(offered, 99)}, not {method!r}.")


def method_settings(task: str, method: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """A named method's config, and the optimiser settings of its own parts."""
    if method in SOURCE_FREE[task]:
        return copy.deepcopy(SOURCE_FREE[task][method]), {}
    cfg = load_config(methods_for(task)[method]).to_dict()
    *_, stage = stage_configs(cfg["train_cfg"]).values()
    parts = cfg["optim_wrapper"].get("parts", {})
    return stage["method"], {name: parts[name] for name in parts.keys() - {"backbone", "heads"}}
