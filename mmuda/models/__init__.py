"""Networks, as set up in `configs/_base_/models`."""

from mmuda.models.backbones.digit_nets import LeNet, SVHNNet
from mmuda.models.backbones.dinov2 import DINOv2
from mmuda.models.backbones.resnet import ResNet
from mmuda.models.backbones.timm_backbone import TimmBackbone, TimmMaps
from mmuda.models.classifiers.classifier import Classifier
from mmuda.models.classifiers.heads import MLP, AFNBottleneck, BCDMHead
from mmuda.models.decode_heads.alda_head import ALDAHead
from mmuda.models.decode_heads.cdd_head import CDDHead
from mmuda.models.decode_heads.daformer_head import DAFormerHead
from mmuda.models.decode_heads.deeplabv2_head import DeepLabV2Head
from mmuda.models.discriminator import Discriminator, MapDiscriminator
from mmuda.models.inference import predict_logits
from mmuda.models.necks.detail_neck import DetailNeck
from mmuda.models.necks.native_neck import NativeNeck
from mmuda.models.necks.unet_neck import UNetNeck
from mmuda.models.own.wrappers import OwnClassifier, OwnSegmentor
from mmuda.models.preprocessors import ImageNormaliser, SegDataPreProcessor
from mmuda.models.protocol import Adaptable
from mmuda.models.segmentors.bi_decoder import BiDecoderSegmentor
from mmuda.models.segmentors.tta import SegTTAModel
from mmuda.models.segmentors.two_scales import TwoScaleSegmentor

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
