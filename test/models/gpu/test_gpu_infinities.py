"""WebGPU on a device whose floats have no infinities or NaN, against NumPy and ONNX Runtime."""

import numpy as np
import pytest
from gpu_support import find_drivers
from onnx_support import assert_same, parse, run, run_onnxruntime
from stand_in_drivers import build_stand_in
from support import node, run_model, write_graph

find_drivers()

RANDOM = np.random.default_rng(0)
LOWEST = np.finfo(np.float32).min


@pytest.fixture(autouse=True)
def finite_device(tmp_path, monkeypatch):
    for name, value in build_stand_in("webgpu", tmp_path, FINITE=3.0).items():
        monkeypatch.setenv(name, value)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def check(text, inputs, folder, tolerance=1e-5):
    model = parse(text, 23)
    actual = run(model, inputs, folder, "--device", "webgpu", "--verify-each")
    assert_same(actual, run_onnxruntime(model, inputs), tolerance)


def test_functions_at_their_limits(tmp_path):
    sizes = np.float32([0, 1e-20, 0.5, 1, 2, 88, 90, 104, 200, 2e19, 1.8e38, -LOWEST, np.inf])
    values = np.concatenate([sizes, -sizes, np.float32([np.nan])])
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    # WGSL promises a quotient only of ordinary numbers.
    a, b = (np.where(np.isfinite(v) & (v != 0), np.sign(v) * 3, v) for v in (x, y))
    inputs = {"x": x, "y": y, "a": a, "b": b}
    binary = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "min": np.minimum}
    binary |= {"max": np.maximum, "eq": np.equal, "ne": np.not_equal, "lt": np.less}
    binary |= {"ge": np.greater_equal, "copysign": np.copysign}
    unary = "exp expm1 log log1p sqrt tanh sinh cosh floor ceil abs sign isinf isnan".split()
    with np.errstate(all="ignore"):
        cases = [(name, ["x", "y"], function(x, y)) for name, function in binary.items()]
        cases += [(name, ["x"], getattr(np, name)(x)) for name in unary]
        cases += [("div", ["a", "b"], a / b), ("atan", ["x"], np.arctan(x))]
        cases += [("sigmoid", ["x"], (1 / (1 + np.exp(-x.astype("d")))).astype("f"))]
        nodes = [node(name, operands, [name]) for name, operands, _ in cases]
        whole = np.nan_to_num(np.clip(x.astype("d"), -(2**31), 2**31 - 1)).astype("i")
        for kind, want in ("f16", x.astype("e")), ("i32", whole):
            cases.append((kind, ["x"], want))
            nodes.append(node("cast", ["x"], [kind], to=kind))
    ports = {name: ("f32", [x.size]) for name in inputs}
    model = write_graph(tmp_path / "m.json", ports, nodes, [case[0] for case in cases])
    actual = run_model(model, inputs, tmp_path, "--device", "webgpu")
    for (name, _, want), have in zip(cases, actual, strict=True):
        np.testing.assert_allclose(have, want, rtol=1e-6, atol=2e-38, err_msg=name)


def test_extrema_start_from_no_number(tmp_path):
    x = -abs(normal(1, 2, 20, 30)) - 1
    check(
        """(float[1, 2, 20, 30] x) => (high, low, pooled, best, places) <int64[1] k = {3}> {
        high = ReduceMax(x)
        size = Neg(x)
        large = Mul(size, size)
        nine = Constant<value_float = 9.0>()
        larger = Add(large, nine)
        low = ReduceMin(larger)
        pooled = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)
        best, places = TopK(x, k) }""",
        {"x": x},
        tmp_path,
    )


@pytest.mark.parametrize("kind, dtype, tolerance", [("float", "f", 1e-5), ("float16", "e", 2e-3)])
def test_masked_softmax(kind, dtype, tolerance, tmp_path):
    keep = RANDOM.random((6, 300)) < 0.5
    inputs = {"x": normal(6, 300).astype(dtype), "mask": np.where(keep, 0, -np.inf).astype(dtype)}
    check(
        f"""({kind}[6, 300] x, {kind}[6, 300] mask) => (y, z) {{
        scores = Add(x, mask)
        y = Softmax(scores)
        z = ReduceLogSumExp(scores) }}""",
        inputs,
        tmp_path,
        tolerance,
    )


def test_masks_that_overflow_or_come_from_a_logarithm(tmp_path):
    keep = (RANDOM.random((6, 40)) < 0.5).astype("f")
    check(
        """(float[6, 40] x, float[6, 40] mask, float[6, 40] keep) => (y, z) {
        once = Add(x, mask)
        twice = Add(once, mask)
        y = Softmax(twice)
        bias = Log(keep)
        scores = Add(x, bias)
        z = Softmax(scores) }""",
        {"x": normal(6, 40), "mask": (1 - keep) * LOWEST, "keep": keep},
        tmp_path,
    )


@pytest.mark.parametrize("flags", [[], ["--band-bytes", "16384"]])
def test_attention_with_rows_that_see_nothing(flags, tmp_path):
    """With small bands the keys go in chunks, the first of which a row may see nothing of."""
    queries, keys = 48, 128
    q, k, v = normal(1, 1, queries, 8), normal(1, 1, keys, 8), normal(1, 1, keys, 8)
    keep = RANDOM.random((queries, keys)) < 0.5
    keep[1], keep[2, :-1], keep[2, -1] = False, False, True
    model = parse(
        f"""(float[1, 1, {queries}, 8] q, float[1, 1, {keys}, 8] k, float[1, 1, {keys}, 8] v,
            bool[{queries}, {keys}] keep) => (y, causal) {{
        y = Attention(q, k, v, keep)
        causal = Attention<is_causal = 1>(q, k, v) }}""",
        23,
    )

    def attend(visible):
        weights = np.exp(q.astype("d") @ k[0, 0].T / np.sqrt(8)) * visible
        return (weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)).astype("f")

    actual = run(model, [q, k, v, keep], tmp_path, "--device", "webgpu", *flags)
    assert_same(actual, [attend(keep), attend(np.tri(queries, keys))], 1e-5)
