"""Networks. The ResNets are mmseg's own, set up in `configs/_base_/models`."""

from mmuda.models.deeplabv2_head import DeepLabV2Head
from mmuda.models.segmentor import BiDecoderSegmentor

__all__ = ["BiDecoderSegmentor", "DeepLabV2Head"]
