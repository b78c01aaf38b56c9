"""Small graphs that compilers are known to get wrong, with results worked out from the spec."""

import numpy as np
import onnx
import pytest
from onnx_support import assert_same, each_engine, parse, run

NAN, INF, LOWEST, HIGHEST = np.nan, np.inf, -(2**31), 2**31 - 1


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)


# opset, graph, inputs, outputs
PITFALLS = {
    "both operands broadcast": (
        14,
        "(float[1, N] a, float[N, 1] b) => (float[N, N] y) { y = Sub(a, b) }",
        [f32([[1, 2]]), f32([[10], [20]])],
        [f32([[-9, -8], [-19, -18]])],
    ),
    "empty piece of a concat": (
        9,
        "(float[0] e, float[2] a) => (float[2] y) { y = Concat<axis = 0>(e, a, e) }",
        [f32([]), f32([1, 2])],
        [f32([1, 2])],
    ),
    "nested concat": (
        11,
        """(float[1] a, float[2] b, float[1] c) => (float[5] y, float[3] t) {
          t = Concat<axis = 0>(b, c)  y = Concat<axis = -1>(a, t, a) }""",
        [f32([1]), f32([2, 3]), f32([4])],
        [f32([1, 2, 3, 4, 1]), f32([2, 3, 4])],
    ),
    "split across the seam of a concat": (
        13,
        """(float[3, 2] a, float[3, 1] b) => (float[1, 3] p, float[2, 3] q) <int64[2] s = {1, 2}> {
          c = Concat<axis = 1>(a, b)  p, q = Split<axis = 0>(c, s) }""",
        [f32([[1, 2], [4, 5], [7, 8]]), f32([[3], [6], [9]])],
        [f32([[1, 2, 3]]), f32([[4, 5, 6], [7, 8, 9]])],
    ),
    "integer edges": (
        14,
        """(int32[4] a, int32[4] b) => (int32[4] q, int32[4] r, int32[4] s) {
          q = Div(a, b)  r = Mod(a, b)  s = Add(a, b) }""",
        [i32([-7, LOWEST, 5, HIGHEST]), i32([2, -1, 0, 1])],
        [i32([-3, LOWEST, 0, HIGHEST]), i32([1, 0, 0, 0]), i32([-5, HIGHEST, 5, LOWEST])],
    ),
    "NaN in min, max and relu": (
        13,
        """(float[3] x) => (float[3] p, float[3] q, float[3] r) <float[1] k = {10}> {
          p = Min(x, k)  q = Max(k, x)  r = Relu(x) }""",
        [f32([NAN, -INF, 20])],
        [f32([NAN, -INF, 10]), f32([NAN, 10, 20]), f32([NAN, 0, 20])],
    ),
    "names that are no identifiers": (
        13,
        """(float[1] "x:0", float[1] "a-b", float[1] "a--b", float[1] "int") => (float[4] "27") {
          "27" = Concat<axis = 0>("x:0", "a-b", "a--b", "int") }""",
        [f32([1]), f32([2]), f32([3]), f32([4])],
        [f32([1, 2, 3, 4])],
    ),
    "outputs that are inputs, constants or each other": (
        18,
        """(float x) => (float c, float x, float y, float z) {
          c = Constant<value_float = 7.0>()  y = Neg(x)  z = Identity(y) }""",
        [f32(3)],
        [f32(7), f32(3), f32(-3), f32(-3)],
    ),
    "power of a negative base": (
        15,
        "(float[4] x, float[4] e) => (float[4] y) { y = Pow(x, e) }",
        [f32([-2, -2, -4, 0]), f32([3, -2, 0.5, 0])],
        [f32([-8, 0.25, NAN, 1])],
    ),
    "slices to the limits of int64": (
        11,
        """(float[5] x) => (float[2] odd, float[3] back)
          <int64[1] one = {1}, int64[1] two = {2}, int64[1] down = {-2}, int64[1] axis = {0},
           int64[1] high = {9223372036854775807}, int64[1] low = {-9223372036854775808}> {
          odd = Slice(x, one, high, axis, two)  back = Slice(x, high, low, axis, down) }""",
        [f32([0, 1, 2, 3, 4])],
        [f32([1, 3]), f32([4, 2, 0])],
    ),
    "softmax flattens before opset 13": (
        11,
        "(float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax(x) }",
        [np.log(f32([[[1, 2], [3, 4]]]))],
        [f32([[[0.1, 0.2], [0.3, 0.4]]])],
    ),
    "zero padding is not a pool's padding": (
        19,
        """(float[1, 1, 2] x) => (float[1, 1, 3] y, float[1, 1, 3] z)
          <int64[6] s = {0, 0, 1, 0, 0, 1}> {
          p = Pad(x, s)  y = MaxPool<kernel_shape = [2]>(p)
          z = MaxPool<kernel_shape = [2], pads = [1, 1]>(x) }""",
        [f32([[[-1, -2]]])],
        [f32([[[0, -1, 0]]]), f32([[[-1, -1, -2]]])],
    ),
    "no overflow on the way to a finite result": (
        18,
        """(float[2] x, float16[4] h) => (float[2] s, float[1] l, float16[1] m) {
          s = Softplus(x)  l = ReduceLogSumExp(x)  m = ReduceMean(h) }""",
        [f32([1000, -1000]), np.full(4, 60000, np.float16)],
        [f32([1000, 0]), f32([1000]), np.full(1, 60000, np.float16)],
    ),
    "a window that leaves the axis in a loop": (
        21,
        """(float[5] x) => (y)
          <int64 n = {4}, bool t = {1}, int64[1] two = {2}, int64[1] back = {-3}> {
          y = Loop<body = b (int64 i, bool c) => (bool d, float s) {
            step = Mul(i, two)  start = Add(step, back)  end = Add(start, two)
            w = Slice(x, start, end)  s = ReduceSum<keepdims = 0>(w)  d = Identity(c) }>(n, t) }""",
        [f32([1, 2, 4, 8, 16])],
        [f32([12, 0, 6, 24])],
    ),
    "branches with extents of their own": (
        17,
        """(bool c, float[n] a, float[m] b) => (y) {
          y = If<then_branch = t () => (p) { p = Relu(a) },
                 else_branch = e () => (q) { q = Neg(b) }>(c) }""",
        [np.array(False), f32([1, 2]), f32([3, 4, 5])],
        [f32([-3, -4, -5])],
    ),
    "unpooling to an odd size": (
        21,
        """(float[1, 1, 3, 3] x) => (y) {
          p, i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)  s = Shape(x)
          y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(p, i, s) }""",
        [f32([[[[1, 2, 9], [4, 3, 9], [9, 9, 9]]]])],
        [f32([[[[0, 0, 0], [4, 0, 0], [0, 0, 0]]]])],
    ),
    "a NaN in a transposed convolution": (
        21,
        "(float[1, 1, 3] x, float[1, 1, 3] w) => (y) { y = ConvTranspose<strides = [2]>(x, w) }",
        [f32([[[1, NAN, 2]]]), f32([[[1, 2, 3]]])],
        [f32([[[1, 2, NAN, NAN, NAN, 4, 6]]])],
    ),
    "Clip without bounds keeps to finite numbers": (
        13,
        "(float[2] x) => (y) { y = Clip(x) }",
        [f32([INF, -INF])],
        [f32([np.finfo("f").max, np.finfo("f").min])],
    ),
    "an odd exponent that f16 cannot hold": (
        21,
        "(float16[2] x, int64[2] n) => (y) { y = Pow(x, n) }",
        [np.float16([-1, -1]), np.int64([4097, 2**40 + 1])],
        [np.float16([-1, -1])],
    ),
    "the mean of large integers": (
        13,
        "(int32[4] x) => (y) { y = ReduceMean(x) }",
        [i32([HIGHEST - 7] * 4)],
        [i32([HIGHEST - 7])],
    ),
    "a computed 0 copies an extent": (
        20,
        """(float[2, 3, n] x) => (y) <int64[1] rest = {-1}> {
          last = Shape<start = 2>(x)  shape = Concat<axis = 0>(rest, last)
          y = Reshape(x, shape) }""",
        [np.zeros((2, 3, 0), np.float32)],
        [np.zeros((0, 3), np.float32)],
    ),
    "batch statistics in opset 9": (
        9,
        """(float[2, 1] x, float[1] one, float[1] zero) => (y, m) {
          y, m, v, a, b = BatchNormalization<epsilon = 0.0, momentum = 0.5>
            (x, one, zero, zero, one) }""",
        [f32([[2], [6]]), f32([1]), f32([0])],
        [f32([[-1], [1]]), f32([2])],
    ),
}


@each_engine
@pytest.mark.parametrize("operands", ["inputs", "constants"])
@pytest.mark.parametrize("name", PITFALLS)
def test_pitfall(name, operands, engine, tmp_path):
    opset, text, inputs, expected = PITFALLS[name]
    model = parse(text, opset)
    if operands == "constants":
        for declared, value in zip(model.graph.input, inputs, strict=True):
            model.graph.initializer.append(onnx.numpy_helper.from_array(value, declared.name))
        inputs = []
    assert_same(run(model, inputs, tmp_path, engine), expected, tolerance=1e-6)
