"""Chains of products that run band by band: the same results, in memory that grows linearly."""

from ctypes import c_int64

import numpy as np
import pytest
from loaded_model import LoadedModel, guarded
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save
from support import inspect, tenon

RANDOM = np.random.default_rng(2)


def sample(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def attention(batch, heads, rows, keys):
    return parse(f"""(float[{batch},{heads},{rows},24] q, float[{batch},{heads},{keys},24] k,
        float[{batch},{heads},{keys},20] v, float[{batch},1,{rows},{keys}] mask)
        => (float[{batch},{rows},{heads},20] y) {{
        t = Transpose<perm = [0,1,3,2]>(k)
        s = MatMul(q, t)
        m = Add(s, mask)
        p = Softmax(m)
        o = MatMul(p, v)
        y = Transpose<perm = [0,2,1,3]>(o) }}""")


def check_attention(model, compiled, batch, heads, rows, keys):
    inputs = {
        "q": sample(batch, heads, rows, 24),
        "k": sample(batch, heads, keys, 24),
        "v": sample(batch, heads, keys, 20),
        "mask": sample(batch, 1, rows, keys),
    }
    assert_same(compiled(*map(guarded, inputs.values())), run_onnxruntime(model, inputs), 1e-5)


def arena_bytes(path):
    return inspect(path)["arena"]["size"]


@pytest.mark.parametrize(
    "sizes",
    [(1, 7, 301, 299), (2, 2, 701, 1000), (37, 3, 61, 67)],
    ids=["by heads", "by rows", "by batch"],
)
def test_attention_never_holds_all_scores(sizes, tmp_path):
    model = attention(*sizes)
    path = save(model, tmp_path)
    assert arena_bytes(path) < np.prod(sizes) * 4
    check_attention(model, LoadedModel(path, tmp_path), *sizes)


def test_attention_of_any_size(tmp_path):
    model = attention("batch", 3, "rows", "keys")
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    for batch, rows, keys in [(1, 1, 1), (2, 1, 900), (1, 17, 17), (2, 500, 400), (1, 96, 5000)]:
        check_attention(model, compiled, batch, 3, rows, keys)


def test_a_perceptron_keeps_its_epilogue(tmp_path):
    model = parse("""(float[rows,20] x) => (float[rows,20] y) {
        h = MatMul(x, a)
        r = Tanh(h)
        o = MatMul(r, b)
        y = Add(o, x) }""")
    add_weights(model, {"a": sample(20, 300), "b": sample(300, 20)})
    path = save(model, tmp_path)
    assert "tenon.loop" in tenon("compile", path, "--emit", "layout").stdout
    compiled = LoadedModel(path, tmp_path)
    for rows in (0, 5, 873, 3001):
        x = sample(rows, 20)
        assert_same(compiled(guarded(x)), run_onnxruntime(model, {"x": x}), 1e-5)


def test_a_short_sequence_needs_no_room_for_a_band(tmp_path):
    compiled = LoadedModel(save(attention(1, 3, "rows", 4000), tmp_path), tmp_path)
    measure = compiled.library.model_workspace_size
    measure.restype = c_int64
    keys_and_values = 3 * 4000 * (24 + 32) * 4
    assert measure(c_int64(1)) < keys_and_values + 3 * (3 * 4000 * 4)
