"""Packed weights and decoding on both GPU backends, against ONNX Runtime."""

import ctypes

import numpy as np
import pytest
from gpu_support import DEVICES, find_drivers
from loaded_model import CallError, LoadedModel
from onnx import helper
from onnx_support import add_weights, assert_same, open_session, parse, run_onnxruntime, save
from stand_in_drivers import build_stand_in
from support import inspect, run_model

find_drivers()

each_device = pytest.mark.parametrize("device", DEVICES)
RANDOM = np.random.default_rng(0)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def codes(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def build(text, weights):
    model = add_weights(parse(text), weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def product(weights, y, x, depth, columns, bits=4, block=32, has_zeros=False):
    """The text of a MatMulNBits, whose operands are added to `weights`."""
    blocks = -(-depth // block)
    own = {
        f"{y}_codes": codes(columns, blocks, block * bits // 8),
        f"{y}_scales": normal(columns, blocks) / np.float32(2**bits * depth**0.5 / 3),
    }
    if has_zeros:
        own[f"{y}_zeros"] = codes(columns, -(-blocks * bits // 8))
    weights |= own
    return f"""{y} = com.microsoft.MatMulNBits<K = {depth}, N = {columns}, bits = {bits},
        block_size = {block}>({x}, {", ".join(own)})"""


def assert_packed(path, device, size, *flags):
    """Neither the object nor the arena has room for the weights as floats."""
    described = inspect(path, "--device", device, *flags)
    assert described["weight_bytes"] + described["arena"]["size"] < 1.25 * size


@each_device
def test_any_number_of_rows(device, tmp_path):
    weights = {"bias": normal(200)}
    model = build(
        f"""(float[n, 500] x) => (y) {{
        {product(weights, "sums", "x", 500, 200, has_zeros=True)}
        biased = Add(sums, bias)
        y = Relu(biased) }}""",
        weights,
    )
    path = save(model, tmp_path)
    assert_packed(path, device, sum(w.nbytes for w in weights.values()), "--dim", "n=3")
    compiled = LoadedModel(path, tmp_path, "--device", device)
    for rows in 0, 1, 2, 3, 70:
        x = normal(rows, 500)
        assert_same(compiled(x), run_onnxruntime(model, {"x": x}), 1e-5)


@pytest.mark.parametrize("rows", [1, 5])
@each_device
def test_each_encoding(rows, device, tmp_path):
    weights = {"nibbles": codes(64 * 48), "largest": abs(normal(96))}
    weights |= {"bytes": codes(128, 40).view("b"), "by_column": normal(40)}
    model = build(
        f"""(float[{rows}, 128] x, float[{rows}, 40960] deep) => (two, eight, table, plain, far) {{
        {product(weights, "two", "x", 128, 33, bits=2, block=64, has_zeros=True)}
        {product(weights, "eight", "x", 128, 5, bits=8, block=16)}
        {product(weights, "far", "deep", 40960, 16)}
        table = com.microsoft.MatMulBnb4<K = 128, N = 48, block_size = 64, quant_type = 1>(
            x, nibbles, largest)
        wide = DequantizeLinear<axis = 1>(bytes, by_column)
        plain = MatMul(x, wide) }}""",
        weights,
    )
    path, inputs = save(model, tmp_path), {"x": normal(rows, 128), "deep": normal(rows, 40960)}
    factors = {step["factors"] for step in inspect(path, "--device", device)["steps"]}
    assert factors <= {"f32 x u2", "f32 x u4", "f32 x u8", "", None}
    actual = run_model(path, inputs, tmp_path, "--device", device, "--verify-each")
    assert_same(actual, run_onnxruntime(model, inputs), 1e-5)


@each_device
def test_products_of_bytes(device, tmp_path):
    weights = {"w": codes(256, 128).view("b")}
    model = build("(int8[4, 256] x) => (y) { y = MatMulInteger(x, w) }", weights)
    path, x = save(model, tmp_path), codes(4, 256).view("b")
    assert_packed(path, device, 256 * 128)
    assert_same(run_model(path, [x], tmp_path, "--device", device), [x.astype("i") @ weights["w"]])


@pytest.mark.parametrize("flags, bits", [(["int4", "--precision", "int8"], 4), (["int8"], 8)])
@each_device
def test_quantizing_gives_what_the_cpu_does(flags, bits, device, tmp_path):
    model = build("(float[1, 512] x) => (y) { y = MatMul(x, w) }", {"w": normal(512, 128)})
    path, x, flags = save(model, tmp_path), normal(1, 512), ["--quantize", *flags]
    assert_packed(path, device, 512 * 128 * (bits + 0.5) / 8, *flags)
    actual = run_model(path, [x], tmp_path, "--device", device, *flags)
    assert_same(actual, run_model(path, [x], tmp_path, *flags), 1e-5)


def test_weights_that_outgrow_a_binding_are_packed_in_parts(tmp_path):
    device = "webgpu"
    weights = {"codes": codes(2**15 + 24, 4096).view("b"), "scales": normal(2**15 + 24, 32)}
    model = build(
        """(int64[1] token) => (row, y) {
        table = DequantizeLinear<axis = 1, block_size = 128>(codes, scales)
        row = Gather(table, token)
        y = Gemm<transB = 1>(row, table) }""",
        weights,
    )
    path = save(model, tmp_path)
    assert inspect(path, "--device", device)["arena"]["size"] < 2**20
    row, y = run_model(path, [np.int64([-2])], tmp_path, "--device", device)
    picked = np.r_[0 : y.size : 97, -40:0]
    table = weights["codes"][picked] * weights["scales"][picked].repeat(128, 1)
    assert_same([row, y[:, picked]], [table[-2:-1], table[-2:-1] @ table.T], 1e-5)


def make_decoder():
    """Two layers as ONNX Runtime's model builder writes them, with a head that is tied."""
    angles = np.arange(64, dtype="f")[:, None] * 0.5 ** np.arange(8, dtype="f")
    weights = {"cos": np.cos(angles), "sin": np.sin(angles), "gain": 1 + normal(64) / 8}
    layers = "".join(
        f"""n{i} = SimplifiedLayerNormalization(h{i}, gain)
        {product(weights, f"q{i}", f"n{i}", 64, 64)}
        {product(weights, f"k{i}", f"n{i}", 64, 32)}
        {product(weights, f"v{i}", f"n{i}", 64, 32)}
        mixed{i}, present_k{i}, present_v{i} = com.microsoft.GroupQueryAttention<num_heads = 4,
            kv_num_heads = 2, do_rotary = 1>(
            q{i}, k{i}, v{i}, past_k{i}, past_v{i}, last, total, cos, sin)
        h{i + 1} = Add(h{i}, mixed{i})
        """
        for i in range(2)
    )
    caches = "k0", "v0", "k1", "v1"
    text = f"""(int64[1, new] tokens, int64[1, all] mask,
        {", ".join(f"float[1, 2, past, 16] past_{name}" for name in caches)})
        => (logits, {", ".join(f"present_{name}" for name in caches)})
        <int64[1] one = {{1}}, int64 second = {{1}}, int64[2] flat = {{300, -1}}> {{
        count = ReduceSum(mask, one)
        wide_last = Sub(count, one)
        last = Cast<to = 6>(wide_last)
        extents = Shape(mask)
        wide_total = Gather(extents, second)
        total = Cast<to = 6>(wide_total)
        table = Reshape(logits_codes, flat)
        h0 = com.microsoft.GatherBlockQuantized<bits = 4, block_size = 32>(
            table, tokens, logits_scales)
        {layers}
        {product(weights, "logits", "h2", 64, 300)} }}"""
    return build(text, weights), [f"past_{name}" for name in caches]


@each_device
def test_a_token_is_one_submission_and_one_wait(device, tmp_path, monkeypatch):
    ((variable, driver),) = build_stand_in(device, tmp_path).items()
    monkeypatch.setenv(variable, driver)
    model, names = make_decoder()
    flags = ["--device", device, "--state", "past_*=present_*", "--max-dim", "past=64"]
    compiled, session = LoadedModel(save(model, tmp_path), tmp_path, *flags), open_session(model)
    counters = [ctypes.c_int.in_dll(ctypes.CDLL(driver), name) for name in ("submissions", "waits")]
    # A longer sequence first, since OpenCL also waits for memory that it allocates.
    compiled(np.zeros((1, 16), "q"), np.ones((1, 16), "q"))
    compiled.reset()
    caches, length = [np.empty((1, 2, 0, 16), "f")] * len(names), 0
    for call, new in enumerate([5, 1, 1, 1, 1]):
        length += new
        inputs = {"tokens": RANDOM.integers(0, 300, (1, new)), "mask": np.ones((1, length), "q")}
        logits, *caches = session.run(None, inputs | dict(zip(names, caches, strict=True)))
        for counter in counters:
            counter.value = 0
        assert_same(compiled(*inputs.values()), [logits], 1e-5)
        assert [counter.value for counter in counters] == [1, 1]
        if call == 2:
            # The lengths are checked last, and a call that fails leaves the caches as they were.
            with pytest.raises(CallError, match="SHAPE_MISMATCH.*seqlens_k must count the whole"):
                compiled(inputs["tokens"], np.int64([[0] + [1] * length]))
