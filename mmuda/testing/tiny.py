"""A run of any method that takes a second."""

from pathlib import Path
from typing import Any

from mmengine import Config
from PIL import Image

from mmuda import engine
from mmuda.datasets import demo_scenes
from mmuda.datasets.configs import dataset_configs
from mmuda.engine.config import LOADERS
from mmuda.registry import METHODS

ITERS = 4
_SMALL_IMAGES: dict[str, dict] = dict(Resize=dict(scale=(40, 40)), RandomResizedCrop=dict(size=32))


def tiny_config(task: str, method: dict[str, Any], data_root: Path) -> Config:
    """Also draws its images under `data_root`."""
    demo_scenes.write_scenes(data_root, {("clear", "train"): 6, ("hazy", "train"): 6})
    cfg = engine.load_config("source_only_tiny_demo-clear-to-hazy")
    if task == "classification":
        backbone = cfg.model.backbone
        cfg = engine.load_config("source_only_r18_amazon-to-webcam")
        cfg.model.update(backbone=backbone, pretrained=None, num_classes=3)
        cfg.model.backbone.update(norm_eval=False)
        scenes = data_root / demo_scenes.FOLDER
        for number, image in enumerate(sorted(scenes.glob("clear/train/images/*"))):
            (scenes / "amazon" / str(number % 3)).mkdir(parents=True, exist_ok=True)
            image.rename(scenes / "amazon" / str(number % 3) / image.name)
        (scenes / "hazy").rename(scenes / "webcam")
        for dataset in (d for key in LOADERS for d in dataset_configs(cfg[key])):
            dataset.update(type="ClassFolders", folder=demo_scenes.FOLDER)
            for step in dataset["pipeline"]:
                step.update(_SMALL_IMAGES.get(step["type"], {}))
    built = METHODS.build(method)
    if task == "segmentation" and "two_scales" not in built.needs:
        for file in (data_root / demo_scenes.FOLDER).rglob("*.png"):
            with Image.open(file) as scene:
                half = scene.resize((scene.width // 2, scene.height // 2), Image.Resampling.NEAREST)
            half.save(file)
    if not built.uses_source:  # Such methods train the normalisation.
        cfg.model.backbone.norm_cfg = dict(type="BN")
        cfg.model.backbone.frozen_stages = -1
    if "stage_outputs" in built.needs:
        cfg.model.backbone.out_indices = (0, 1)
    if "two_scales" in built.needs:
        head = cfg.model.decode_head
        cfg.model.update(type="TwoScaleSegmentor", attention_head=head, detail=(32, 32))
    cfg.update(data_root=str(data_root), val_dataloader=None, log_level="ERROR")
    cfg.optim_wrapper = dict(optimizer=dict(type="Adam", lr=1e-3))
    stage = dict(method=method, iters=ITERS, batch_size=4)
    cfg.train_cfg = dict(type="StagedLoop", stage1=stage)
    cfg.default_hooks.checkpoint.interval = ITERS // 2
    cfg.visualizer.vis_backends = [dict(type="LocalVisBackend")]
    # Laying the config out for the log would take longer than the run.
    return Config(cfg.to_dict(), format_python_code=False)
