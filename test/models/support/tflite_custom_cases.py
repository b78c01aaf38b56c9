"""Models for the custom operators that LiteRT runs."""

import struct
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from flatbuffers import flexbuffers
from numpy import float32
from tflite_cases import Case, Random, normal
from tflite_support import Graph, Quantized, Tensor, Type

CUSTOM_CASES: dict[str, Case] = {}
# MediaPipe's options number the paddings as LiteRT's C interface does.
SAME, VALID = 1, 2


def case(build: Case) -> Case:
    CUSTOM_CASES[build.__name__] = build
    return build


def custom(
    g: Graph,
    name: str,
    inputs: Sequence[Any],
    shapes: Sequence[Sequence[int]],
    options: dict[str, Any] | Sequence[int],
    kind: Type = float32,
) -> list[Tensor]:
    """The options are a FlexBuffers map, or else a structure of integers. XNNPACK, which alone
    runs some of these operators, needs the `shapes` of their outputs."""
    g.model.kernels = OpResolverType.AUTO
    results = g.multiple(name, inputs, [kind] * len(shapes))
    g.stored.operators[-1].customOptions = list(
        flexbuffers.Dumps(options)
        if isinstance(options, dict)
        else struct.pack(f"<{len(options)}i", *options)
    )
    for result, shape in zip(results, shapes, strict=True):
        result.stored.shape = list(shape)
    return results


def make_anchors(random: Random, count: int) -> np.ndarray:
    return np.hstack([random.uniform(0, 1, (count, 2)), random.uniform(0.2, 0.6, (count, 2))])


def detect(g: Graph, inputs: Sequence[Any], kind: Type = float32, **changes: Any) -> None:
    options = {
        "max_detections": 10,
        "max_classes_per_detection": 1,
        "num_classes": 3,
        "nms_score_threshold": 0.1,
        "nms_iou_threshold": 0.4,
        "y_scale": 10.0,
        "x_scale": 8.0,
        "h_scale": 5.0,
        "w_scale": 4,
    }
    g.output(*custom(g, "TFLite_Detection_PostProcess", inputs, [()] * 4, options | changes, kind))


# In these two, every entry of the outputs is one that LiteRT fills.
@case
def detection(g: Graph, random: Random) -> None:
    with_keypoints = g.input(normal(random, 1, 150, 6))
    scores = g.input(random.uniform(0, 1, (1, 150, 4)).astype(float32))
    inputs = [with_keypoints, scores, make_anchors(random, 150).astype(float32)]
    detect(g, inputs)
    detect(g, inputs, num_classes=4, max_classes_per_detection=3, use_regular_nms=False)
    detect(g, inputs, use_regular_nms=True, max_detections=50, nms_iou_threshold=1.0)
    detect(g, inputs, use_regular_nms=True, detections_per_class=2)
    detect(g, inputs, use_regular_nms=True, nms_score_threshold=2.0)


@case
def detection_of_bytes(g: Graph, random: Random) -> None:
    """Many scores are equal, and some equal the threshold. Converters declared the outputs as
    quantized, but they are not."""
    codes, levels = Quantized(np.uint8, 0.02, 120), Quantized(np.uint8, 1 / 16)
    inputs = [
        g.input(random.integers(0, 256, (1, 90, 4)), codes),
        g.input(random.integers(0, 16, (1, 90, 4)), levels),
        g.constant(make_anchors(random, 90) * 200, Quantized(np.uint8, 1 / 200)),
    ]
    detect(g, inputs, kind=levels)
    detect(g, inputs, use_regular_nms=True, max_detections=40, nms_score_threshold=14 / 16)


@case
def transposed_convolution_with_bias(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 2, 5, 4, 3))
    for padding, window, strides, size in [
        (SAME, (2, 2), (2, 2), (10, 8)),
        (SAME, (4, 3), (2, 2), (10, 8)),
        (SAME, (4, 3), (2, 3), (9, 11)),
        (SAME, (3, 3), (1, 1), (5, 4)),
        (VALID, (3, 2), (2, 3), (11, 11)),
        (VALID, (3, 2), (2, 3), (12, 13)),
    ]:
        inputs = [x, normal(random, 5, *window, 3), normal(random, 5)]
        fields = [padding, *strides[::-1]]
        g.output(*custom(g, "Convolution2DTransposeBias", inputs, [(2, *size, 5)], fields))


@case
def pooling_with_positions(g: Graph, random: Random) -> None:
    x = g.input(random.integers(-5, 2, (2, 7, 8, 3)).astype(float32))
    for padding, (height, width) in product([SAME, VALID], [(2, 2), (2, 3), (3, 5)]):
        rounded = np.ceil if padding == SAME else np.floor
        shape = (2, int(rounded(7 / height)), int(rounded(8 / width)), 3)
        fields = [width, height, width, height, 0, 0, 0, 0, 0]
        pooled = custom(g, "MaxPoolingWithArgmax2D", [x], [shape] * 2, [padding, *fields])
        whole = (2, shape[1] * height, shape[2] * width, 3)
        g.output(*pooled, *custom(g, "MaxUnpooling2D", pooled, [whole], [VALID, *fields]))


def listen(g: Graph, signal: Tensor, size: int, stride: int, is_squared: bool = True) -> Tensor:
    options = {"window_size": size, "stride": stride, "magnitude_squared": is_squared}
    return custom(g, "AudioSpectrogram", [signal], [()], options)[0]


@case
def audio(g: Graph, random: Random) -> None:
    signal = g.input(normal(random, 1500, 2))
    g.output(listen(g, signal, 64, 100), listen(g, signal, 25, 7, False))
    g.output(listen(g, signal, 2000, 1), power := listen(g, signal, 480, 160))
    for rate, low, high, bands, count in [
        ([16000], 20, 4000, 40, 13),
        (g.input(np.array([22050], np.int32)), 125.5, 7600.0, 32, 32),
        ([8000], 0, 4000, 200, 10),
    ]:
        options = {
            "lower_frequency_limit": low,
            "upper_frequency_limit": high,
            "filterbank_channel_count": bands,
            "dct_coefficient_count": count,
        }
        g.output(*custom(g, "Mfcc", [power, rate], [()], options))


@case
def quantizers(g: Graph, random: Random) -> None:
    for shape, size in [((3, 24), 8), ((2, 3, 512), 256), ((1, 8192), 8192)]:
        x, options = g.input(normal(random, *shape)), {"hadamard_size": size}
        g.output(*custom(g, "aeq.hadamard_rotation", [x], [shape], options))
    steps = g.input(random.integers(-128, 128, (4, 5)), Quantized(np.int8, 0.01, 3))
    limits = {"tolerance": 5.0, "log_if_failed": False}
    inputs = [steps, g.input(normal(random, 4, 5))]
    g.output(*custom(g, "NumericVerify", inputs, [(4, 5)], limits))
