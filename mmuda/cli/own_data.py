"""The arguments of the commands that lead from a user's folders to a deployed model."""

import re
from argparse import Action, ArgumentParser, ArgumentTypeError
from collections.abc import Sequence
from typing import Any

from mmuda.cli import options

_RUN = "a work folder or a checkpoint"


def add_check(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", nargs="?", metavar="CONFIG", help="a config's data, in place of folders")
    _add_folders(parser)
    _add_target_labels(parser)
    _add_reading(parser)
    _add_own_model(parser)
    add("--size", type=_size, metavar="WxH", help="the size of images that --model expects")
    add("--out", default="work_dirs/check", metavar="DIR", help="for the contact sheet and profile")
    add("--pair", metavar="SOURCE-to-TARGET", help="other domains of the config's benchmark")
    options.add_data_and_options(parser)


def add_adapt(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_folders(parser, note="With --resume or --from, give only those that have moved.")
    _add_target_labels(parser)
    _add_reading(parser)
    add("--out", required=True, metavar="RUN", help="the work folder")
    add("--from", dest="from_run", metavar="RUN", help="go on from it, with new target labels")
    add("--plan-only", action="store_true", help="write and explain plan.json, and train nothing")
    add("--method", default="default", metavar="M", help="default, source_only, bcdm, alda, ...")
    add(
        "--backbone",
        metavar="B",
        help="the network, such as dinov2-s, unet-r18 or r18; by default the plan chooses",
    )
    add("--size", type=_size, metavar="WxH", help="resize images to this; default: by the data")
    add(
        "--tile",
        type=_size,
        metavar="WxH",
        help="train and predict on such tiles, and do not resize",
    )
    _add_own_model(parser)
    text = "train no source-only model, and do not cross-validate a round"
    add("--no-baseline", dest="baseline", action="store_false", help=text)
    options.add_select(parser, "among the run's checkpoints", "last")
    options.add_training(parser)
    options.add_device(parser)
    options.add_cfg_options(parser)


def add_suggest(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source_run", nargs="?", metavar="RUN", help=f"{_RUN}; with none yet, give --target")
    add("-n", type=int, default=5, metavar="N", help="how many images; default: 5")
    add("--out", required=True, metavar="DIR", help="a new folder, for the images and the guesses")
    add(
        "--format",
        choices=["masks", "labelme", "coco", "yolo", "cvat", "label-studio"],
        default="masks",
        help="the labelling tool to write the predicted masks for; default: plain masks",
    )
    add("--pretrained", metavar="NAME|FILE", help="with no RUN, the weights of DINOv2-small")
    _add_folders(parser, note="Give those that have moved since the run.")
    _add_target_labels(parser)
    options.add_device(parser)


def add_judge(parser: ArgumentParser) -> None:
    parser.add_argument("source_run", metavar="RUN", help="the work folder of a finished `adapt`")
    _add_folders(parser, ("--val",), "The others are needed only if they have moved since the run.")
    _add_trust(parser)
    options.add_device(parser)


def add_distill(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source_run", metavar="RUN", help=f"the teacher: {_RUN}")
    add("--out", required=True, metavar="RUN2", help="the student's work folder")
    add(
        "--backbone",
        metavar="B",
        help="r18 or mobilenetv3; default: r18 to segment, and mobilenetv3 to classify",
    )
    _add_folders(parser, note="Give those that have moved since the run.")
    _add_target_labels(parser)
    _add_trust(parser)
    options.add_training(parser)
    options.add_device(parser)
    options.add_cfg_options(parser)


def add_predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source_run", metavar="RUN", help="a work folder, a checkpoint or an exported .onnx file")
    add("inputs", nargs="+", metavar="INPUT", help="images, stacks, videos, or folders of them")
    add("--out", required=True, metavar="DIR", help="for masks/ and overlays/, or predictions.csv")
    add("--tile", type=_size, metavar="WxH", help="treat each such piece as an image of its own")
    add("--mask-values", action="store_true", help="write your masks' own values, not class ids")
    add("--objects", action="store_true", help="also number, count and measure the objects")
    _add_range(parser, "by default the run's target's; `auto` measures them on these inputs")
    options.add_device(parser)


def add_export(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source_run", metavar="RUN", help=_RUN)
    add(
        "--format",
        choices=["onnx", "mmseg", "state_dict"],
        help="state_dict is for the class of your own --model; default: by --out's ending",
    )
    add("--out", required=True, metavar="PATH", help="the file, or a folder for mmseg's files")
    add("--int8", action="store_true", help="quantise the ONNX file, calibrated on target images")
    add(
        "--size",
        type=_size,
        metavar="WxH",
        help="give the file a fixed float input of this size, and leave preprocessing out",
    )
    add("--images", metavar="DIR", help="check the ONNX file on these; default: the run's target")


def add_report(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="work folders or checkpoints, with one target")
    add("--out", metavar="FILE", help="the page to write; default: report.html in the first run")
    add("--data-root", metavar="DIR", help="where a benchmark's data is now")
    add("--analyses", action="store_true", help="add the papers' analyses to a run of adapt")
    _add_folders(parser, note="Give those that have moved since the run.")
    _add_trust(parser)
    options.add_device(parser)


def _add_folders(
    parser: ArgumentParser, required: Sequence[str] = (), note: str | None = None
) -> None:
    group: Any = parser.add_argument_group("folders", note)
    for flag, action, metavar, text in [
        (
            "--source",
            "append",
            "DIR",
            "labelled images; to classify, a sub-folder for each class or a list file",
        ),
        (
            "--source-masks",
            "append",
            "DIR",
            "masks or a labelling tool's files, for each --source",
        ),
        ("--target", "append", "DIR", "unlabelled images, stacks or videos of your domain"),
        ("--classes", _Once, "FILE", "one class a line: its name, and perhaps its value or colour"),
        ("--val", _Once, "DIR", "labelled target images, which are only scored"),
        ("--val-masks", _Once, "DIR", "the masks of --val"),
    ]:
        repeats = "; may be repeated" * (action == "append")
        group.add_argument(
            flag, action=action, required=flag in required, metavar=metavar, help=text + repeats
        )


def _add_own_model(parser: ArgumentParser) -> None:
    note = "With --classes, and with or without --source."
    add = parser.add_argument_group("a network that you have trained", note).add_argument
    add(
        "--model",
        metavar="SPEC",
        help="an mmseg config, smp:Unet:resnet18, torchvision:NAME, timm:NAME, hf:DIR, or "
        "package.module:function for a function that returns it; for adapt, also an earlier RUN",
    )
    add("--checkpoint", metavar="FILE", help="its weights, saved by torch.save or as safetensors")
    for flag in ("--mean", "--std"):
        text = "of each band, as it normalises images of 0 to 1; default: its own, or ImageNet's"
        add(flag, nargs="+", type=float, metavar="V", help=text)


def _add_target_labels(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("labels of a few target images, which train").add_argument
    for flag, text in [
        ("--target-masks", "masks, which may be partial, or a labelling tool's files"),
        ("--target-labels", "to classify: a list, or a folder per class"),
    ]:
        add(flag, action="append", metavar="DIR|FILE", help=f"{text}; may be repeated")


def _add_reading(parser: ArgumentParser) -> None:
    add = parser.add_argument
    options.add_mask_rules(parser)
    add("--bands", type=_bands, metavar="4,1,2", help="read only these bands, counted from 1")
    _add_range(parser, "by default 0:255 for 8 bits, and `auto` (each domain's own) otherwise")
    add("--nodata", type=float, metavar="V", help="the value of pixels with no data")
    add(
        "--undrawn-is-empty",
        action="store_true",
        help="in --target-masks, an image with nothing drawn on it is background, not unlabelled",
    )
    add(
        "--skip-unmasked",
        action="store_true",
        help="leave out the source and validation images that have no mask",
    )
    add(
        "--flat-masks",
        action="store_true",
        help="learn one class for each pixel, with no overlaps and no rims of objects",
    )
    _add_trust(parser)


def _add_trust(parser: ArgumentParser) -> None:
    text = "accept labels that are a model's untouched guesses, which you have found right"
    parser.add_argument("--trust-guesses", action="store_true", help=text)


def _add_range(parser: ArgumentParser, default: str) -> None:
    text = f"the stored values for black and white; {default}"
    parser.add_argument("--range", dest="value_range", type=_range, metavar="auto|LO:HI", help=text)
    # argparse would take -1000:400 and -3.4e38 for options.
    parser._negative_number_matcher = re.compile(r"-\.?\d")


class _Once(Action):
    """argparse would silently keep only the last."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if getattr(namespace, self.dest) is not None:
            parser.error(f"{flag} can be given only once")
        setattr(namespace, self.dest, value)


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,5})(?:[xX×]([0-9]{1,5}))?", text)):
        raise ArgumentTypeError(f"{text!r} is not a width and height, as in 640x480")
    return int(match[1]), int(match[2] or match[1])


def _bands(text: str) -> list[int]:
    if not re.fullmatch(r"\s*[0-9]{1,3}(\s*,\s*[0-9]{1,3}){0,15}\s*", text):
        raise ArgumentTypeError(f"{text!r} is not a list of up to 16 bands, as in 4,1,2")
    return [int(band) for band in text.split(",")]


def _range(text: str) -> str | tuple[float, float]:
    low, _, high = text.partition(":")
    try:
        return text if text == "auto" else (float(low), float(high))
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is neither auto nor LO:HI, as in 0:4095") from None
