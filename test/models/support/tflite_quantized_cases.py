"""Models that between them use every quantized TFLite operator. A case is built once for each of
its types."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import bool_, float32, int8, int16, int32, int64, uint8
from numpy.typing import DTypeLike
from tflite_cases import (
    Case,
    Random,
    moves,
    normal,
    pools,
    products,
    resizes,
    sparse,
)
from tflite_control_cases import accumulators, composite, loop, recurrent_layers, subgraph
from tflite_support import Activation, Graph, Quantized, Tensor, dtype_of, schema

# Each with the number of steps by which its results may differ from LiteRT's.
QUANTIZED_CASES: dict[str, tuple[Case, int]] = {}
Typed = Callable[[Graph, Random, DTypeLike], None]


def case(**steps: int) -> Callable[[Typed], Typed]:
    def register(build: Typed) -> Typed:
        for dtype, allowed in steps.items():
            QUANTIZED_CASES[f"{build.__name__}_{dtype}"] = partial(build, dtype=dtype), allowed  # type: ignore[call-arg]
        return build

    return register


def spanning(dtype: DTypeLike, low: float, high: float) -> Quantized:
    """The quantization of a range. That of int16 is symmetric."""
    limits = np.iinfo(dtype_of(dtype))
    if limits.bits == 16:
        return Quantized(dtype, max(-low, high) / limits.max)
    scale = (high - low) / 255
    return Quantized(dtype, scale, limits.min + round(-low / scale))


def noise(g: Graph, random: Random, kind: Quantized, *shape: int) -> Tensor:
    limits = np.iinfo(dtype_of(kind))
    return g.input(random.integers(limits.min, limits.max + 1, shape), kind)


def every_value(g: Graph, kind: Quantized, *shape: int) -> Tensor:
    limits = np.iinfo(dtype_of(kind))
    return g.input(np.linspace(limits.min, limits.max, 256).round().reshape(shape or -1), kind)


@case(int8=0, uint8=0, int16=0)
def arithmetic(g: Graph, random: Random, dtype: DTypeLike) -> None:
    """On every pair of operands."""
    x, y = (
        every_value(g, spanning(dtype, -3.1, 5.2)),
        every_value(g, spanning(dtype, -1, 0.7), -1, 1),
    )
    to = spanning(dtype, -2.9, 6.3)
    for name in ["ADD", "SUB", "MUL"]:
        g.show(name, x, y, to=to)
        g.show(name, y, x, to=to, fusedActivationFunction=Activation.RELU6)
    for name in ["RELU", "RELU6"]:
        g.show(name, x, to=to)
    g.show("LEAKY_RELU", x, to=to, alpha=0.3)
    g.show("DEQUANTIZE", x, to=float32)
    g.show("QUANTIZE", x, to=to)
    g.show("QUANTIZE", x, to=spanning(uint8 if dtype == "int8" else int8, -1.7, 4))
    halves = np.arange(-600, 600, dtype=float32) / 2 * float32(to.scale)
    g.show("QUANTIZE", g.input(halves), to=to)
    if dtype != "uint8":
        g.show("ABS", x, to=to)
    if dtype == "int16":
        return
    for name in ["RELU_0_TO_1", "RELU_N1_TO_1"]:
        g.show(name, x, to=to)
    g.show("PRELU", g.op("TILE", g.op("RESHAPE", x, [1, -1]), [256, 1]), y, to=to)
    for name in "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL".split():
        mask = g.show(name, x, y, to=bool_)
    other = g.op("RESHAPE", g.op("QUANTIZE", y, to=x.type), [-1, 1])
    g.show("MAXIMUM", x, other)
    g.show("SELECT_V2", mask, x, g.show("MINIMUM", x, other), to=x.type)
    g.show(
        "SELECT", g.op("LESS", x, g.constant(9, x.type), to=bool_), x, g.op("RELU6", x), to=x.type
    )
    if dtype == "int8":
        g.show("SQUARED_DIFFERENCE", x, y, to=spanning(dtype, 0, 30))


@case(int8=0, uint8=0)
def fixed_point_functions(g: Graph, random: Random, dtype: DTypeLike) -> None:
    for low, high in [(-0.3, 0.4), (-3.3, 4.1), (-40, 70)]:
        kind = spanning(dtype, low, high)
        g.show("HARD_SWISH", every_value(g, kind), to=spanning(dtype, max(low, -0.4), high))
        x = noise(g, random, kind, 500, 11)
        g.show("SOFTMAX", x, to=spanning(dtype, 0, 255 / 256), beta=0.9)
    x = noise(g, random, spanning(dtype, -2, 3), 40, 3, 7, 30)
    for axes in ([1, 2], [1], [-1]):
        g.show("MEAN", x, axes, to=spanning(dtype, -1.2, 2), keepDims=len(axes) > 1)
        g.show("SUM", x, axes, to=spanning(dtype, -11, 37))
    g.show("MEAN", x, [1, 2])
    g.show("SUM", x, [1])


@case(int8=1, uint8=1, int16=1)
def rounded_functions(g: Graph, random: Random, dtype: DTypeLike) -> None:
    x = every_value(g, spanning(dtype, -3.1, 4.2), 16, 16)
    other = every_value(g, spanning(dtype, -1, 9), 16, 16)
    if dtype == "int16":
        return g.output(g.op("MEAN", x, [0]), g.op("DIV", x, g.op("ABS", other), to=x.type))
    g.show("LOGISTIC", x, to=spanning(dtype, 0, 255 / 256))
    g.show("TANH", x, to=spanning(dtype, -1, 127 / 128))
    g.show("L2_NORMALIZATION", x, to=spanning(dtype, -1, 127 / 128))
    g.show("LOG_SOFTMAX", x, to=spanning(dtype, -255 / 16, 0))
    rows = g.input(random.integers(0, 128, (9, 30)), x.type, dynamic=[0])
    g.show("MEAN", rows, [0], to=spanning(dtype, -3, 5))
    g.show("GELU", x, to=spanning(dtype, -0.2, 4))
    positive = g.input(np.arange(1, 256) + np.iinfo(dtype_of(dtype)).min, spanning(dtype, 0, 5))
    # LiteRT overflows on a dividend of one or two steps.
    g.show(
        "DIV",
        g.op("SLICE", g.op("RESHAPE", x, [-1, 1]), [120, 0], [-1, 1]),
        positive,
        to=spanning(dtype, -6, 9),
    )
    if dtype == "uint8":
        g.show("CONCATENATION", x, other, to=spanning(dtype, -2, 7), axis=1)
        return resizes(g, noise(g, random, spanning(dtype, -1, 2), 2, 7, 6, 5), ["RESIZE_BILINEAR"])
    g.show("ELU", x, to=spanning(dtype, -1, 4))
    g.show("EXP", x, to=spanning(dtype, 0, 50))
    g.show("REDUCE_PROD", g.op("RESHAPE", x, [2, -1]), [0], to=spanning(dtype, -9, 9))
    for name in ["LOG", "RSQRT", "SQRT"]:
        g.show(name, positive, to=spanning(dtype, -4, 7))


@case(int16=2)
def tabulated_functions(g: Graph, random: Random, dtype: DTypeLike) -> None:
    """The steps are the errors of LiteRT's tables, between whose entries it interpolates."""
    x = every_value(g, spanning(dtype, -4, 4), 16, 16)
    for name in ["LOGISTIC", "TANH"]:
        g.show(name, x, to=Quantized(dtype, 2.0**-15))
    g.show("SOFTMAX", x, to=Quantized(dtype, 2.0**-15), beta=1.0)


@case(int8=0)
def movement(g: Graph, random: Random, dtype: DTypeLike) -> None:
    x = noise(g, random, spanning(dtype, -1, 3), 2, 6, 4, 8)
    moves(g, x)
    g.show("SHAPE", x, to=int32)
    g.show("RANK", x, to=int32)
    g.show("REDUCE_MAX", x, [1])
    g.show("REDUCE_MIN", x, [0, 3])
    g.show("ARG_MAX", x, 1, to=int32)
    g.show("ARG_MIN", x, 3, to=int32)
    g.output(*g.multiple("TOPK_V2", [x, 3], [x.type, int32]))


@case(int8=0, uint8=0, int16=0)
def images(g: Graph, random: Random, dtype: DTypeLike) -> None:
    x = noise(g, random, spanning(dtype, -2, 7), 2, 7, 6, 5)
    pools(g, x, ["AVERAGE_POOL_2D", "MAX_POOL_2D"])
    resizes(g, x, ["RESIZE_NEAREST_NEIGHBOR" if dtype == "uint8" else "RESIZE_BILINEAR"])


def small_weights(g: Graph, random: Random, shape: tuple[int, ...], axis: int | None) -> Tensor:
    scales = random.uniform(0.002, 0.006, 1 if axis is None else shape[axis]).astype(float32)
    return g.constant(random.integers(-127, 128, shape), Quantized(int8, scales, 0, axis or 0))


@case(int8=0, uint8=0, int16=1)
def convolutions(g: Graph, random: Random, dtype: DTypeLike) -> None:
    kind, to = spanning(dtype, -1.1, 2.3), spanning(dtype, -3.7, 6.2)

    def weights(shape: tuple[int, ...], axis: int) -> tuple[Tensor, Tensor]:
        if dtype == "uint8":
            kernel = g.constant(random.integers(0, 256, shape), Quantized(uint8, 0.0043, 119))
        else:
            kernel = small_weights(g, random, shape, axis)
        scales = np.multiply(kernel.stored.quantization.scale, kind.scale)
        bias = Quantized(int64 if dtype == "int16" else int32, scales)
        return kernel, g.constant(normal(random, shape[axis]) / scales, bias)

    x = noise(g, random, kind, 2, 9, 8, 6)
    products(g, x, weights, to)
    if dtype != "uint8":
        y = noise(g, random, spanning(dtype, -0.9, 0.6), 9, 5, 6)
        g.show("BATCH_MATMUL", x, y, to=to, adjY=True)


@case(int8=0)
def packed_weights(g: Graph, random: Random, dtype: DTypeLike) -> None:
    def nibbles(*shape: int) -> Tensor:
        tensor = g.constant(
            random.integers(0, 256, (np.prod(shape) + 1) // 2), Quantized(int8, 0.05)
        )
        tensor.stored.shape, tensor.stored.type = list(shape), schema.TensorType.INT4
        return tensor

    x = noise(g, random, spanning(dtype, -1, 2), 1, 5, 5, 3)
    bias = g.constant(np.zeros(5), Quantized(int32, 0.05 * 3 / 255))
    to = spanning(dtype, -3, 3)
    g.show("CONV_2D", x, nibbles(5, 3, 3, 3), bias, to=to, strideH=1, strideW=1)
    g.show("FULLY_CONNECTED", x, nibbles(5, 15), bias, to=to)
    g.show("DENSIFY", sparse(g, np.eye(4, 8, dtype=int8), 2))


@case(float32=0)
def hybrid_products(g: Graph, random: Random, dtype: DTypeLike) -> None:
    def weights(shape: tuple[int, ...], axis: int) -> tuple[Tensor, Tensor]:
        return small_weights(g, random, shape, axis), g.constant(normal(random, shape[axis]))

    x = g.input(normal(random, 2, 9, 8, 6) + 0.5)
    products(g, x, weights, dtype)
    kernel = small_weights(g, random, (5, 3, 3, 6), None)
    g.show("CONV_2D", x, kernel, normal(random, 5), strideH=1, strideW=1)
    image = g.input(normal(random, 1, 9, 8, 6) + 0.5)
    g.show("CONV_2D", image, *weights((5, 3, 3, 6), 0), strideH=1, strideW=1)
    for flag in [False, True]:
        matrix = small_weights(g, random, (6, 5), None)
        # With two batch axes, LiteRT takes the scales of the wrong rows.
        g.show(
            "BATCH_MATMUL", g.op("RESHAPE", x, [18, 8, 6]), matrix, asymmetricQuantizeInputs=flag
        )


@case(float32=0)
def hybrid_recurrent(g: Graph, random: Random, dtype: DTypeLike) -> None:
    recurrent_layers(g, random, lambda *shape: small_weights(g, random, shape, None))


@case(int8=1)
def recurrent(g: Graph, random: Random, dtype: DTypeLike) -> None:
    kind, hidden = spanning(dtype, -1.5, 2), spanning(dtype, -1, 1)

    def bias(kernel: Tensor, scale: float) -> Tensor:
        scale *= kernel.stored.quantization.scale[0]
        return g.constant(normal(random, 4) / scale, Quantized(int32, scale))

    for name, shape in [("LSTM", [2, 5]), ("UNIDIRECTIONAL_SEQUENCE_LSTM", [2, 3, 5])]:
        weights = [small_weights(g, random, (4, width), None) for width in [5] * 4 + [4] * 4]
        biases = [bias(kernel, 3.5 / 255) for kernel in weights[:4]]
        states = [g.variable([2, 4], hidden), g.variable([2, 4], Quantized(int16, 2.0**-11))]
        operands = [*weights, *[None] * 3, *biases, None, None, *states, *[None] * 4]
        x = noise(g, random, kind, *shape)
        g.show(name, x, *operands, to=hidden, fusedActivationFunction=Activation.TANH)
        inner = [g.tensor(each, [0]) for each in [Quantized(int16, 2.0**-12)] * 4 + [hidden]]
        g.stored.operators[-1].intermediates = [tensor.index for tensor in inner]

    over_time = g.constant(random.integers(-999, 999, (8, 3)), Quantized(int16, 1e-3))
    operands = [small_weights(g, random, (8, 5), None), over_time, bias(over_time, 2e-4)]
    state = g.variable([2, 24], Quantized(int16, 2e-4))
    x = noise(g, random, kind, 2, 5)
    g.show("SVDF", x, *operands, state, rank=2, fusedActivationFunction=Activation.RELU)


@case(int8=0)
def variables(g: Graph, random: Random, dtype: DTypeLike) -> None:
    accumulators(g, noise(g, random, spanning(dtype, -3, 4), 3))


@case(int8=0)
def subgraphs(g: Graph, random: Random, dtype: DTypeLike) -> None:
    x = noise(g, random, spanning(dtype, -3, 4), 5)
    square = subgraph(g, [x], lambda s, x: [s.op("MUL", x, x)])
    _, last = loop(
        g,
        [g.constant(0), x],
        lambda s, i, x: s.op("LESS", i, 2, to=bool_),
        lambda s, i, x: [s.op("ADD", i, 1), composite(s, x, square)],
    )
    g.output(last)
