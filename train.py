"""Entry point of `accelerate launch train.py OPTIONS`: `tat train OPTIONS` on the device that Accelerate selects."""

import sys

from essay_tat.cli import run

if __name__ == "__main__":
    run(["train", *sys.argv[1:]])
