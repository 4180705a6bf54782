"""The arguments of the commands that lead from a user's folders to a deployed model."""

import re
from argparse import ArgumentParser, ArgumentTypeError

from mmuda.cli import options

_RUN = "a work folder or a checkpoint"


def add_check(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", nargs="?", metavar="CONFIG", help="a config's data, in place of folders")
    _add_folders(parser, required=False)
    add("--out", default="work_dirs/check", metavar="DIR", help="for the contact sheet")
    add("--pair", metavar="SOURCE-to-TARGET", help="other domains of the config's benchmark")
    options.add_data_and_options(parser)


def add_adapt(parser: ArgumentParser) -> None:
    add = parser.add_argument
    _add_folders(parser, required=True)
    add("--out", required=True, metavar="RUN", help="the work folder")
    add("--method", default="default", metavar="M", help="default, source_only, bcdm, alda, ...")
    add("--backbone", metavar="B", help="dinov2-s (on a CPU), dinov2-b (on a GPU), r18, r50, ...")
    add("--size", type=_size, metavar="WxH", help="resize images to this; default: by the data")
    add("--model", metavar="CONFIG", help="start from this mmsegmentation model")
    add("--checkpoint", metavar="FILE", help="and these weights of it")
    add("--no-baseline", dest="baseline", action="store_false", help="train no source-only model")
    options.add_select(parser, "among the run's checkpoints", "last")
    options.add_training(parser)
    options.add_cfg_options(parser)


def add_predict(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source_run", metavar="RUN", help=_RUN)
    add("inputs", nargs="+", metavar="INPUT", help="images, or folders of them")
    add("--out", required=True, metavar="DIR", help="for masks/ and overlays/, or predictions.csv")
    add("--tile", type=_size, metavar="WxH", help="treat each such piece as an image of its own")


def add_export(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("source_run", metavar="RUN", help=_RUN)
    add("--format", choices=["onnx", "mmseg"], default="onnx", help="default: onnx")
    add("--out", required=True, metavar="PATH", help="the ONNX file, or a folder for mmseg's files")
    add(
        "--size",
        type=_size,
        metavar="WxH",
        help="a float input of this size, with no preprocessing",
    )
    add("--images", metavar="DIR", help="check the ONNX file on these; default: the run's target")


def add_report(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("runs", nargs="+", metavar="RUN", help="work folders or checkpoints, with one target")
    add("--out", metavar="FILE", help="default: report.html in the first run")
    add("--data-root", metavar="DIR", help="where a benchmark's data is now")


def _add_folders(parser: ArgumentParser, required: bool) -> None:
    add = parser.add_argument
    add(
        "--source",
        required=required,
        metavar="DIR",
        help="images; to classify, a folder per class or a list",
    )
    add("--target", required=required, metavar="DIR", help="unlabelled images of your domain")
    add("--source-masks", metavar="DIR", help="to segment: a mask for each image, or a COCO file")
    add("--classes", metavar="FILE", help="one class a line, as for `score`")
    options.add_ignore(parser)
    add("--val", metavar="DIR", help="labelled target images, which are only scored")
    add("--val-masks", metavar="DIR", help="their masks")


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([0-9]{1,5})(?:[xX×]([0-9]{1,5}))?", text)):
        raise ArgumentTypeError(f"{text!r} is not a width and height, as in 640x480")
    return int(match[1]), int(match[2] or match[1])
