"""Prediction and export. Neither loads the engine."""

from mmuda.deploy.model import Model, load

__all__ = ["Model", "load"]
