"""Convolutions by Winograd's method, against the same sums in f64."""

import numpy as np
import pytest
from loaded_model import LoadedModel, guarded
from numpy.lib.stride_tricks import sliding_window_view
from onnx_support import add_weights, assert_same, parse, save
from support import run_model, tenon

# The bound that docs/accuracy.md states, as a share of the largest result.
BOUND = 1e-5


def convolve(x, w, pads, strides):
    rank = len(strides)
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    axes = tuple(range(2, x.ndim))
    windows = sliding_window_view(x, w.shape[2:], axes)
    windows = windows[:, :, *(slice(None, None, stride) for stride in strides)]
    sums = np.tensordot(windows, w, ([1, *range(x.ndim, windows.ndim)], [1, *axes]))
    return np.moveaxis(sums, -1, 1)


class Layer:
    """relu(conv(x) + bias + skip)"""

    def __init__(self, folder, shape, columns, window, pads=None, strides=None):
        self.random = np.random.default_rng(1)
        self.pads = pads or [extent // 2 for extent in window] * 2
        self.strides = strides or [1] * len(window)
        self.w = self.sample([columns, shape[1], *window])
        self.bias = self.sample([columns])
        result = [shape[0], columns, *(f"o{axis}" for axis in range(len(window)))]
        if all(isinstance(extent, int) for extent in shape[1:]):
            result[2:] = convolve(np.zeros([1, *shape[1:]]), self.w, self.pads, self.strides).shape[
                2:
            ]
        x, y = (",".join(map(str, extents)) for extents in (shape, result))
        model = parse(f"""(float[{x}] x, float[{y}] skip) => (float[{y}] y) {{
            c = Conv<pads = {self.pads}, strides = {self.strides}>(x, w, bias)
            s = Add(c, skip)
            y = Relu(s) }}""")
        self.path = save(add_weights(model, {"w": self.w, "bias": self.bias}), folder)

    def sample(self, shape):
        return self.random.normal(size=shape).astype(np.float32)

    def make_case(self, shape):
        x = self.sample(shape)
        sums = convolve(x, self.w, self.pads, self.strides)
        skip = self.sample(sums.shape)
        y = np.maximum(sums + self.bias.reshape(-1, *[1] * len(self.strides)) + skip, 0)
        return [x, skip], [y.astype(np.float32)]

    def layout(self, *flags):
        return tenon("compile", self.path, "--emit", "layout", *flags).stdout


@pytest.mark.parametrize(
    ("shape", "columns", "window", "pads", "strides"),
    [
        ([1, 64, 16, 16], 64, [3, 3], None, None),
        ([2, 61, 15, 22], 43, [3, 3], [0, 2, 1, 0], None),
        ([1, 256, 7, 7], 256, [3, 3], None, None),
        ([1, 32, 18, 19], 40, [5, 5], None, None),
        ([1, 96, 9, 31], 96, [1, 3], None, None),
        ([1, 64, 23, 21], 64, [2, 4], [0, 0, 0, 0], None),
        ([1, 128, 203], 128, [3], None, None),
        ([1, 48, 6, 7, 8], 48, [3, 3, 3], None, None),
        ([1, 3, 62, 59], 64, [7, 7], None, [2, 2]),
        ([1, 16, 47, 40], 64, [7, 3], [0, 1, 2, 1], [2, 1]),
        ([3, 48, 70, 45], 32, [3, 3], None, None),  # in bands
    ],
)
def test_static_shapes(shape, columns, window, pads, strides, tmp_path):
    layer = Layer(tmp_path, shape, columns, window, pads, strides)
    assert "winograd_output" in layer.layout()
    inputs, expected = layer.make_case(shape)
    results = [run_model(layer.path, inputs, tmp_path, "--threads", count) for count in (1, 3)]
    assert_same(results[0], expected, BOUND)
    assert_same(results[1], results[0])


@pytest.mark.parametrize("width", [16, 64])
@pytest.mark.parametrize(("channels", "window", "stride"), [(44, 3, 1), (3, 7, 2)])
def test_one_object_takes_every_size(channels, window, stride, width, tmp_path):
    layer = Layer(tmp_path, ["n", channels, "h", "w"], 52, [window] * 2, strides=[stride] * 2)
    assert "winograd_output" in layer.layout()
    model = LoadedModel(layer.path, tmp_path, "--vector-bytes", width)
    for n, h, w in [(1, 1, 1), (2, 5, 3), (0, 4, 4), (1, 8, 10), (2, 131, 97)]:
        inputs, expected = layer.make_case([n, channels, h, w])
        assert_same(model(*map(guarded, inputs)), expected, BOUND)


@pytest.mark.parametrize("outlier", [np.nan, np.inf, -np.inf, 1e8, 3e38])
@pytest.mark.parametrize(("channels", "window", "stride"), [(64, 3, 1), (32, 5, 1), (3, 7, 2)])
def test_an_outlier_touches_only_what_reads_it(outlier, channels, window, stride, tmp_path):
    shape = [1, channels, 20 * stride, 24 * stride]
    layer = Layer(tmp_path, shape, 64, [window] * 2, strides=[stride] * 2)
    assert "winograd_output" in layer.layout()
    (x, skip), (ordinary,) = layer.make_case(shape)
    marks = np.zeros_like(x)
    for place in [(0, 2, 6, 7), (0, 0, -1, -1), (0, 1, 0, 12)]:
        x[place], marks[place] = outlier, 1
    reads = convolve(marks, np.ones_like(layer.w), layer.pads, layer.strides) > 0
    (y,) = run_model(layer.path, [x, skip], tmp_path)
    assert_same([y[~reads]], [ordinary[~reads]], BOUND)
    if abs(outlier) != 3e38:
        sums = convolve(x, layer.w, layer.pads, layer.strides) + layer.bias[:, None, None] + skip
        np.testing.assert_allclose(y[reads], np.maximum(sums, 0)[reads], 1e-4, 1e3)


def test_a_window_of_zeros_gives_zero(tmp_path):
    layer = Layer(tmp_path, [1, 64, 24, 24], 64, [3, 3])
    (x, skip), _ = layer.make_case([1, 64, 24, 24])
    x[..., 5:14, 6:17] = 0
    (y,) = run_model(layer.path, [x, 0 * skip], tmp_path)
    assert (y[..., 6:13, 7:16] == np.maximum(layer.bias, 0)[:, None, None]).all()


FILTERS = {
    "ordinary": lambda w: w,
    "one sign": np.abs,
    "whole numbers": lambda w: np.round(4 * w),
    "an infinity": lambda w: np.where(w == w.max(), np.inf, w),
}


@pytest.mark.parametrize(
    ("weights", "rest", "fires"),
    [
        ("ordinary", "y = Sigmoid(c)", True),
        ("ordinary", "y = LeakyRelu(c)", True),
        ("ordinary", "y = Floor(c)", False),
        ("ordinary", "y = Sign(c)", False),
        ("ordinary", "y = Greater(c, x)", False),
        ("ordinary", "y = Sqrt(c)", False),
        ("ordinary", "y = Div(x, c)", False),
        ("ordinary", "j = Concat<axis = 1>(x, c)  y = Cast<to = 6>(j)", False),
        *((name, "y = Relu(c)", False) for name in list(FILTERS)[1:]),
    ],
)
def test_the_filter_and_the_users_decide(weights, rest, fires, tmp_path):
    model = parse(
        f"(float[1, 64, 16, 16] x) => (y) {{ c = Conv<pads = [1, 1, 1, 1]>(x, w) {rest} }}"
    )
    w = FILTERS[weights](np.random.default_rng(0).standard_normal((64, 64, 3, 3), np.float32))
    path = save(add_weights(model, {"w": w}), tmp_path)
    assert ("winograd_output" in tenon("compile", path, "--emit", "layout").stdout) == fires
