"""The `mmuda` command. Only argument parsing lives here, and it imports nothing heavy."""

import sys
from collections.abc import Sequence

from mmuda.cli.parser import build_parser
from mmuda.errors import DivergedError, UserError


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(argv))
    command = options.pop("command")
    try:
        return options.pop("run")(**options) or 0
    except (UserError, DivergedError) as error:
        # A loader worker's error arrives with the worker's traceback in front of it.
        message = str(error).rpartition(f"{UserError.__module__}.UserError: ")[2].rstrip()
        print(f"mmuda {command}: {message}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        print(f"mmuda {command}: interrupted", file=sys.stderr)
        return 130
