"""The same as `mmuda test`."""

import sys

from mmuda.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
