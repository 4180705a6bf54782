"""The commands' arguments."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from pathlib import Path

import mmuda
from mmuda.cli import commands, own_data
from mmuda.cli.options import (
    CONFIG_HELP,
    add_budget,
    add_cfg_options,
    add_config_and_data,
    add_data_and_options,
    add_device,
    add_mask_rules,
    add_select,
    add_training,
    key_value,
)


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

    _add_demo(command(commands.demo, "compare source-only and BCDM on generated scenes"))
    own_data.add_check(command(commands.check, "read every file, and list all problems at once"))
    own_data.add_adapt(
        command(commands.adapt, "train a model for your target from your own folders")
    )
    own_data.add_suggest(command(commands.suggest, "pick the images most worth labelling"))
    own_data.add_judge(command(commands.judge, "score a finished run on labels that came later"))
    own_data.add_distill(command(commands.distill, "teach a small, quick network what a run knows"))
    own_data.add_predict(command(commands.predict, "label images with a trained model"))
    own_data.add_export(command(commands.export, "write a model that runs without mmuda"))
    own_data.add_report(command(commands.report, "compare runs on one HTML page"))
    _add_train(command(commands.train, "run every stage of a config"))
    _add_test(command(commands.test, "score a checkpoint and save its predictions"))
    _add_score(command(commands.score, "compute the IoU and Dice of a folder of predicted masks"))
    _add_sweep(command(commands.sweep, "run configs over pairs, seeds and a grid, into one table"))
    _add_reproduce(command(commands.reproduce, "run a table of the BCDM or ALDA paper"))
    _add_fetch(command(commands.fetch, "cache a config's pretrained weights, for offline nodes"))
    return parser


def _add_demo(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--out",
        default="work_dirs/demo",
        metavar="DIR",
        help="the work folder; default: %(default)s",
    )
    add("--seed", type=int, default=0, metavar="S", help="the random seed; default: 0")
    add("--iters", type=int, metavar="N", help="iterations of each run")
    add_device(parser)


def _add_config(parser: ArgumentParser) -> None:
    add_config_and_data(parser)
    add = parser.add_argument
    add("--work-dir", metavar="DIR", help="for logs and results; default: under work_dirs/")
    add("--launcher", choices=["none", "pytorch", "slurm", "mpi"], help="what started the ranks")
    add("--local-rank", "--local_rank", type=int, help=SUPPRESS)
    add_device(parser)


def _add_train(parser: ArgumentParser) -> None:
    _add_config(parser)
    add_training(parser)
    add_select(parser, "among the run's checkpoints")
    parser.add_argument(
        "--dry-run", action="store_true", help="only print the resolved config and check the data"
    )


def _add_sweep(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("configs", nargs="+", metavar="CONFIG", help="config files, or names of those of mmuda")
    _add_many_runs(parser, "work_dirs/sweep")
    add(
        "--pairs",
        nargs="+",
        default=[],
        metavar="SOURCE-to-TARGET",
        help="the domains to run, or `all`",
    )
    add(
        "--grid",
        nargs="+",
        action="extend",
        type=key_value,
        default=[],
        metavar="KEY=A,B",
        help="run each of these values of a config key",
    )
    add("--oracle-best", action="store_true", help="add the best score seen during each run")
    add_select(parser, "among the runs of each pair and seed")
    add_data_and_options(parser)
    add_budget(parser)
    add_device(parser)


def _add_reproduce(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "table",
        nargs="?",
        metavar="TABLE",
        help="bcdm-1 to bcdm-5, or alda-1 to alda-5; none lists them",
    )
    add(
        "--dry-run", action="store_true", help="list the runs and estimate their time, with no data"
    )
    add(
        "--methods", nargs="+", default=[], metavar="M", help="run only these rows, as in dann bcdm"
    )
    add("--pairs", nargs="+", default=[], metavar="SOURCE-to-TARGET", help="run only these columns")
    _add_many_runs(parser, "work_dirs/tables")
    add_data_and_options(parser)
    add_budget(parser)
    add("--device", nargs="+", metavar="D", help="cpu or cuda:N; several share the runs")
    add(
        "--slurm",
        nargs="?",
        const="",
        metavar="OPTIONS",
        help="submit a job array, as in --slurm='--partition=gpu --time=24:00:00'",
    )


def _add_many_runs(parser: ArgumentParser, work_dir: str) -> None:
    add = parser.add_argument
    add("--seeds", nargs="+", type=int, default=[0, 1, 2], metavar="S", help="default: 0 1 2")
    add("--work-dir", default=work_dir, metavar="DIR", help="for the runs; default: %(default)s")
    add("--shard", type=_shard, default=(0, 1), metavar="I/N", help="run every N-th run, from I")
    add(
        "--table-only", action="store_true", help="run nothing, and write the table of what is done"
    )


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
        help="save class ids (default), or labelIds for Cityscapes' test server",
    )
    add("--show-dir", metavar="DIR", help="save overlays here")
    add("--tta", action="store_true", help="average over scales and flips, or over ten crops")


def _add_fetch(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", metavar="CONFIG", help=CONFIG_HELP)
    add("--pretrained", metavar="NAME", help="these weights instead of the config's")
    add_cfg_options(parser)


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
    add_mask_rules(parser)
    add("--json", type=Path, metavar="FILE", help="also write the scores here")


def _shard(text: str) -> tuple[int, int]:
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal()):
        raise ArgumentTypeError(f"{text!r} is not I/N, as in 0/4")
    return int(index), int(count)
