"""Networks, as set up in `configs/_base_/models`."""

from mmuda.models.class_heads import MLP, AFNBottleneck, BCDMHead
from mmuda.models.classifier import Classifier
from mmuda.models.daformer_head import DAFormerHead
from mmuda.models.decode_heads.alda_head import ALDAHead
from mmuda.models.decode_heads.cdd_head import CDDHead
from mmuda.models.deeplabv2_head import DeepLabV2Head
from mmuda.models.detail_neck import DetailNeck
from mmuda.models.digit_nets import LeNet, SVHNNet
from mmuda.models.dinov2 import DINOv2
from mmuda.models.discriminator import Discriminator, MapDiscriminator
from mmuda.models.inference import predict_logits
from mmuda.models.native_neck import NativeNeck
from mmuda.models.own.wrappers import OwnClassifier, OwnSegmentor
from mmuda.models.preprocessors import ImageNormaliser, SegDataPreProcessor
from mmuda.models.protocol import Adaptable
from mmuda.models.resnet import ResNet
from mmuda.models.segmentor import BiDecoderSegmentor
from mmuda.models.timm_backbone import TimmBackbone, TimmMaps
from mmuda.models.tta import SegTTAModel
from mmuda.models.two_scales import TwoScaleSegmentor
from mmuda.models.unet_neck import UNetNeck

__all__ = [
    "MLP",
    "AFNBottleneck",
    "ALDAHead",
    "Adaptable",
    "BCDMHead",
    "BiDecoderSegmentor",
    "CDDHead",
    "Classifier",
    "DAFormerHead",
    "DINOv2",
    "DeepLabV2Head",
    "DetailNeck",
    "Discriminator",
    "ImageNormaliser",
    "LeNet",
    "MapDiscriminator",
    "NativeNeck",
    "OwnClassifier",
    "OwnSegmentor",
    "ResNet",
    "SVHNNet",
    "SegDataPreProcessor",
    "SegTTAModel",
    "TimmBackbone",
    "TimmMaps",
    "TwoScaleSegmentor",
    "UNetNeck",
    "predict_logits",
]
