"""Arguments that several commands have."""

from argparse import ArgumentParser, ArgumentTypeError

from mmuda.utils.names import LABEL_FREE_SCORES

CONFIG_HELP = "a config file, or the name of one that comes with mmuda"


def add_select(parser: ArgumentParser, among: str, default: str | None = None) -> None:
    parser.add_argument(
        "--select",
        choices=["last", *LABEL_FREE_SCORES],
        default=default,
        metavar="SCORE",
        help=f"choose {among} with no target label: {', '.join(LABEL_FREE_SCORES)}",
    )


def add_data_and_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--data-root", metavar="DIR", help="the folder of the benchmarks; default: data")
    add_cfg_options(parser)


def add_cfg_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        type=key_value,
        default=[],
        metavar="KEY=VALUE",
        help="change the config, as in train_cfg.stage2.method.k=1",
    )


def add_config_and_data(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("config", metavar="CONFIG", help=CONFIG_HELP)
    add_data_and_options(parser)
    add("--pair", metavar="SOURCE-to-TARGET", help="other domains of the config's benchmark")


def add_budget(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--iters", type=int, metavar="N", help="the total number of iterations to train for")
    add(
        "--batch-size",
        type=int,
        metavar="B",
        help="the number of images of each domain in an iteration, over all GPUs",
    )
    add("--pretrained", metavar="NAME|FILE|none", help="the backbone's starting weights")
    add("--amp", action="store_true", help="run the network in bfloat16, or else float16")
    add("--compile", action="store_true", help="use torch.compile, which takes minutes to start")


def add_recipe_options(parser: ArgumentParser) -> None:
    """The options of `train` that say what is trained, for tools that take them too."""
    add_config_and_data(parser)
    add_budget(parser)
    _add_seed(parser)


def _add_seed(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, metavar="S", help="the random seed; default: 0")


def add_training(parser: ArgumentParser) -> None:
    add_budget(parser)
    _add_seed(parser)
    add = parser.add_argument
    add("--resume", action="store_true", help="go on from the work folder's last checkpoint")
    add("--track", choices=["mlflow", "wandb"], help="also log to MLflow or Weights & Biases")


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--device", metavar="D", help="cpu, cuda, cuda:N or mps; default: a GPU if there is one"
    )


def add_mask_rules(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--ignore",
        type=int,
        action="append",
        default=[],
        metavar="ID",
        help="a label value to leave out; may be repeated",
    )
    add = parser.add_argument
    add("--mask-pattern", metavar="P", help="the masks' names, as in '{id}_manual1.gif'")
    add(
        "--mask-threshold", type=float, metavar="T", help="mask values above T are the second class"
    )


def key_value(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key, value
