"""The `mmuda` command. Only argument parsing lives here, and it imports nothing heavy."""

import os
import sys
from collections.abc import Sequence

from mmuda.cli.parser import build_parser
from mmuda.errors import REPORTED, describe, exit_status


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(argv))
    command = options.pop("command")
    try:
        return options.pop("run")(**options) or 0
    except REPORTED as error:
        rank = f" (rank {os.environ['RANK']})" if "RANK" in os.environ else ""
        print(f"mmuda {command}{rank}: {describe(error)}", file=sys.stderr, flush=True)
        return exit_status(error)
