"""Measure one contender. The benchmark's options come as JSON on the standard input."""

import json
import sys
from pathlib import Path

from mmuda.files import write_json
from mmuda.process import tune_process
from mmuda.utils.errors import REPORTED, describe, exit_status
from speed.inputs import benchmark_config
from speed.meter import Meter
from speed.ours import time_mmuda
from speed.plain import time_plain


def main(contender: str, folder: Path) -> int:
    options = json.load(sys.stdin)
    shapes, meter = options.pop("shapes"), Meter(options.pop("iters"))
    try:
        cfg = benchmark_config(**options)
        if contender == "mmuda":
            figures = time_mmuda(cfg, folder, meter, real_data=bool(options["data_root"]))
        else:
            figures = time_plain(contender, cfg, shapes, meter)
    except REPORTED as error:
        print(f"benchmark: {describe(error)}", file=sys.stderr)
        return exit_status(error)
    write_json(folder / "figures.json", figures)
    return 0


if __name__ == "__main__":
    tune_process()
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
