"""One run of a sweep, in a process of its own so that even a crash ends only that run."""

import pickle
import sys

from mmuda.engine import train
from mmuda.process import tune_process
from mmuda.sweeps.first_stages import start_from_first_stage
from mmuda.utils.devices import on_device
from mmuda.utils.errors import REPORTED, describe

if __name__ == "__main__":
    tune_process()
    sys.path[:] = pickle.load(sys.stdin.buffer)
    arguments = pickle.load(sys.stdin.buffer)
    try:
        if shared := arguments.pop("first_stage", None):
            recipe = {k: v for k, v in arguments.items() if k not in ("work_dir", "device")}
            with on_device(arguments["device"]):
                start_from_first_stage(shared, arguments["work_dir"], recipe)
        train(**arguments, resume=True)
    except REPORTED as error:
        sys.exit(describe(error))
