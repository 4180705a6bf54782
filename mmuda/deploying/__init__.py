"""Using a trained model: `mmuda predict` and `mmuda export`."""

from mmuda.startup import uncollected

with uncollected():
    from mmuda.deploying.exporting import export
    from mmuda.deploying.predicting import predict
    from mmuda.deploying.trained import Trained

__all__ = ["Trained", "export", "predict"]
