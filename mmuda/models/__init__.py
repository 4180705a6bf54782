"""Networks. The ResNets are mmseg's own, set up in `configs/_base_/models`."""

from mmuda.models.class_heads import MLP, BCDMHead
from mmuda.models.classifier import Classifier, ImageNormaliser
from mmuda.models.deeplabv2_head import DeepLabV2Head
from mmuda.models.digit_nets import LeNet, SVHNNet
from mmuda.models.discriminator import Discriminator
from mmuda.models.segmentor import BiDecoderSegmentor
from mmuda.models.timm_backbone import TimmBackbone

__all__ = [
    "MLP",
    "BCDMHead",
    "BiDecoderSegmentor",
    "Classifier",
    "DeepLabV2Head",
    "Discriminator",
    "ImageNormaliser",
    "LeNet",
    "SVHNNet",
    "TimmBackbone",
]
