"""Rows whose dynamic length turns out to be a few elements, against NumPy."""

import itertools

import numpy as np
import pytest
from loaded_model import LoadedModel, guarded, sample
from onnx_support import assert_same, parse, save

# Around each limit of the body for short rows: too few rows, a whole step, and a rest.
ROWS = [0, 7, 8, 16, 37]
LENGTHS = [0, 1, 2, 3, 4, 5, 8, 9, 17]


def in_each_variant(text, folder):
    """The best variant that this CPU runs, and then AVX2's, whose vectors hold fewer rows."""
    model = LoadedModel(save(parse(text), folder), folder, cpu="portable")
    yield model
    if model.use_variant("avx2"):
        yield model


@pytest.mark.parametrize(
    ("name", "spelling"),
    [("f32", "float"), ("i64", "int64"), ("f16", "float16"), ("u8", "uint8"), ("bool", "bool")],
)
def test_join(name, spelling, tmp_path):
    text = f"""({spelling}[n,a] x, {spelling}[n,1] y, {spelling}[n,b] z) => ({spelling}[n,c] all)
        {{ all = Concat <axis = 1> (x, y, z) }}"""
    for model in in_each_variant(text, tmp_path):
        for n, a, b in itertools.product(ROWS, LENGTHS, LENGTHS):
            inputs = [
                guarded(sample(name, [n, length], seed), at_start=a % 2 == 0)
                for seed, length in enumerate([a, 1, b])
            ]
            assert_same(model(*inputs), [np.concatenate(inputs, 1)])


def test_split_into_two_results(tmp_path):
    text = """(float[n,k] x, float[j] like) => (float[n,a] low, float[n,b] high)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] end = {1000}> {
        cut = Shape (like)
        left = Slice (x, zero, cut, one)
        right = Slice (x, cut, end, one)
        low = Neg (left)
        high = Add (right, right)
    }"""
    for model in in_each_variant(text, tmp_path):
        for n, k, j in itertools.product(ROWS, LENGTHS, range(5)):
            x = guarded(sample("f32", [n, k]))
            assert_same(model(x, np.zeros(j, np.float32)), [-x[:, :j], 2 * x[:, j:]])


def test_operands_for_each_row_column_and_batch(tmp_path):
    text = """(float[b,n,k] x, float[b,1,k] column, float[n,1] row, float[b,1,1] batch)
        => (float[b,n,k] y) {
        scaled = Mul (x, column)
        moved = Add (scaled, row)
        y = Sub (moved, batch)
    }"""
    for model in in_each_variant(text, tmp_path):
        for b, n, k in itertools.product([0, 1, 3], ROWS, LENGTHS):
            shapes = [b, n, k], [b, 1, k], [n, 1], [b, 1, 1]
            x, column, row, batch = (
                guarded(sample("f32", shape, seed)) for seed, shape in enumerate(shapes)
            )
            assert_same(model(x, column, row, batch), [x * column + row - batch])


def softmax(x):
    powers = np.exp(x - x.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("body", "compute"),
    [
        ("y = ReduceSum (x, last)", lambda x: x.sum(1, keepdims=True)),
        ("y = ReduceMax (x, last)", lambda x: x.max(1, keepdims=True)),
        ("y = Softmax (x)", softmax),
        ("y = LogSoftmax (x)", lambda x: np.log(softmax(x))),
        ("m = ReduceMean (x, last)\n y = Sub (x, m)", lambda x: x - x.mean(1, keepdims=True)),
    ],
    ids=["sum", "max", "softmax", "log_softmax", "centre"],
)
def test_reductions_keep_to_their_row(body, compute, tmp_path):
    text = f"(float[n,k] x) => (float[n,j] y) <int64[1] last = {{1}}> {{ {body} }}"
    for model in in_each_variant(text, tmp_path):
        for n, k in itertools.product(ROWS[1:], LENGTHS[1:]):
            x = sample("f32", [n, k]) / 16 - 3
            x[3, -1] = np.nan
            expected = compute(x.astype(np.float64))
            np.testing.assert_allclose(model(guarded(x))[0], expected, rtol=1e-6, atol=1e-6)
