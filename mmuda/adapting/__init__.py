"""From a user's folders to an adapted model: inputs, data profile, plan, config, run, verdict."""

from mmuda.process import uncollected

with uncollected():
    from mmuda.adapting.checking import check
    from mmuda.adapting.distilling import distill
    from mmuda.adapting.judging import judge
    from mmuda.adapting.reporting import report
    from mmuda.adapting.running import adapt

__all__ = ["adapt", "check", "distill", "judge", "report"]
