"""Adaptation methods, one file each, and the interface they are written against."""

from mmuda.methods.alda import ALDA
from mmuda.methods.base import Method, Terms, Update
from mmuda.methods.batch import Batch, LabelledBatch, WeightedBatch
from mmuda.methods.bcdm import BCDM
from mmuda.methods.combined import Combined
from mmuda.methods.dann import DANN
from mmuda.methods.network import Network
from mmuda.methods.output import Output
from mmuda.methods.source_only import Oracle, SourceOnly
from mmuda.methods.tally import Tally

__all__ = [
    "ALDA",
    "BCDM",
    "DANN",
    "Batch",
    "Combined",
    "LabelledBatch",
    "Method",
    "Network",
    "Oracle",
    "Output",
    "SourceOnly",
    "Tally",
    "Terms",
    "Update",
    "WeightedBatch",
]
