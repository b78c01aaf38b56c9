"""Long sums, quotients and 16-bit norms, against f64, on the CPU and on GPUs."""

import numpy as np
import pytest
from gpu_support import DEVICES, find_drivers
from onnx_support import assert_same, parse, save
from support import run_model

find_drivers()

each_device = pytest.mark.parametrize("device", ["cpu", *DEVICES])


def run(text, inputs, folder, *flags):
    return run_model(save(parse(text), folder), inputs, folder, *flags)


@each_device
def test_long_sums(device, tmp_path):
    text = """(float[2, n] a, float[n, 3] b) => (product, rows, columns, mean)
        <int64[1] first = {0}, int64[1] last = {1}> {
        product = MatMul(a, b)  rows = ReduceSum(a, last)  columns = ReduceSum(b, first)
        mean = ReduceMean(b) }"""
    a, b = np.full((2, 2**20), 0.1, np.float32), np.full((2**20, 3), 0.7, np.float32)
    wide_a, wide_b = a.astype(float), b.astype(float)
    sums = [wide_a.sum(1, keepdims=True), wide_b.sum(0, keepdims=True), wide_b.mean(keepdims=True)]
    expected = [np.float32(each) for each in [wide_a @ wide_b, *sums]]
    assert_same(run(text, [a, b], tmp_path, "--device", device), expected, 1e-4)


def test_long_sums_have_the_same_bits_for_any_thread_count(tmp_path):
    text = "(float[40, n] a, float[n, 24] b) => (y, z) { y = MatMul(a, b)  z = ReduceSum(a) }"
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape, np.float32) for shape in [(40, 70001), (70001, 24)]]
    assert_same(*(run(text, inputs, tmp_path, "--threads", count) for count in (1, 3)))


@each_device
def test_norms_of_flat_inputs_are_zero(device, tmp_path):
    text = """(float[1, 1, 540, 960] page, float[3, 1000] rows, float[1] one, float[1] zero)
        => (y, z) {
        y = InstanceNormalization(page, one, zero)  z = LayerNormalization(rows, one) }"""
    flat = [np.full((1, 1, 540, 960), 254.3, np.float32), np.full((3, 1000), 12345.678, np.float32)]
    inputs = [*flat, np.float32([1]), np.float32([0])]
    assert_same(run(text, inputs, tmp_path, "--device", device), [0 * each for each in flat])


@pytest.mark.parametrize(
    "between",
    [
        "r = Concat<axis = 0>(q, q)",
        "r = Pad(q, pads)",
        "r = Gather(q, order)",
        "r = ReduceMax(q, axes)",
        "r = Where(yes, q, x)",
    ],
)
@pytest.mark.parametrize("step", ["Floor", "Cast<to = 6>"])
def test_a_whole_quotient_stays_whole(between, step, tmp_path):
    text = f"""(float[2, 8] x, bool yes) => (y) <float d = {{41}}, int64[4] pads = {{0, 1, 0, 1}},
        int64[3] order = {{1, 0, 1}}, int64[1] axes = {{0}}> {{
        q = Div(x, d) {between} y = {step}(r) }}"""
    x = 41 * np.float32([[1, 2, 4, 8, 16, 32, 64, 128]] * 2)
    (y,) = run(text, [x, np.array(True)], tmp_path)
    assert set(y.ravel()) - {0} == {1, 2, 4, 8, 16, 32, 64, 128}


def test_a_mean_of_equal_values_is_that_value(tmp_path):
    text = """(float[16, 41] x) => (y, z) <int64[1] axes = {1}> {
        y = ReduceMean<keepdims = 0>(x, axes)  z = Floor(y) }"""
    values = np.arange(16, dtype=np.float32)
    assert_same(run(text, [values[:, None].repeat(41, 1)], tmp_path), [values, values])


@each_device
def test_a_norm_spelled_out_in_f16_does_not_overflow(device, tmp_path):
    text = """(float16[2, 64] x, float16 two, float16 epsilon) => (y) <int64[1] axes = {1}> {
        squares = Pow(x, two)  mean = ReduceMean(squares, axes)  safe = Add(mean, epsilon)
        root = Sqrt(safe)  y = Div(x, root) }"""
    x = np.random.default_rng(0).normal(0, 3000, (2, 64)).astype(np.float16)
    y = x / np.sqrt(np.mean(x.astype(float) ** 2, 1, keepdims=True))
    inputs = [x, np.float16(2), np.float16(1e-5)]
    assert_same(run(text, inputs, tmp_path, "--device", device), [np.float16(y)], 1e-3)
