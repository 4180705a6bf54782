"""Registries of the `mmuda` scope.

They are children of mmseg's: our configs name stock components as they are, and configs in
mmseg's scope name ours with a prefix, as in `type="mmuda.DeepLabV2Head"`.
"""

from mmengine import Registry
from mmseg import registry as mmseg


def _child(parent: Registry, *locations: str) -> Registry:
    return Registry(parent.name, parent=parent, scope="mmuda", locations=list(locations))


MODELS = _child(mmseg.MODELS, "mmuda.models")
DATASETS = _child(
    mmseg.DATASETS,
    "mmuda.datasets.benchmarks",
    "mmuda.datasets.class_benchmarks",
    "mmuda.datasets.digits",
    "mmuda.datasets.folders",
    "mmuda.datasets.labelled_target",
)
TRANSFORMS = _child(
    mmseg.TRANSFORMS,
    "mmuda.datasets.transforms",
    "mmuda.datasets.geometry",
    "mmuda.datasets.varying",
    "mmuda.datasets.shape_loading",
    "mmuda.datasets.taught",
    "mmuda.datasets.degradations",
    "mmuda.runs.migrations",
)
DATA_SAMPLERS = _child(mmseg.DATA_SAMPLERS, "mmuda.datasets.samplers")
METRICS = _child(mmseg.METRICS, "mmuda.evaluation.metric", "mmuda.evaluation.accuracy")
RUNNERS = _child(mmseg.RUNNERS, "mmuda.engine.runner")
LOOPS = _child(mmseg.LOOPS, "mmuda.engine.loop")
HOOKS = _child(
    mmseg.HOOKS,
    "mmuda.engine.hooks.method_steps",
    "mmuda.engine.hooks.progress",
    "mmuda.engine.hooks.checkpoint",
    "mmuda.engine.hooks.predictions",
    "mmseg.engine",
)
LOG_PROCESSORS = _child(mmseg.LOG_PROCESSORS, "mmuda.engine.hooks.progress")

# mmengine searches mmseg's registries from our scope only where we have a child of them.
EVALUATOR = _child(mmseg.EVALUATOR, "mmseg.evaluation")
OPTIMIZERS = _child(mmseg.OPTIMIZERS, "mmseg.engine")
OPTIM_WRAPPERS = _child(mmseg.OPTIM_WRAPPERS, "mmseg.engine")
OPTIM_WRAPPER_CONSTRUCTORS = _child(mmseg.OPTIM_WRAPPER_CONSTRUCTORS, "mmseg.engine")
TASK_UTILS = _child(mmseg.TASK_UTILS, "mmseg.models")
VISBACKENDS = _child(mmseg.VISBACKENDS, "mmuda.engine.tracking", "mmseg.visualization")
VISUALIZERS = _child(mmseg.VISUALIZERS, "mmseg.visualization")
WEIGHT_INITIALIZERS = _child(mmseg.WEIGHT_INITIALIZERS, "mmseg.models")

METHODS = Registry("method", scope="mmuda", locations=["mmuda.methods"])
ADDONS = Registry("add-on", scope="mmuda", locations=["mmuda.methods.addons"])
SCHEDULES = Registry("schedule", scope="mmuda", locations=["mmuda.engine.schedules"])
