"""One run of a sweep, in a process of its own so that even a crash ends only that run."""

import pickle
import sys

from mmuda.engine import train
from mmuda.errors import REPORTED, describe
from mmuda.process import tune_process

if __name__ == "__main__":
    tune_process()
    sys.path[:] = pickle.load(sys.stdin.buffer)
    arguments = pickle.load(sys.stdin.buffer)
    try:
        train(**arguments, resume=True)
    except REPORTED as error:
        sys.exit(describe(error))
