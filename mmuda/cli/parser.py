"""The commands' arguments."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

import mmuda
from mmuda.cli import commands

_CONFIG = "a config file, or the name of one that comes with mmuda"


def build_parser() -> ArgumentParser:
    parser = ArgumentParser("mmuda", description="Unsupervised domain adaptation.")
    parser.add_argument("--version", action="version", version=f"mmuda {mmuda.__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(run: Callable[..., int | None], summary: str) -> ArgumentParser:
        subparser = subparsers.add_parser(
            run.__name__, help=summary, description=summary, allow_abbrev=False
        )
        subparser.set_defaults(run=run)
        return subparser

    _add_demo(command(commands.demo, "source-only against BCDM on generated scenes"))
    _add_adapt(command(commands.adapt, "train the default recipe on your own folders"))
    _add_train(command(commands.train, "run every stage of a config"))
    _add_test(command(commands.test, "score a checkpoint and save its predictions"))
    _add_score(command(commands.score, "mIoU of a folder of predicted masks"))
    _add_sweep(command(commands.sweep, "run configs over pairs, seeds and a grid, into one table"))
    _add_fetch(command(commands.fetch, "cache a config's pretrained weights, for offline nodes"))
    return parser


def _add_demo(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", default="work_dirs/demo", metavar="DIR", help="default: %(default)s")
    add("--seed", type=int, default=0, metavar="S", help="of the training runs; default: 0")
    add("--iters", type=int, metavar="N", help="iterations of each run")


def _add_adapt(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--source", required=True, metavar="DIR", help="images; to classify, a folder per class")
    add("--target", required=True, metavar="DIR", help="unlabelled images of your domain")
    add("--out", required=True, metavar="RUN", help="the work folder")
    add("--source-masks", metavar="DIR", help="a PNG for each source image, to segment")
    add("--classes", metavar="FILE", help="one class a line, as for `score`")
    _add_ignore(parser)
    add("--val", metavar="DIR", help="labelled target images, which are only scored")
    add("--val-masks", metavar="DIR", help="their masks")
    add("--method", choices=["default", "source_only"], default="default", help="or its baseline")
    _add_training(parser)
    _add_options(parser)


def _add_data_and_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data-root", metavar="DIR", help="holds gta5/, office31/, digits/, ...; default: data")
    _add_options(parser)


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        type=_key_value,
        default=[],
        metavar="KEY=VALUE",
        help="change the config, as in train_cfg.stage2.method.k=1",
    )


def _add_config_and_data(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", metavar="CONFIG", help=_CONFIG)
    _add_data_and_options(parser)
    add("--pair", metavar="SOURCE-to-TARGET", help="other domains of the config's benchmark")


def _add_config(parser: ArgumentParser) -> None:
    _add_config_and_data(parser)
    add = parser.add_argument
    add("--work-dir", metavar="DIR", help="for logs and results; default: under work_dirs/")
    add("--launcher", choices=["none", "pytorch", "slurm", "mpi"], help="torchrun needs none")
    add("--local-rank", "--local_rank", type=int, help=SUPPRESS)


def _add_budget(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--iters", type=int, metavar="N", help="iterations in all; rescales stages and schedules")
    add(
        "--batch-size",
        type=int,
        metavar="B",
        help="images per domain over all ranks, in every stage",
    )
    add("--pretrained", metavar="NAME|FILE|none", help="the backbone's starting weights")
    add("--amp", action="store_true", help="run the network in bfloat16, or else float16")
    add("--compile", action="store_true", help="train with torch.compile; minutes to start")


def add_recipe_options(parser: ArgumentParser) -> None:
    """The options of `train` that say what is trained, for tools that take them too."""
    _add_config_and_data(parser)
    _add_budget(parser)
    _add_seed(parser)


def _add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, metavar="S", help="default: 0")


def _add_train(parser: ArgumentParser) -> None:
    _add_config(parser)
    _add_training(parser)


def _add_training(parser: ArgumentParser) -> None:
    _add_budget(parser)
    _add_seed(parser)
    add = parser.add_argument
    add("--resume", action="store_true", help="go on from the work folder's last checkpoint")


def _add_sweep(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("configs", nargs="+", metavar="CONFIG", help="config files, or names of those of mmuda")
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], metavar="S", help="default: 0 1 2")
    add("--work-dir", default="work_dirs/sweep", metavar="DIR", help="default: %(default)s")
    add("--pairs", nargs="+", default=[], metavar="SOURCE-to-TARGET", help="or `all`")
    add(
        "--grid",
        nargs="+",
        action="extend",
        type=_key_value,
        default=[],
        metavar="KEY=A,B",
        help="run each of these values of a config key",
    )
    add("--shard", type=_shard, default=(0, 1), metavar="I/N", help="run every N-th run, from I")
    add("--oracle-best", action="store_true", help="add the best score seen during each run")
    add("--table-only", action="store_true", help="run nothing; tabulate what is done")
    _add_data_and_options(parser)
    _add_budget(parser)


def _add_test(parser: ArgumentParser) -> None:
    _add_config(parser)
    add = parser.add_argument
    add("checkpoint", metavar="CHECKPOINT", help="a checkpoint, or a work folder for its last one")
    add("--split", help="another split of the test data set, such as test")
    add("--out", metavar="DIR", help="save the predicted masks, or predictions.csv, here")
    add(
        "--format",
        dest="mask_format",
        choices=["ids", "cityscapes"],
        default="ids",
        help="of the masks: class ids (default), or labelIds for Cityscapes' test server",
    )
    add("--show-dir", metavar="DIR", help="save overlays here")
    add("--tta", action="store_true", help="average over scales and flips, or over ten crops")


def _add_fetch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", metavar="CONFIG", help=_CONFIG)
    add("--pretrained", metavar="NAME", help="these weights instead of the config's")
    _add_options(parser)


def _add_score(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("predictions", metavar="PREDICTIONS", help="a folder of masks that hold class ids")
    add("labels", metavar="LABELS", help="a folder of true masks, at the same relative paths")
    add(
        "--classes",
        required=True,
        metavar="FILE",
        help="one class a line: name, name and mask value, or name and R G B; "
        "or `cityscapes` or `camvid` for their labels as downloaded",
    )
    _add_ignore(parser)
    add("--json", type=Path, metavar="FILE", help="also write the scores here")


def _add_ignore(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--ignore",
        type=int,
        action="append",
        default=[],
        metavar="ID",
        help="a label value to leave out; may be repeated",
    )


def _key_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise ArgumentTypeError(f"{text!r} is not I/N, as in 0/4")
    return int(index), int(count)
