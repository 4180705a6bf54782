"""A mean teacher that needs no source data, and keeps each class's area."""

from collections.abc import Iterator, Mapping
from typing import Any

from mmuda.methods.addons import WeakToStrong
from mmuda.methods.interface.base import Terms, Update
from mmuda.methods.interface.batch import WeightedBatch
from mmuda.methods.interface.network import Network
from mmuda.methods.interface.teacher import Teacher
from mmuda.methods.source_only import SourceOnly
from mmuda.registry import METHODS


@METHODS.register_module()
class BalancedTeacher(SourceOnly):
    """The network learns its running mean's labels, on images whose intensities are varied.

    A soft IoU loss makes a rare class count as much as a common one. BatchNorm keeps its
    statistics, since a few crops would estimate them poorly.

    Args:
        teacher: arguments of the `Teacher`.
    """

    name = "balanced_teacher"
    tasks = ("segmentation",)
    uses_source, uses_target = False, True

    def __init__(self, teacher: Mapping[str, Any] | None = None, **supervised: Any) -> None:
        super().__init__(**supervised)
        self._teacher_cfg = dict(decay=0.98, keeps_areas=True) if teacher is None else teacher
        self.taught = WeakToStrong(self.source_weight, iou_weight=1, repeatable=False)

    @property
    def cost(self) -> float:
        return 5

    def build(self, net: Network) -> None:
        self.teacher = Teacher(net, **self._teacher_cfg, live_norms=False)

    def start(self, net: Network) -> None:
        self.teacher.copy(net)

    def views(self, net: Network, batches: dict[str, Any], step: int) -> dict[str, Any]:
        self.teacher.follow(net, step)
        return {"taught": self.taught.varied(net, self.teacher.label(batches["target"]))}

    def updates(self, net: Network, progress: float) -> Iterator[Update]:
        def taught(view: WeightedBatch) -> Terms:
            return {"taught": self.taught.loss(net.forward(view), view)}

        with net.in_modes(lambda _: False):
            yield Update(self.name, ("backbone", "heads"), views={"taught": taught})
