"""Techniques that `Combined` adds to a method, alone or together."""

from mmuda.methods.addons.base import AddOn
from mmuda.methods.addons.class_confusion import ClassConfusion
from mmuda.methods.addons.class_mix import ClassMix
from mmuda.methods.addons.feature_distance import FeatureDistance
from mmuda.methods.addons.fourier import FourierStyle, RobustEntropy
from mmuda.methods.addons.masking import MaskedConsistency
from mmuda.methods.addons.spectrum import SpectrumStyle
from mmuda.methods.addons.weak_to_strong import WeakToStrong

__all__ = [
    "AddOn",
    "ClassConfusion",
    "ClassMix",
    "FeatureDistance",
    "FourierStyle",
    "MaskedConsistency",
    "RobustEntropy",
    "SpectrumStyle",
    "WeakToStrong",
]
