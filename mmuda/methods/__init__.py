"""Adaptation methods, one file each, and the interface they are written against."""

from mmuda.methods.base import Method, Terms, Update
from mmuda.methods.batch import Batch, LabelledBatch
from mmuda.methods.bcdm import BCDM
from mmuda.methods.network import Network
from mmuda.methods.source_only import Oracle, SourceOnly

__all__ = [
    "BCDM",
    "Batch",
    "LabelledBatch",
    "Method",
    "Network",
    "Oracle",
    "SourceOnly",
    "Terms",
    "Update",
]
