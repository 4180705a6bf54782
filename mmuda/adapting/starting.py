"""Starting from a segmentor that was trained with mmsegmentation."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mmengine import Config

from mmuda.datasets.locating import spelling_key
from mmuda.engine.config import load_config
from mmuda.errors import UserError
from mmuda.models.pretrained import split_off_pretrained
from mmuda.models.weights import read_weights_file

_LEARNING_RATE = 2e-5  # the network is trained already


def start_from(
    cfg: Config, config: Path, checkpoint: Path, classes: Sequence[str]
) -> tuple[int, int] | None:
    """Put that model in the recipe, with no first stage. Returns the size that it is tested at."""
    stock = load_config(config)
    model = stock.get("model") or {}
    if not str(model.get("type")).endswith(("EncoderDecoder", "BiDecoderSegmentor")):
        raise UserError(f"--model {config} must have a `model` of the type EncoderDecoder.")
    _require_classes(model["decode_head"].get("num_classes"), checkpoint, classes)
    model = stock.model
    model.type, model.pretrained, model.auxiliary_head = "BiDecoderSegmentor", None, None
    model.backbone, _ = split_off_pretrained(model.backbone)
    model.test_cfg = dict(mode="whole")
    preprocessor = dict(model.get("data_preprocessor") or stock.get("data_preprocessor") or {})
    identity = dict(type="SegDataPreProcessor", mean=[0, 0, 0], std=[1, 1, 1])
    model.data_preprocessor = (
        identity | preprocessor | dict(size=None, size_divisor=1, test_cfg=None)
    )
    cfg.model, cfg.load_from = model, str(checkpoint.resolve())
    if stock.get("custom_imports"):
        cfg.custom_imports = stock.custom_imports
    cfg.train_cfg.stage1.iters = 0
    cfg.optim_wrapper.optimizer.lr = _LEARNING_RATE
    # The two heads start equal. BCDM needs dropout to part them; otherwise they stay exportable.
    if "BCDM" not in str(cfg.train_cfg.stage2.method) and model.decode_head.type != "DeepLabV2Head":
        cfg.model.decode_head.dropout_ratio = 0
    scales = (step.get("scale") for step in stock.get("test_pipeline") or ())
    return next(((scale[0], scale[1]) for scale in scales if isinstance(scale, Sequence)), None)


def _require_classes(count: int | None, checkpoint: Path, classes: Sequence[str]) -> None:
    if count != len(classes):
        raise UserError(
            f"--model has {count} classes and the data {len(classes)}. List the model's classes, "
            "in its order."
        )
    meta = read_weights_file(checkpoint).get("meta")
    own = (meta.get("dataset_meta") or meta).get("classes") if isinstance(meta, Mapping) else None
    places = {spelling_key(str(name)): index for index, name in enumerate(own or ())}
    for index, name in enumerate(classes):
        if (place := places.get(spelling_key(name), index)) != index:
            raise UserError(
                f"{name} is class {place} of {checkpoint} and class {index} of the data. List the "
                "classes in the model's order, each with its mask value."
            )
