"""Shapes that take the less usual paths of the kernels for products and windows."""

import numpy as np
import pytest
from loaded_model import LoadedModel, guarded, sample
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save
from support import inspect, tenon

each_width = pytest.mark.parametrize("width", [16, 64])


def with_weights(text, **shapes):
    """Small whole numbers, so that sums are exact in any order."""
    model = parse(text)
    for seed, (name, shape) in enumerate(shapes.items()):
        add_weights(model, {name: sample("f32", shape, seed) % 7 - 3})
    return model


def check(model, shapes, folder, width):
    compiled = LoadedModel(save(model, folder), folder, "--vector-bytes", width)
    for shape in shapes:
        x = sample("f32", shape, 9)
        assert_same(compiled(guarded(x)), run_onnxruntime(model, {"x": x}))


@each_width
def test_a_dynamic_matmul_has_tiles_for_few_rows(width, tmp_path):
    model = with_weights(
        """(float[rows,300] x) => (float[rows,333] y) {
        p = MatMul(x, w)
        y = Add(p, bias) }""",
        w=[300, 333],
        bias=[333],
    )
    check(model, [[rows, 300] for rows in (0, 1, 2, 3, 13)], tmp_path, width)


@each_width
@pytest.mark.parametrize(("window", "stride"), [(3, 1), (3, 2), (7, 1)])
@pytest.mark.parametrize("columns", [29, "w"])
def test_neighbouring_depthwise_windows(columns, window, stride, width, tmp_path):
    model = with_weights(
        f"""(float[1,3,{columns},19] x) => (float[1,h,v,19] y) {{
        t = Transpose<perm = [0,3,1,2]>(x)
        c = Conv<group = 19, pads = {[window // 2] * 4}, strides = {[stride] * 2}>(t, k)
        r = Relu(c)
        y = Transpose<perm = [0,2,3,1]>(r) }}""",
        k=[19, 1, window, window],
    )
    extents = [1, 3, 4, 9, 16] if columns == "w" else [columns]
    check(model, [[1, 3, extent, 19] for extent in extents], tmp_path, width)


@pytest.mark.parametrize("transposed", [True, False])
def test_tied_embeddings_are_stored_once(transposed, tmp_path):
    weight = "w = Transpose(table)" if transposed else "w = Identity(table)"
    rows, columns = (1001, 72) if transposed else (280, 280)
    model = with_weights(
        f"""(int64[n] x) => (float[n,{rows}] y) {{
        e = Gather(table, x)
        {weight}
        y = MatMul(e, w) }}""",
        table=[rows, columns],
    )
    path = save(model, tmp_path)
    stored = inspect(path)["weight_bytes"]
    assert stored < 1.1 * rows * columns * 4
    x = np.array([0, rows - 1, 17, -1, 31])
    assert_same(LoadedModel(path, tmp_path)(x), run_onnxruntime(model, {"x": x}))


@each_width
@pytest.mark.parametrize("depth", [9000, 20011])
def test_a_deep_product_goes_in_blocks(depth, width, tmp_path):
    model = with_weights(
        f"""(float[rows,{depth}] x) => (float[rows,150] y) {{
        p = MatMul(x, w)
        y = Add(p, bias) }}""",
        w=[depth, 150],
        bias=[150],
    )
    schedule = tenon("compile", save(model, tmp_path), "--emit", "schedule").stdout
    assert "depth_block" in schedule
    check(model, [[rows, depth] for rows in (1, 7, 130)], tmp_path, width)


@each_width
@pytest.mark.parametrize("block", [16, 64])
def test_weights_with_block_scales_stay_bytes(block, width, tmp_path):
    model = parse(f"""(float[rows,256] x) => (float[rows,333] y) {{
        w = DequantizeLinear<axis = 0, block_size = {block}>(bytes, scales)
        y = MatMul(x, w) }}""")
    scales = 2 ** (sample("f32", [256 // block, 333], 1) % 3)
    add_weights(model, {"bytes": sample("i8", [256, 333], 0) % 7 - 3, "scales": scales})
    assert inspect(save(model, tmp_path))["weight_bytes"] < 256 * 333 * 1.5
    check(model, [[rows, 256] for rows in (1, 2, 29)], tmp_path, width)
