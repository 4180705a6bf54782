"""Choosing, with no label, the weights from which a user's model starts to adapt."""

from collections.abc import Mapping

from torch import Tensor

from mmuda.adapting.plan import Plan
from mmuda.adapting.starting import StartingModel
from mmuda.adapting.untouched import UNTOUCHED, untouched_model

Weights = Mapping[str, Tensor]


def with_best_start(plan: Plan, start: StartingModel) -> tuple[Plan, dict[str, Weights]]:
    model = untouched_model(plan, start)
    return plan, {"load_from": model.state_dict(), UNTOUCHED: model.state_dict()}
