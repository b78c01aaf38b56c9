"""Models for the TFLite operators that have no subgraphs or variables, on floats and plain
integers. Each has many operators side by side, so that it takes one compilation."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import OpResolverType
from numpy import bool_, complex64, float32, int32, int64
from tflite_support import SAME, VALID, Activation, Graph, Quantized, Tensor, Type, schema

Random = np.random.Generator
Case = Callable[[Graph, Random], None]
CASES: dict[str, Case] = {}


def case(build: Case) -> Case:
    CASES[build.__name__] = build
    return build


def normal(random: Random, *shape: int, scale: float = 1.0) -> np.ndarray:
    return random.normal(0, scale, shape).astype(float32)


@case
def elementwise(g: Graph, random: Random) -> None:
    x, y = g.input(normal(random, 3, 1, 7, scale=3)), g.input(normal(random, 5, 1))
    positive = g.input(random.uniform(0.1, 4, (3, 7)).astype(float32))
    for name in "ABS CEIL COS EXP FLOOR NEG ROUND SIGN SIN SQUARE ZEROS_LIKE".split():
        g.show(name, x)
    for name in ["LOG", "RSQRT", "SQRT"]:
        g.show(name, positive)
    for name in "FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM SQUARED_DIFFERENCE".split():
        g.show(name, x, y)
    for name, activation in zip(["ADD", "SUB", "MUL", "DIV"], [0, 1, 2, 3], strict=True):
        g.show(name, x, y, fusedActivationFunction=activation)
    g.show("POW", positive, x)
    g.show("ATAN2", x, g.op("COS", x))
    g.show("ADD_N", x, g.op("SIN", x), x)
    z = g.input((normal(random, 5) + 1j * normal(random, 5)).astype(complex64))
    for name in ["COMPLEX_ABS", "IMAG", "REAL"]:
        g.show(name, z, to=float32)
    for kind in [int32, int64, bool_, complex64]:
        g.show("CAST", x, to=kind)


@case
def random_numbers(g: Graph, random: Random) -> None:
    """Only what does not depend on the draw. test_tflite_random.py has the distributions."""
    g.show("FLOOR", g.op("RANDOM_UNIFORM", [3, 5], to=float32))
    g.show("LESS", g.op("RANDOM_STANDARD_NORMAL", [2, 3], to=float32), 9.0, to=bool_)
    g.show("MULTINOMIAL", g.input(200 * np.eye(3, dtype=float32)), 3, to=int32)


@case
def random_bits(g: Graph, random: Random) -> None:
    for algorithm, length, kind, shape in [
        ("THREEFRY", 2, np.uint32, [3, 7]),
        ("THREEFRY", 2, int64, [9]),
        ("PHILOX", 3, int32, [2, 11]),
        ("DEFAULT", 2, np.uint64, [7]),
    ]:
        state = random.integers(0, 2**64, length, np.uint64)
        state[1] = state[1] >> 32 << 32 | 2**32 - 2  # so that the counter carries
        after, bits = g.multiple(
            "STABLEHLO_RNG_BIT_GENERATOR",
            [g.input(state)],
            [np.uint64, kind],
            algorithm=getattr(schema.RngAlgorithm, algorithm),
        )
        after.stored.shape, bits.stored.shape = [length], shape
        g.output(after, bits)


@case
def integers_and_logic(g: Graph, random: Random) -> None:
    a = g.input(random.integers(-9, 9, (4, 7), int32))
    b = g.input(random.choice([-4, -3, -1, 1, 2, 5], 7).astype(int32))
    for name in "ADD SUB MUL DIV FLOOR_DIV FLOOR_MOD BITWISE_XOR".split():
        g.show(name, a, b)
    g.show("RIGHT_SHIFT", a, [0, 1, 2, 3, 4, 5, 31])
    g.show("MEAN", a, [1])
    g.show("BITCAST", a, to=np.uint32)
    g.show("BITCAST", g.op("REVERSE_V2", g.show("BITCAST", a, to=np.int16), [1]), to=int32)
    names = "EQUAL NOT_EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL".split()
    p, _, q, *_ = (g.show(name, a, b, to=bool_) for name in names)
    g.show("LOGICAL_AND", g.show("LOGICAL_NOT", p), g.show("LOGICAL_OR", p, q))
    g.show("SELECT_V2", q, a, b, to=int32)
    g.show("SELECT", q, a, g.op("NEG", a), to=int32)
    g.show("SELECT", [True, False, False, True], a, g.op("NEG", a), to=int32)
    g.show("REDUCE_ANY", p, [1])
    g.show("REDUCE_ALL", q, [0], keepDims=True)


@case
def activations(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 2, 3, 5, 7, scale=3))
    for name in "ELU GELU HARD_SWISH L2_NORMALIZATION LOGISTIC LOG_SOFTMAX TANH".split():
        g.show(name, x)
    for name in ["RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"]:
        g.show(name, x)
    g.show("GELU", x, approximate=True)
    g.show("LEAKY_RELU", x, alpha=0.3)
    g.show("PRELU", x, normal(random, 1, 1, 7))
    g.show("SOFTMAX", x, beta=1.0)
    g.show("SOFTMAX", x, beta=0.4)
    g.show("FAKE_QUANT", x, min=-2.3, max=4.1, numBits=5)


@case
def local_response(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 2, 3, 5, 7, scale=3))
    g.show("LOCAL_RESPONSE_NORMALIZATION", x, radius=2, bias=1.5, alpha=0.2, beta=0.7)
    g.model.kernels = OpResolverType.BUILTIN  # the reference kernel is not TensorFlow's function


@case
def computed_shapes(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 3, 5, 4), dynamic=[0, 1])
    shape = g.show("SHAPE", x, to=int32)
    batch, length = (
        g.op("STRIDED_SLICE", shape, [k], [k + 1], [1], shrinkAxisMask=1) for k in (0, 1)
    )
    g.show("RANK", x, to=int32)
    g.show("SHAPE", x, to=int64)
    g.show("RESHAPE", x, g.op("PACK", batch, -1, 2, valuesCount=3))
    g.show("FILL", shape, 2.5, to=float32)
    g.show("RANGE", 1, length, 2, to=int32)
    g.show("RANGE", length, -2, -3, to=int32)
    g.show("RANGE", 0.5, 3.2, 0.4, to=float32)
    g.show("ONE_HOT", [[0, 3], [-1, 9]], length, 2.0, -1.0, to=float32, axis=1)
    g.show("BROADCAST_TO", x, g.show("BROADCAST_ARGS", shape, [2, 1, 1, 1]))
    g.show("TILE", x, g.op("PACK", 1, batch, 2, valuesCount=3))
    g.show("SLICE", x, [1, 0, 1], g.op("PACK", -1, g.op("SUB", length, 2), 2, valuesCount=3))
    g.show("MEAN", x, [1])
    rows = g.op("REDUCE_PROD", g.op("GATHER", shape, [0, 1]), [0])
    g.show("RESHAPE", x, g.op("CONCATENATION", g.op("RESHAPE", rows, [1]), [4]))


def moves(g: Graph, x: Tensor) -> None:
    """The operators that only move the elements of a [2, 6, 4, 8] tensor."""
    g.show("RESHAPE", x, [3, -1, 4])
    g.show("RESHAPE", x, newShape=[-1, 3])
    tall = g.show("EXPAND_DIMS", g.op("EXPAND_DIMS", x, 0), -2)
    g.show("SQUEEZE", tall)
    g.show("SQUEEZE", tall, squeezeDims=[-2])
    g.show("SQUEEZE", tall, squeezeDims=[-2, -2])
    g.show("TRANSPOSE", x, [2, 0, -1, 1])
    g.show("BROADCAST_TO", x, [2, 2, 6, 4, 8])
    g.show("TILE", x, [1, 2, 1, 3])
    g.show("REVERSE_V2", x, [1, 2])
    g.show("SLICE", x, [1, 2, 0, 3], [1, -1, 3, 4])
    g.show("STRIDED_SLICE", x, [1, -1, 0], [9, 0, 3], [1, -2, 2], endMask=4)
    g.show("SPACE_TO_DEPTH", x, blockSize=2)
    g.show("DEPTH_TO_SPACE", x, blockSize=2)
    batches = g.show("SPACE_TO_BATCH_ND", x, [2, 3], [[1, 1], [2, 0]])
    g.show("BATCH_TO_SPACE_ND", batches, [3, 2], [[0, 2], [1, 0]])
    g.show("CONCATENATION", x, g.op("REVERSE_V2", x, [0]), axis=-2)
    g.show("PACK", x, g.op("REVERSE_V2", x, [3]), valuesCount=2, axis=-1)
    g.output(*g.multiple("UNPACK", [x], [x.type] * 4, num=4, axis=-2))
    g.output(*g.multiple("SPLIT", [1, x], [x.type] * 3, numSplits=3))
    g.output(*g.multiple("SPLIT_V", [x, [1, -1, 2], -1], [x.type] * 3, numSplits=3))
    amounts = [[0, 1], [2, 3], [0, 0], [1, 0]]
    g.show("PAD", x, amounts)
    g.show("PADV2", x, amounts, g.constant([7], x.type))
    g.show("MIRROR_PAD", x, amounts, mode=schema.MirrorPadMode.REFLECT)
    g.show("MIRROR_PAD", x, amounts, mode=schema.MirrorPadMode.SYMMETRIC)
    g.show("FILL", [2, 3], g.constant(5, x.type))
    indices = g.input(np.array([[3, 0, 3], [1, 2, 0]], int32))
    g.show("GATHER", x, indices, axis=-2)
    g.show("GATHER", x, indices, axis=2, batchDims=1)
    g.show("GATHER_ND", x, [[[1, 5], [0, 2]], [[1, 0], [1, 5]]])
    g.show("EMBEDDING_LOOKUP", [3, 0, 11], g.op("RESHAPE", x, [12, 32]))
    starts = g.input(np.array([0, 5, -1, 2], int32))
    g.show("DYNAMIC_UPDATE_SLICE", x, g.op("SLICE", x, [0, 0, 1, 1], [2, 3, 2, 4]), starts)
    g.show("MATRIX_DIAG", x)
    g.show(
        "MATRIX_SET_DIAG", x, g.op("RESHAPE", g.op("SLICE", x, [0] * 4, [2, 6, 4, 1]), [2, 6, 4])
    )


@case
def movement(g: Graph, random: Random) -> None:
    moves(g, g.input(normal(random, 2, 6, 4, 8)))
    x = g.input(normal(random, 4, 5, 3))
    g.show("DILATE", x, [1, 3, 2], 0.5)
    g.show("BATCH_TO_SPACE_ND", g.show("SPACE_TO_BATCH_ND", x, [3], [[1, 0]]), [2], [[1, 0]])


@case
def strided_slices(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 4, 5, 6), dynamic=[1])
    subscripts: list[tuple[list[int], list[int], list[int], dict[str, Any]]] = [
        ([1, 1, 1], [3, 3, 3], [1, 2, -1], {"beginMask": 5, "endMask": 6}),
        ([-1, -2, 0], [0, 0, 0], [1, 1, 1], {"shrinkAxisMask": 3, "endMask": 4}),
        ([0, 1], [0, 5], [1, 3], {"ellipsisMask": 1}),
        ([0, 0, 0, 2], [0, 0, 0, 3], [1] * 4, {"newAxisMask": 5, "ellipsisMask": 2}),
        ([2, 0, 0], [3, 0, 0], [1] * 3, {"shrinkAxisMask": 1, "ellipsisMask": 2, "newAxisMask": 4}),
        ([-9, 9, 2], [9, -9, 2], [3, -2, 1], {}),
        ([1, 1, 2], [2, 3, 3], [1, 1, 1], {"offset": True}),
    ]
    for begin, end, strides, masks in subscripts:
        g.show("STRIDED_SLICE", x, begin, end, strides, **masks)


@case
def slices_by_data(g: Graph, random: Random) -> None:
    x, at = g.input(normal(random, 6, 5)), g.input(np.array(2, int32))
    pair = g.op("PACK", at, 1, valuesCount=2)
    g.show("SLICE", x, pair, [3, -1])
    g.show("SLICE", x, pair, [-1, 2])
    g.show("SLICE", x, [1, 1], pair)
    g.show("STRIDED_SLICE", x, pair, [0, 4], [1, 1], shrinkAxisMask=1)
    g.show("STRIDED_SLICE", x, [-1, 0], pair, [-2, 1])
    g.show("STRIDED_SLICE", x, pair, [3, 2], [2, 1], offset=True)


@case
def scatters(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 5, 3))
    g.show("SCATTER_ND", g.input(np.array([[1], [6], [1], [0], [3]], int32)), x, [7, 3], to=float32)
    g.show("SPARSE_TO_DENSE", [[0, 1], [2, 3]], [3, 4], g.input(normal(random, 2)), -1.0)
    g.show("SPARSE_TO_DENSE", [1, 4], [6], g.input(normal(random)), 0.0)
    segments = g.input(np.array([2, -1, 0, 2, 0], int32))
    for name in ["MAX", "MIN", "PROD", "SUM"]:
        g.show(f"UNSORTED_SEGMENT_{name}", x, segments, [4])
    g.show("SEGMENT_SUM", x, [0, 0, 1, 2, 2])
    g.show("SEGMENT_SUM", x, g.input(np.array([0, 1, 1, 1, 1], int32)))
    g.show("REVERSE_SEQUENCE", x, g.input(np.array([5, 0, 3], int32)), seqDim=0, batchDim=1)


@case
def reductions(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 3, 5, 7))
    for name in ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]:
        g.show(name, x, [2, 0, -1])
        g.show(name, x, 1, keepDims=True)
    g.show("SUM", x, np.zeros(0, int32))
    g.show("ARG_MAX", x, 1, to=int64)
    g.show("ARG_MIN", g.op("FLOOR", x), [-1], to=int32)
    g.output(*g.multiple("TOPK_V2", [g.op("FLOOR", x), 3], [float32, int32]))
    g.show("CUMSUM", x, 1)
    g.show("CUMSUM", x, -1, exclusive=True, reverse=True)
    g.show("BUCKETIZE", g.op("FLOOR", x), to=int32, boundaries=[-1.0, 0.0, 0.5, 2.0])
    g.show("RFFT2D", x, [4, 8], to=complex64)
    g.show("RFFT2D", g.input(normal(random, 3, 1, 200)), [1, 256], to=complex64)


@case
def selection(g: Graph, random: Random) -> None:
    x = g.input(random.integers(-2, 3, (4, 5), int32))
    places = g.show("WHERE", g.op("GREATER", x, 0, to=bool_), to=int64)
    g.show("GATHER_ND", x, places)
    g.output(*g.multiple("UNIQUE", [g.op("RESHAPE", x, [-1])], [int32, int32]))
    corners = random.uniform(0, 1, (30, 2)).astype(float32)
    boxes, scores = np.hstack([corners, corners + 0.5]), random.uniform(0, 1, 30).astype(float32)
    # The overlap of these two is the threshold itself.
    boxes[:2], scores[:2] = [[3, 3, 4, 7], [3, 3, 4, 4]], [2, 1.5]
    inputs = [g.input(boxes), g.input(scores)]
    g.output(*g.multiple("NON_MAX_SUPPRESSION_V4", [*inputs, 20, 0.25, 0.3], [int32, int32]))
    outputs = [int32, float32, int32]
    g.output(*g.multiple("NON_MAX_SUPPRESSION_V5", [*inputs, 4, 0.25, 0.1, 0.0], outputs))


# Padding, strides, dilations and a fused activation.
WINDOWS = [
    (SAME, (1, 1), (1, 1), Activation.NONE),
    (SAME, (2, 3), (1, 1), Activation.RELU),
    (VALID, (2, 1), (1, 2), Activation.RELU6),
    (SAME, (1, 2), (3, 2), Activation.RELU_N1_TO_1),
]

Weights = Callable[[tuple[int, ...], int], tuple[Tensor, Tensor]]


def products(g: Graph, x: Tensor, weights: Weights, to: Type) -> None:
    """Of a [2, 9, 8, 6] tensor. `weights` makes a filter and its bias, given its output axis."""
    for padding, (stride_h, stride_w), (dilation_h, dilation_w), activation in WINDOWS:
        options = {"padding": padding, "strideH": stride_h, "strideW": stride_w}
        options["fusedActivationFunction"] = activation
        dilated = options | {"dilationHFactor": dilation_h, "dilationWFactor": dilation_w}
        g.show("CONV_2D", x, *weights((11, 3, 2, 6), 0), to=to, **dilated)
        multiplier = 1 + activation % 2
        operands = weights((1, 2, 3, 6 * multiplier), 3)
        g.show("DEPTHWISE_CONV_2D", x, *operands, to=to, depthMultiplier=multiplier, **dilated)
        extra = (1, 2) if padding == VALID else (1 - stride_h, 0)
        shape = [2, 9 * stride_h + extra[0], 8 * stride_w + extra[1], 5]
        kernel, bias = weights((5, 3, 3, 6), 0)
        g.show("TRANSPOSE_CONV", shape, kernel, x, bias, to=to, **options)
    g.show("CONV_2D", x, *weights((4, 1, 1, 3), 0), to=to, strideH=1, strideW=1)
    g.show("FULLY_CONNECTED", x, *weights((13, 48), 0), to=to, fusedActivationFunction=1)
    kernel, _ = weights((5, 6), 0)
    g.show("FULLY_CONNECTED", x, kernel, None, to=to, keepNumDims=True, asymmetricQuantizeInputs=1)


@case
def convolutions(g: Graph, random: Random) -> None:
    def weights(shape: tuple[int, ...], axis: int) -> tuple[Tensor, Tensor]:
        return g.constant(normal(random, *shape)), g.constant(normal(random, shape[axis]))

    products(g, g.input(normal(random, 2, 9, 8, 6)), weights, float32)


@case
def volumes_and_matrices(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 1, 5, 6, 7, 3))
    steps = {"strideD": 2, "strideH": 1, "strideW": 3, "dilationHFactor": 2}
    for padding, shape in [(SAME, [1, 9, 6, 21, 4]), (VALID, [1, 10, 10, 21, 4])]:
        bias = normal(random, 4)
        g.show("CONV_3D", x, normal(random, 2, 3, 2, 3, 4), bias, padding=padding, **steps)
        kernel = normal(random, 2, 3, 2, 4, 3)
        g.show("CONV_3D_TRANSPOSE", shape, kernel, x, bias, padding=padding, **steps)
    a, b = g.input(normal(random, 2, 1, 5, 5)), g.input(normal(random, 3, 5, 5))
    for left, right in product([False, True], repeat=2):
        g.show("BATCH_MATMUL", a, b, adjX=left, adjY=right)


def pools(g: Graph, x: Tensor, names: list[str]) -> None:
    for name, (padding, (stride_h, stride_w), _, activation) in product(names, WINDOWS[1:]):
        options = {"padding": padding, "strideH": stride_h, "strideW": stride_w}
        g.show(
            name, x, filterHeight=3, filterWidth=2, fusedActivationFunction=activation, **options
        )


def resizes(g: Graph, x: Tensor, names: list[str]) -> None:
    """Of a tensor that is 7 by 6."""
    for name, size in product(names, [[14, 11], [1, 4]]):
        g.show(name, x, size)
        g.show(name, x, size, alignCorners=True)
        g.show(name, x, size, halfPixelCenters=True)


@case
def images(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 2, 7, 6, 5))
    pools(g, x, ["AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"])
    resizes(g, x, ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])


@case
def dynamic_images(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 2, 7, 6, 3), dynamic=[0, 1, 2])
    window = {"padding": SAME, "strideH": 2, "strideW": 2}
    y = g.show("CONV_2D", x, normal(random, 4, 3, 3, 3), normal(random, 4), **window)
    g.show("AVERAGE_POOL_2D", y, filterHeight=3, filterWidth=3, **window)
    shape = g.op("SHAPE", x, to=int32)
    g.show("TRANSPOSE_CONV", shape, normal(random, 3, 3, 3, 4), y, to=float32, **window)
    size = g.op("SLICE", shape, [1], [2])
    g.show("RESIZE_BILINEAR", y, size, halfPixelCenters=True)
    g.show("RESIZE_NEAREST_NEIGHBOR", y, size)


def sparse(g: Graph, dense: np.ndarray, block: int) -> Tensor:
    """A matrix as compressed rows of blocks that are 1 by `block`."""
    blocks = dense.reshape(len(dense), -1, block)
    rows, columns = np.nonzero(blocks.any(axis=2))
    tensor = g.constant(blocks[rows, columns])
    kinds = schema.SparseIndexVector
    compressed = schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR,
        0,
        kinds.Uint16Vector,
        schema.Uint16VectorT(np.searchsorted(rows, range(len(dense) + 1)).tolist()),
        kinds.Uint8Vector,
        schema.Uint8VectorT(columns.tolist()),
    )
    levels = [schema.DimensionMetadataT(0, len(dense)), compressed]
    levels += [schema.DimensionMetadataT(0, block)] * (block > 1)
    tensor.stored.shape = list(dense.shape)
    tensor.stored.sparsity = schema.SparsityParametersT(
        list(range(len(levels))), [1] * (block > 1), levels
    )
    return tensor


@case
def stored_weights(g: Graph, random: Random) -> None:
    x = g.input(normal(random, 3, 12))
    halves = g.constant(normal(random, 5, 12).astype(np.float16))
    g.show("FULLY_CONNECTED", x, g.op("DEQUANTIZE", halves, to=float32), None)
    kind = Quantized(np.int8, random.uniform(0.01, 0.1, 5))
    small = g.constant(random.integers(-127, 128, (5, 12)), kind)
    g.show("FULLY_CONNECTED", x, g.op("DEQUANTIZE", small, to=float32), None)
    g.show("EMBEDDING_LOOKUP", g.input(np.array([4, 0, 4], int32)), small, to=float32)
    for block in (1, 4):
        mask = random.random((5, 12 // block)).repeat(block, axis=1) < 0.4
        g.show("DENSIFY", sparse(g, normal(random, 5, 12) * mask, block))
