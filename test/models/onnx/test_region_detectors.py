"""torchvision's R-CNNs, with their post-processing and any size of image, against ONNX Runtime."""

from functools import partial

import numpy as np
import pytest
from loaded_model import LoadedModel
from onnx_support import assert_same, open_session
from pretrained import fetch

pytestmark = pytest.mark.pretrained


def export(name, path):
    import torch_exports

    image = np.random.default_rng(0).random((3, 120, 160), np.float32)
    network = torch_exports.region_detector(name)
    axes = {"image": {1: "height", 2: "width"}}
    torch_exports.export(network, {"image": image}, [], axes, False, path)


@pytest.mark.parametrize(
    "name",
    ["fasterrcnn_mobilenet_v3_large_320_fpn", "maskrcnn_resnet50_fpn", "keypointrcnn_resnet50_fpn"],
)
def test_one_object_finds_the_same_in_images_of_any_size(name, tmp_path):
    path = fetch(name, partial(export, name))
    compiled, session = LoadedModel(path, tmp_path), open_session(path)
    for size in [(150, 130), (97, 240), (311, 305)]:
        image = np.random.default_rng(size).random((3, *size), np.float32)
        expected = session.run(None, {"image": image})
        assert len(expected[0]) > 0
        assert_same(compiled(image), expected, 1e-3)
