"""The same as `mmuda train`."""

import sys

from mmuda.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
