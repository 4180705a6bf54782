"""The same as `mmuda score`."""

import sys

from mmuda.cli import main

if __name__ == "__main__":
    sys.exit(main(["score", *sys.argv[1:]]))
