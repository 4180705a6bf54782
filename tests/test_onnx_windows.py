"""An ONNX file must not rescale the images of a model that keeps their scale."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mmuda.deploy.onnx_predictor import OnnxPredictor
from mmuda.deploy.preparation import Preparation
from mmuda.io.scaling import Scaling
from mmuda.models.windows import Windows
from mmuda.runs.input_spec import InputSpec
from mmuda.utils.errors import UserError

SIZE = (32, 48)


def brightest_colour(given):
    assert given.shape[2:] == SIZE
    return torch.from_numpy(given)


FILE = SimpleNamespace(
    task="segmentation",
    classes=["red", "green", "blue"],
    palette=None,
    meta={},
    label_table=None,
    input_spec=InputSpec(
        (0,) * 3, (1,) * 3, windows=Windows((16, 16), (8, 8)), image_sides=(900, 900)
    ),
    size=SIZE,
    logits=brightest_colour,
)


@pytest.mark.parametrize("size", [SIZE, (20, 30), (20, 100), (70, 100)])
def test_an_image_of_any_size_keeps_its_pixels(size):
    ids = np.random.default_rng(0).integers(3, size=size)
    image = np.random.default_rng(1).integers(100, size=(*size, 3), dtype=np.uint8)
    np.put_along_axis(image, ids[..., None], image.max(2, keepdims=True) + 1, 2)
    predictor = OnnxPredictor(FILE)
    np.testing.assert_array_equal(predictor.segment(image), ids)
    assert predictor.size_warning(size) is None


def test_another_tile_is_refused():
    with pytest.raises(UserError, match="only tiles of 48x32"):
        OnnxPredictor(FILE, tile=(64, 64))


@pytest.mark.parametrize("size", [(32, 40), (21, 30), (23, 57), (70, 9)])
def test_the_graph_resizes_by_the_same_factor_as_predict(size):
    spec = InputSpec((0,) * 3, (1,) * 3, scaling=Scaling(frame=(32, 40)), size=(48, 48))
    image = np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)
    prepare = Preparation(spec)
    in_graph = prepare(torch.from_numpy(image)[None])
    torch.testing.assert_close(in_graph, prepare.of_image(image), atol=2, rtol=0)


def test_a_file_of_one_deep_band_takes_grey_and_refuses_colour():
    scaling = Scaling("uint16", 1, (1,), (0,), (4000,))
    spec = InputSpec((0,) * 3, (1,) * 3, scaling=scaling)

    def above_half(given):
        return torch.from_numpy(given - 2000).permute(0, 3, 1, 2) * torch.arange(3).view(3, 1, 1)

    file = SimpleNamespace(**vars(FILE) | dict(input_spec=spec, size=None, logits=above_half))
    image = np.random.default_rng(0).choice(np.uint16([1000, 3000]), (*SIZE, 3))
    grey = image[..., :1].repeat(3, 2)
    np.testing.assert_array_equal(OnnxPredictor(file).segment(grey), 2 * (image[..., 0] > 2000))
    with pytest.raises(UserError, match="takes one band, and the image is in colour"):
        OnnxPredictor(file).segment(image)
