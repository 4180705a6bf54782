"""The `mmuda` command. Only argument parsing lives here, and it imports nothing heavy."""

import io
import os
import sys
from collections.abc import Sequence

from mmuda.cli.parser import build_parser
from mmuda.files import explaining_full_disk
from mmuda.process import tune_process
from mmuda.utils.compat import explaining_version_clashes
from mmuda.utils.errors import REPORTED, describe, exit_status


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(build_parser().parse_args(argv))
    command = options.pop("command")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # Names may hold what the locale cannot show.
            stream.reconfigure(errors="backslashreplace")
    if command != "score":  # It needs no torch, which takes seconds to import.
        tune_process(trains=command not in ("predict", "test", "suggest", "judge", "report"))
    try:
        with explaining_version_clashes(), explaining_full_disk("the output"):
            return options.pop("run")(**options) or 0
    except REPORTED as error:
        rank = f" (rank {os.environ['RANK']})" if "RANK" in os.environ else ""
        print(f"mmuda {command}{rank}: {describe(error)}", file=sys.stderr, flush=True)
        return exit_status(error)
