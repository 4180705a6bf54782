"""The backbones of ALDA's digit experiments."""

from torch import Tensor, nn

from mmuda.registry import MODELS


def _conv(inputs: int, outputs: int, size: int, padding: int = 0) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, padding=padding), nn.BatchNorm2d(outputs), nn.ReLU()]


@MODELS.register_module()
class LeNet(nn.Sequential):
    """For 28×28 grey images."""

    out_channels = 256

    def __init__(self) -> None:
        conv, norm, relu = _conv(1, 32, 5)
        super().__init__(
            *(conv, norm, nn.MaxPool2d(2), relu),
            *_conv(32, 64, 3),
            *_conv(64, 64, 3),
            nn.MaxPool2d(2),
            nn.Dropout2d(0.5),
            nn.Flatten(),
            nn.Linear(1024, self.out_channels),
            nn.ReLU(),
        )


@MODELS.register_module()
class SVHNNet(nn.Sequential):
    """For 32×32 colour images.

    Args:
        padded: as the released code, pad the 1×1 convolutions and pool only the top left 6×6 of
            the 10×10 map that results. Otherwise the pool covers the whole image.
    """

    out_channels = 128

    def __init__(self, padded: bool = True) -> None:
        layers: list[nn.Module] = []
        for inputs, width in ((3, 128), (128, 256)):
            for channels in (inputs, width, width):
                layers += _conv(channels, width, 3, padding=1)
            layers += [nn.MaxPool2d(2), nn.Dropout2d(0.5)]
        layers += _conv(256, 512, 3)
        layers += _conv(512, 256, 1, int(padded)) + _conv(256, self.out_channels, 1, int(padded))
        super().__init__(*layers, nn.AvgPool2d(6))

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images).flatten(1)
