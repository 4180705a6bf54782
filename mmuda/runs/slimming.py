"""Making a finished run's earlier checkpoints small."""

from pathlib import Path

import torch

from mmuda.runs.checkpoints import checkpoints_in, read_checkpoint, write_checkpoint
from mmuda.runs.results import checkpoint_of


def slim_snapshots(work_dir: Path) -> None:
    """They keep only the weights that differ from the last checkpoint's, and no optimiser state.

    The last checkpoint and the selected one stay whole, so either can be copied away alone.
    """
    *earlier, last = checkpoints_in(work_dir)
    final = read_checkpoint(last)["state_dict"]
    for path in earlier:
        content = read_checkpoint(path)
        training = content["training"]
        if path != checkpoint_of(work_dir) and training and training["optimisers"] is not None:
            guards = {name: guard | {"first": {}} for name, guard in training["guards"].items()}
            weights = content["state_dict"].items()
            content |= {
                "format_version": 2,
                "base": last.name,
                "state_dict": {k: v for k, v in weights if not torch.equal(v, final[k])},
                "training": training | {"optimisers": None, "guards": guards},
            }
            write_checkpoint(path, content)
