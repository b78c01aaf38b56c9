"""Windows that are large, dilated, mostly padding, in narrow groups, few channels or planes."""

import re

import numpy as np
import pytest
from loaded_model import TYPES, LoadedModel, guarded
from numpy.lib.stride_tricks import sliding_window_view
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save
from support import tenon

each_width = pytest.mark.parametrize("width", [16, 64])
NAMES = {"f16": "float16", "f32": "float", "f64": "double", "u8": "uint8"}


def whole_numbers(shape, seed, type="f32"):
    """So small that sums are exact in any order."""
    return np.random.default_rng(seed).integers(-2, 3, shape).astype(TYPES[type])


def build(node, shape, type="f32", **weights):
    open_axes = ",".join(f"out{axis}" for axis in range(len(shape)))
    ports = f"({NAMES[type]}[{','.join(map(str, shape))}] x) => ({NAMES[type]}[{open_axes}] y)"
    return add_weights(parse(f"{ports} {{ {node} }}"), weights)


def fill_in(shape, sizes):
    """The shapes that `sizes` give for the named axes."""
    if not any(isinstance(extent, str) for extent in shape):
        return [shape]
    return [[next(rest) if isinstance(e, str) else e for e in shape] for rest in map(iter, sizes)]


def check(model, shape, folder, width, sizes=(), type="f32", tolerance=0.0):
    compiled = LoadedModel(save(model, folder), folder, "--vector-bytes", width)
    for real in fill_in(shape, sizes):
        x = whole_numbers(real, 9, type)
        assert_same(compiled(guarded(x)), run_onnxruntime(model, {"x": x}), tolerance)


def lay_out(model, folder):
    return tenon(
        "compile",
        save(model, folder),
        "--cpu=x86-64-v4",
        "--target=x86_64-linux-gnu",
        "--emit=layout",
    ).stdout


def convolve(x, w, pad, dilation=1):
    """In NumPy, where zeros of the padding are multiplied like any others."""
    groups, span = x.shape[1] // w.shape[1], (w.shape[-1] - 1) * dilation + 1
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = sliding_window_view(padded, (span, span), (2, 3))[..., ::dilation, ::dilation]
    windows = windows.reshape(len(x), groups, 1, -1, *windows.shape[2:])
    with np.errstate(invalid="ignore"):
        sums = (windows * w.reshape(groups, -1, w.shape[1], 1, 1, *w.shape[2:])).sum((3, 6, 7))
    return sums.reshape(len(x), len(w), *sums.shape[3:])


MAPS = [(1, 1), (2, 7), (9, 8), (5, 19), (33, 14)]


@each_width
@pytest.mark.parametrize(
    ("shape", "filter", "attributes"),
    [
        ([2, 19, "h", "w"], [19, 1, 13, 13], "group = 19, pads = [6,6,6,6]"),
        ([1, 32, "h", "w"], [32, 1, 31, 31], "group = 32, pads = [15,15,15,15]"),
        ([1, 24, 7, 7], [24, 1, 31, 31], "group = 24, pads = [15,15,15,15]"),
        (
            [1, 17, 9, 37],
            [17, 1, 5, 7],
            "group = 17, pads = [4,1,0,9], strides = [2,3], dilations = [3,2]",
        ),
        ([1, 20, "h", "w"], [20, 1, 5, 5], 'group = 20, auto_pad = "SAME_UPPER", strides = [2,2]'),
        ([1, 20, "h", "w"], [20, 4, 3, 3], "group = 5, pads = [1,1,1,1]"),
        ([2, 24, 6, 21], [24, 8, 3, 3], "group = 3, pads = [1,1,1,1], strides = [2,2]"),
        ([1, 27, 5, 9], [18, 3, 3, 3], "group = 9"),
        ([1, 5, 5, 9], [40, 1, 5, 5], "group = 5, pads = [2,2,2,2]"),
        ([1, 136, 4, 5], [17, 8, 1, 1], "group = 17"),
        ([1, 16, 4, 5, 11], [16, 1, 3, 3, 3], "group = 16, pads = [1,2,1,1,0,1]"),
        ([3, 18, 70], [18, 1, 31], "group = 18, pads = [30,0]"),
    ],
)
def test_vectors_run_across_narrow_groups(shape, filter, attributes, width, tmp_path):
    weights = {"k": whole_numbers(filter, 0), "b": whole_numbers(filter[:1], 1)}
    model = build(f"c = Conv<{attributes}>(x, k, b) y = Relu(c)", shape, **weights)
    check(model, shape, tmp_path, width, MAPS)


@pytest.mark.parametrize("type", ["f16", "f64"])
def test_narrow_groups_of_other_types(type, tmp_path):
    x, k = whole_numbers([1, 20, 6, 11], 0, type), whole_numbers([20, 4, 5, 5], 1, type)
    model = build("y = Conv<group = 5, pads = [2,2,2,2]>(x, k)", [1, 20, "h", "w"], type, k=k)
    assert_same(LoadedModel(save(model, tmp_path), tmp_path)(guarded(x)), [convolve(x, k, 2)])


def test_a_filter_of_narrow_groups_may_be_an_input(tmp_path):
    model = parse("""(float[1,20,h,w] x, float[20,2,5,5] k) => (float[1,20,h,w] y) {
        y = Conv<group = 10, pads = [2,2,2,2]>(x, k) }""")
    x, k = whole_numbers([1, 20, 4, 13], 0), whole_numbers([20, 2, 5, 5], 1)
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    assert_same(compiled(guarded(x), guarded(k)), [convolve(x, k, 2)])


@pytest.mark.parametrize(
    ("shape", "dilation", "products"),
    [
        ([2, 160, 9, 11], 12, 1),
        ([1, 160, 9, 14], 6, 9),
        ([1, 160, 5, 14], 6, 3),
        ([1, 512, "h", "w"], 30, 9),
    ],
)
def test_a_dilated_window_skips_its_padding(shape, dilation, products, tmp_path):
    node = f"c = Conv<dilations = {[dilation] * 2}, pads = {[dilation] * 4}>(x, k, b) y = Relu(c)"
    model = build(node, shape, k=whole_numbers([20, shape[1], 3, 3], 0), b=whole_numbers([20], 1))
    layout = lay_out(model, tmp_path).split("@source")[0]
    assert layout.count(f"depth [1, 1, {shape[1]}]") == products
    check(model, shape, tmp_path, 64, [(1, 1), (30, 31), (3, 70), (62, 2)])


@pytest.mark.parametrize("spoilt", ["x", "k"])
@pytest.mark.parametrize(
    ("filter", "groups", "dilation"),
    [
        ([16, 1, 13, 13], 16, 1),
        ([16, 4, 3, 3], 4, 1),
        ([16, 160, 3, 3], 1, 4),
        ([3, 64, 3, 3], 1, 1),
    ],
)
def test_an_infinity_reaches_just_the_results_that_read_it(
    filter, groups, dilation, spoilt, tmp_path
):
    arrays = {"x": whole_numbers([1, filter[1] * groups, 5, 6], 0), "k": whole_numbers(filter, 1)}
    arrays[spoilt][0, 0, 0, 0] = np.inf
    x, k = arrays.values()
    pad = filter[-1] // 2 * dilation
    node = f"y = Conv<group = {groups}, dilations = {[dilation] * 2}, pads = {[pad] * 4}>(x, k)"
    (y,) = LoadedModel(save(build(node, x.shape, k=k), tmp_path), tmp_path)(x)
    np.testing.assert_array_equal(y, convolve(x, k, pad, dilation))


@pytest.mark.parametrize("extents", [[7, 10], ["h", "w"]])
@pytest.mark.parametrize(
    ("node", "filter", "columns"),
    [
        ("Conv<pads = [1,1,1,1]>", [3, 64, 3, 3], 27),
        ("Conv<pads = [2,0,2,4], dilations = [2,2]>", [2, 64, 3, 3], 18),
        ("Conv<pads = [4,4,4,4]>", [3, 64, 9, 9], 27),
        ("ConvTranspose<strides = [2,2], pads = [1,1,1,1]>", [64, 3, 3, 3], 27),
        (
            "ConvTranspose<strides = [2,2], pads = [2,2,2,2], output_padding = [1,1]>",
            [64, 3, 5, 5],
            75,
        ),
    ],
)
def test_taps_become_columns_for_a_few_channels(node, filter, columns, extents, tmp_path):
    shape = [2, 64, *extents]
    model = build(f"y = {node}(x, k)", shape, k=whole_numbers(filter, 0))
    assert f", {columns}]>" in lay_out(model, tmp_path)
    check(model, shape, tmp_path, 64, MAPS[1:])


@pytest.mark.parametrize(
    ("shape", "node"),
    [
        ([1, 19, "h", "w"], "MaxPool<kernel_shape = [15,15], pads = [7,7,7,7]>"),
        ([2, 1, "h", "w"], "AveragePool<kernel_shape = [31,31], pads = [15,15,15,15]>"),
        (
            [1, 3, 40, 45],
            "MaxPool<kernel_shape = [13,11], strides = [2,3], dilations = [2,1], "
            "pads = [3,0,1,5], ceil_mode = 1>",
        ),
        (
            [1, 17, 40, 45],
            "AveragePool<kernel_shape = [29,7], strides = [1,2], pads = [9,1,0,2], "
            "count_include_pad = 1>",
        ),
        ([1, 2, 1300], "MaxPool<kernel_shape = [1009]>"),
        ([1, 2, 1300], "AveragePool<kernel_shape = [1009], strides = [3]>"),
        ([1, 4, 8, 9, 10], "MaxPool<kernel_shape = [5,5,5], pads = [2,2,2,2,2,2]>"),
    ],
)
def test_a_large_pool_is_a_chain_of_small_ones(shape, node, tmp_path):
    model = build(f"y = {node}(x)", shape)
    assert lay_out(model, tmp_path).split("@source")[0].count("tenon.pool") > 1
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    for real in fill_in(shape, MAPS):
        x = (
            np.random.default_rng(0).permutation(np.prod(real)).reshape(real).astype(np.float32)
            - 99
        )
        assert_same(compiled(guarded(x)), run_onnxruntime(model, {"x": x}), 1e-6)


@pytest.mark.parametrize(("op", "combine"), [("MaxPool", np.max), ("AveragePool", np.mean)])
def test_a_nan_or_an_outlier_stays_in_the_windows_of_a_large_pool(op, combine, tmp_path):
    x = whole_numbers([1, 2, 60, 70], 0)
    x[0, 0, 20, 3], x[0, 0, 50, 60], x[0, 1, 1, 30], x[0, 1, 40, 2] = np.nan, np.inf, 1e30, -np.inf
    model = build(f"y = {op}<kernel_shape = [23,23]>(x)", x.shape)
    (y,) = LoadedModel(save(model, tmp_path), tmp_path)(x)
    expected = combine(sliding_window_view(x.astype(np.float64), (23, 23), (2, 3)), (4, 5))
    np.testing.assert_allclose(y, expected, rtol=1e-6)


@each_width
@pytest.mark.parametrize(
    ("shape", "node", "type"),
    [
        (
            [2, 5, "h", "w"],
            "MaxPool<kernel_shape = [3,3], pads = [1,1,1,1], strides = [2,2]>",
            "f32",
        ),
        ([1, 3, "h", "w"], "MaxPool<kernel_shape = [2,2], strides = [2,2], ceil_mode = 1>", "u8"),
        ([1, 40, "h", "w"], "AveragePool<kernel_shape = [3,3], pads = [1,1,1,1]>", "f16"),
        (
            [1, 4, "h", "w"],
            "MaxPool<kernel_shape = [5,3], pads = [4,2,4,2], dilations = [2,1]>",
            "f32",
        ),
        ([1, 30, 3, 4, 27], "AveragePool<kernel_shape = [2,4,3], pads = [1,3,0,0,1,2]>", "f32"),
        ([2, 9, 70], "MaxPool<kernel_shape = [3], pads = [1,1], strides = [2]>", "f32"),
    ],
)
def test_a_pool_between_planes_stays_in_them(shape, node, type, width, tmp_path):
    model = build(f"y = {node}(x)", shape, type)
    pools = re.findall(
        r"tenon.pool .* window \[(.*?)\]", lay_out(model, tmp_path).split("@source")[0]
    )
    assert any(not window.endswith(" 1") for window in pools)
    tolerance = {"f16": 2e-3, "f32": 1e-6, "u8": 0.0}[type]
    check(model, shape, tmp_path, width, [*MAPS, (4, 63), (3, 64)], type, tolerance)


def test_a_nan_stays_in_the_windows_of_a_padded_pool_of_planes(tmp_path):
    x = whole_numbers([1, 2, 9, 40], 0)
    x[0, 0, 0, 0] = x[0, 1, 5, 39] = np.nan
    model = build("y = MaxPool<kernel_shape = [3,3], pads = [1,1,1,1]>(x)", x.shape)
    (y,) = LoadedModel(save(model, tmp_path), tmp_path)(x)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=-np.inf)
    np.testing.assert_array_equal(y, sliding_window_view(padded, (3, 3), (2, 3)).max((4, 5)))


@pytest.mark.parametrize(
    ("shape", "filter", "attributes"),
    [
        ([2, 3, "h", "w"], [57, 3, 3, 3], "pads = [1,1,1,1]"),
        ([1, 2, "h", "w"], [24, 2, 2, 3], "pads = [2,1,0,3], strides = [2,3], dilations = [2,1]"),
        ([1, 8, "h", "w"], [20, 8, 1, 1], "strides = [1,1]"),
        ([2, 1, 16003], [128, 1, 10], "strides = [5]"),
    ],
)
def test_a_shallow_convolution_between_planes_is_a_matmul(shape, filter, attributes, tmp_path):
    bias = whole_numbers(filter[:1], 1)
    nodes = f"c = Conv<{attributes}>(x, k, b) r = Relu(c) y = Mul(c, r)"
    model = build(nodes, shape, k=whole_numbers(filter, 0), b=bias)
    assert f"depth [{np.prod(filter[1:])}]" in lay_out(model, tmp_path)
    check(model, shape, tmp_path, 64, MAPS)


@pytest.mark.parametrize(("block", "stride", "pad"), [(3, 1, 0), (3, 1, 1), (5, 1, 2), (4, 2, 0)])
def test_small_blocks_fold(block, stride, pad, tmp_path):
    image = [9, 22]
    count = np.prod([(extent + 2 * pad - block) // stride + 1 for extent in image])
    model = parse(f"""(float[n,{2 * block**2},{count}] x) => (float[n,2,9,22] y) {{
        y = Col2Im<strides = {[stride] * 2}, pads = {[pad] * 4}>(x, image, block) }}""")
    model = add_weights(model, {"image": np.array(image), "block": np.array([block] * 2)})
    check(model, ["n", 2 * block**2, count], tmp_path, 64, [(1,), (3,)])
