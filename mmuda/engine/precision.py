"""The number format that the network runs in."""

import torch

from mmuda.utils.errors import UserError

_NAMED = {"bfloat16": torch.bfloat16, "float16": torch.float16}


def autocast_type(amp: bool | str, device: torch.device) -> torch.dtype | None:
    """For `train_cfg.amp`. True means bfloat16, or float16 on a GPU that lacks it."""
    if amp is True:
        lacks_bfloat16 = device.type == "cuda" and not torch.cuda.is_bf16_supported(False)
        return torch.float16 if lacks_bfloat16 else torch.bfloat16
    if amp and amp not in _NAMED:
        raise UserError(f"train_cfg.amp is True, False, 'bfloat16' or 'float16', not {amp!r}.")
    return _NAMED[amp] if amp else None
