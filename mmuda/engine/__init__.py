"""Training and testing on mmengine's Runner."""

from mmuda.process import uncollected

with uncollected():
    from mmuda.engine.config import load_config
    from mmuda.engine.runner import UDARunner
    from mmuda.engine.testing import test
    from mmuda.engine.training import train

__all__ = ["UDARunner", "load_config", "test", "train"]
