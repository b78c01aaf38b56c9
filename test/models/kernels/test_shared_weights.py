"""A weight is stored once, whoever reads it: sizes, and results against outside oracles."""

import numpy as np
import pytest
import torch
from gradient_support import assert_gradients, run_gradients
from onnx import helper
from onnx_support import add_weights, assert_same, parse, run, run_onnxruntime, save
from support import inspect, tenon

RANDOM = np.random.default_rng(3)
ROWS, WIDTH = 1001, 72
TOKENS = np.int64([[0, ROWS - 1, 17], [-1, 31, 992]])


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def check_table(body, weights, stored, folder, tolerance=1e-5, **inputs):
    flags = "".join(f", bool {name}" for name in inputs)
    model = parse(f"(int64[b, n] x{flags}) => (e, y) {{ {body} }}")
    add_weights(model, weights)
    assert inspect(save(model, folder))["weight_bytes"] < 1.05 * stored
    inputs = {"x": TOKENS, **inputs}
    expected = run_onnxruntime(model, inputs)
    assert_same(run(model, list(inputs.values()), folder), expected, tolerance)


@pytest.mark.parametrize("dtype, tolerance", [("f4", 1e-5), ("f2", 2e-3)])
def test_a_head_that_the_file_has_again(dtype, tolerance, tmp_path):
    table = normal(ROWS, WIDTH).astype(dtype)
    weights = {"table": table, "head": table.T.copy()}
    check_table(
        "e = Gather(table, x) y = MatMul(e, head)", weights, table.nbytes, tmp_path, tolerance
    )


def test_a_scale_after_a_large_head_stays_out_of_it(tmp_path):
    table = normal(16_384, 256) / 16
    weights = {"table": table, "head": table.T.copy(), "scale": np.array(0.3, "f")}
    body = "e = Gather(table, x) p = MatMul(e, head) y = Mul(p, scale)"
    check_table(body, weights, table.nbytes, tmp_path)


def test_a_head_that_differs_in_its_last_element(tmp_path):
    table = normal(ROWS, WIDTH)
    weights = {"table": table, "head": table.T.copy()}
    weights["head"][-1, -1] += 1
    check_table("e = Gather(table, x) y = MatMul(e, head)", weights, 2 * table.nbytes, tmp_path)


@pytest.mark.parametrize("flag", [False, True])
def test_a_table_and_its_head_in_branches(flag, tmp_path):
    branch = """g () => (e{0}, y{0}) {{
        e{0} = Gather(table, x)  h{0} = {0}(e{0})
        w{0} = Transpose(table)  y{0} = MatMul(h{0}, w{0}) }}"""
    body = (
        f"e, y = If<then_branch = {branch.format('Relu')}, else_branch = {branch.format('Neg')}>(c)"
    )
    table = normal(ROWS, WIDTH)
    check_table(body, {"table": table}, table.nbytes, tmp_path, c=np.array(flag))


@pytest.mark.parametrize("dtype, low, zero", [("u1", 0, 127), ("u1", 3, 131), ("i1", -128, 0)])
def test_a_table_of_bytes(dtype, low, zero, tmp_path):
    table = RANDOM.integers(low, np.iinfo(dtype).max + 1, (ROWS, 2 * WIDTH)).astype(dtype)
    weights = {"table": table, "scale": np.array(0.01, "f"), "zero": np.array(zero, dtype)}
    body = """codes = Gather(table, x)  e = DequantizeLinear(codes, scale, zero)
        turned = Transpose(table)  head = DequantizeLinear(turned, scale, zero)
        y = MatMul(e, head)"""
    model = parse(f"(int64[b, n] x) => (e, y) {{ {body} }}")
    add_weights(model, weights)
    assert inspect(save(model, tmp_path))["weight_bytes"] < 1.05 * table.nbytes
    real = (table.astype("f") - zero) * weights["scale"]
    assert_same(run(model, [TOKENS], tmp_path), [real[TOKENS], real[TOKENS] @ real.T], 1e-5)


# Gradients. Sharing starts at 2^22 elements.

DEPTH = 200
HIDDEN = 10_531  # Several parts, and a last panel that is not full.


def check_gradient(model, function, x, stored, folder, tolerance=1e-4):
    path = save(model, folder)
    assert inspect(path, "--grad", "x")["weight_bytes"] < 1.05 * stored
    leaf = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    y = function(leaf)
    seed = normal(*y.shape).astype(x.dtype)
    y.backward(torch.tensor(seed).double())
    outputs, gradients = run_gradients(path, [x], folder, ["x"], cotangents=[seed])
    expected = {"y": y.detach().numpy().astype(x.dtype), "x": leaf.grad.numpy().astype(x.dtype)}
    assert_gradients(outputs + gradients, expected, tolerance)


@pytest.mark.parametrize("name, dtype, tolerance", [("float", "f4", 1e-4), ("float16", "f2", 4e-3)])
def test_the_passes_share_frozen_weights(name, dtype, tolerance, tmp_path):
    """The scales would fold into one pass's weights and not the other's."""
    model = parse(f"""({name}[b, n, {DEPTH}] x) => (y) {{
        s = Mul(x, before)  h = MatMul(s, up)  t = Tanh(h)
        turned = Transpose(down)  p = MatMul(t, turned)  y = Mul(p, after) }}""")
    weights = {
        "before": normal(DEPTH),
        "up": normal(DEPTH, HIDDEN) / 16,
        "down": normal(DEPTH + 8, HIDDEN) / 64,
        "after": normal(DEPTH + 8),
    }
    weights = {key: value.astype(dtype) for key, value in weights.items()}
    add_weights(model, weights)
    before, up, down, after = (torch.tensor(w).double() for w in weights.values())
    check_gradient(
        model,
        lambda x: torch.tanh((x * before) @ up) @ down.T * after,
        normal(2, 5, DEPTH).astype(dtype),
        sum(w.nbytes for w in weights.values()),
        tmp_path,
        tolerance,
    )


def test_a_loop_shares_its_frozen_weight(tmp_path):
    model = parse("""(float[n, 2064] x) => (y) <int64 count = {3}> {
        y = Loop<body = g (int64 i, bool go, float[n, 2064] h) => (bool on, next) {
            on = Identity(go)  p = MatMul(h, w)  next = Tanh(p) }>(count, "", x) }""")
    w = normal(2064, 2064) / 50
    add_weights(model, {"w": w})

    def repeat(x):
        for _ in range(3):
            x = torch.tanh(x @ torch.tensor(w).double())
        return x

    check_gradient(model, repeat, normal(3, 2064), w.nbytes, tmp_path)


@pytest.mark.parametrize(
    "bits, block, has_zeros, depth, columns",
    [(4, 32, False, DEPTH, 21_001), (2, 128, True, 20_992, 207), (8, 16, True, 2064, 2064)],
)
def test_the_passes_share_weights_in_blocks(bits, block, has_zeros, depth, columns, tmp_path):
    def pack(codes):
        codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, -codes.shape[-1] % (8 // bits))])
        parts = codes.reshape(*codes.shape[:-1], -1, 8 // bits) << np.arange(0, 8, bits, dtype="u1")
        return parts.sum(-1, "u1")

    blocks = -(-depth // block)
    codes = RANDOM.integers(0, 2**bits, (columns, blocks, block), "u1")
    zeros = RANDOM.integers(0, 2**bits, (columns, blocks), "u1")
    # These are stored as f16, which the backward pass must not widen ahead of time.
    weights = {"codes": pack(codes), "scales": normal(columns, blocks).astype("f2").astype("f")}
    if has_zeros:
        weights["zeros"] = pack(zeros)
    else:
        zeros[:] = 2 ** (bits - 1)
    model = parse(f"""(float[b, n, {depth}] x) => (y) {{ y = com.microsoft.MatMulNBits
        <K = {depth}, N = {columns}, bits = {bits}, block_size = {block}>
        (x, {", ".join(weights)}) }}""")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    add_weights(model, weights)
    real = (codes - zeros[..., None].astype("d")) * weights["scales"][..., None]
    matrix = torch.tensor(real.reshape(columns, -1)[:, :depth]).T
    stored = inspect(save(model, tmp_path))["weight_bytes"]
    assert stored < 1.1 * sum(w.nbytes for w in weights.values())
    check_gradient(model, lambda x: x @ matrix, normal(2, 5, depth), stored, tmp_path)


@pytest.mark.parametrize("form", ["nf4", "signed bytes", "half"])
def test_other_weights_in_blocks(form, tmp_path):
    depth, columns, dtype = 256, 16_384, "f2" if form == "half" else "f4"
    scales = (normal(columns, depth // 64) / 512).astype(dtype)
    if form == "nf4":
        weights = {
            "codes": RANDOM.integers(0, 256, columns * depth // 2, "u1"),
            "scales": scales.ravel(),
        }
        body = f"""y = com.microsoft.MatMulBnb4
            <K = {depth}, N = {columns}, block_size = 64, quant_type = 1>(x, codes, scales)"""
    else:
        weights = {
            "codes": RANDOM.integers(-128, 128, (depth, columns), "i1"),
            "scales": scales.T.copy(),
        }
        body = "w = DequantizeLinear<axis = 0, block_size = 64>(codes, scales)  y = MatMul(x, w)"
    model = parse(f"(float{'16' * (form == 'half')}[n, {depth}] x) => (y) {{ {body} }}")
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    add_weights(model, weights)
    (matrix,) = run_onnxruntime(model, {"x": np.eye(depth, dtype=dtype)})
    check_gradient(
        model,
        lambda x: x @ torch.tensor(matrix).double(),
        normal(7, depth).astype(dtype),
        sum(w.nbytes for w in weights.values()),
        tmp_path,
        4e-3 if form == "half" else 1e-4,
    )


def test_a_small_model_keeps_its_second_copy(tmp_path):
    model = parse("(float[n, 512] x) => (y) { y = MatMul(x, w) }")
    add_weights(model, {"w": normal(512, 768)})
    assert "copy" not in tenon("inspect", save(model, tmp_path), "--grad", "x").stdout
