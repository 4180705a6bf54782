"""Using a trained model: `mmuda predict`, `mmuda export` and `mmuda.load`."""

from mmuda.process import uncollected

with uncollected():
    from mmuda.deploying.exporting import export
    from mmuda.deploying.model import Model, load
    from mmuda.deploying.predicting import predict
    from mmuda.storage.trained import Trained

__all__ = ["Model", "Trained", "export", "load", "predict"]
