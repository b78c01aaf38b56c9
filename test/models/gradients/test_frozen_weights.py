"""With --grad, frozen filters and quantized weights take the room that they do for inference."""

import numpy as np
import pytest
import torch
from gradient_support import assert_gradients, run_gradients
from onnx import TensorProto, helper
from onnx_support import add_weights, parse, run, run_onnxruntime, save
from support import inspect, tenon
from torch.nn import functional

RANDOM = np.random.default_rng(8)


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def check(model, function, x, folder):
    path = save(model, folder)
    assert inspect(path, "--grad", "x")["weight_bytes"] < 1.03 * inspect(path)["weight_bytes"]
    leaf = torch.tensor(x).double().requires_grad_()
    y = function(leaf)
    seed = normal(*y.shape)
    y.backward(torch.tensor(seed).double())
    outputs, gradients = run_gradients(path, [x], folder, ["x"], cotangents=[seed])
    assert_gradients(outputs, {"y": y.detach().float().numpy()}, 1e-4)
    assert_gradients(gradients, {"x": leaf.grad.float().numpy()}, 1e-4)


def quantize(form, *shape, axis):
    """The operands of a DequantizeLinear, and what it gives."""
    along = [-1 if other == axis else 1 for other in range(len(shape))]
    dtype = "i1" if form == "symmetric" else "u1"
    codes = RANDOM.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)
    scale = RANDOM.uniform(1, 2, shape[axis]).astype("f") / 2000
    zero = {
        "symmetric": 0,
        "one zero point": 121,
        "zero points": RANDOM.integers(99, 150, scale.size),
    }
    zero = np.broadcast_to(zero[form], scale.shape).astype(dtype)
    real = (codes - zero.astype("d").reshape(along)) * scale.reshape(along)
    return {"codes": codes, "scale": scale, "zero": zero}, torch.tensor(real)


FORMS = ["symmetric", "one zero point", "zero points"]


@pytest.mark.parametrize("form", FORMS)
def test_a_matrix_of_bytes(form, tmp_path):
    weights, real = quantize(form, 400, 330, axis=1)
    model = parse("""(float[n, 400] x) => (y) {
        w = DequantizeLinear(codes, scale, zero)  p = MatMul(x, w)  y = Tanh(p) }""")
    check(add_weights(model, weights), lambda x: (x @ real).tanh(), normal(9, 400), tmp_path)


def test_a_matrix_of_four_bits_with_a_scale_for_each_column(tmp_path):
    codes, scale = RANDOM.integers(-8, 8, (320, 200)), RANDOM.uniform(0.01, 0.02, 200).astype("f")
    model = parse(
        "(float[n, 320] x) => (y) { w = DequantizeLinear(codes, scale)  y = MatMul(x, w) }"
    )
    model.graph.initializer.append(
        helper.make_tensor("codes", TensorProto.INT4, codes.shape, codes)
    )
    real = torch.tensor(codes * scale)
    check(add_weights(model, {"scale": scale}), lambda x: x @ real, normal(9, 320), tmp_path)


@pytest.mark.parametrize("form, stride", list(zip(FORMS, [1, 2, 1], strict=True)))
def test_a_filter_of_bytes(form, stride, tmp_path):
    weights, real = quantize(form, 150, 96, 3, 3, axis=0)
    # Without a stride, that is large enough to transform the filter for Winograd's method.
    height = 120 if form == "symmetric" else 7
    model = parse(f"""(float[2, 96, {height}, 12] x) => (y) {{
        w = DequantizeLinear<axis = 0>(codes, scale, zero)
        y = Conv<pads = [1, 1, 1, 1], strides = [{stride}, {stride}]>(x, w) }}""")
    add_weights(model, weights)
    check(
        model,
        lambda x: functional.conv2d(x, real, None, stride, 1),
        normal(2, 96, height, 12),
        tmp_path,
    )


def test_float_filters_with_batch_norms(tmp_path):
    """Sharing floats starts at 2^22 elements. The first filter is for Winograd's method."""
    model = parse("""(float[1, 128, 48, 48] x) => (y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, first)
        b = BatchNormalization(a, gain, bias, mean, variance)  c = Tanh(b)
        d = Conv<strides = [3, 3]>(c, second)  e = Tanh(d)
        y = Conv<strides = [2, 2]>(e, third) }""")
    weights = {
        "first": normal(128, 128, 3, 3) / 32,
        "second": normal(1000, 128, 3, 3) / 32,
        "third": normal(3100, 1000, 1, 1) / 32,
        "mean": normal(128),
        "variance": 1 + normal(128) ** 2,
        "gain": normal(128),
        "bias": normal(128),
    }
    first, second, third, *norm = (torch.tensor(w).double() for w in weights.values())

    def apply(x):
        x = functional.batch_norm(functional.conv2d(x, first, padding=1), *norm).tanh()
        return functional.conv2d(functional.conv2d(x, second, stride=3).tanh(), third, stride=2)

    check(add_weights(model, weights), apply, normal(1, 128, 48, 48), tmp_path)
    path = tmp_path / "model.onnx"
    module = inspect(path, "--grad", "gain,bias")
    assert module["weight_bytes"] < 1.03 * inspect(path)["weight_bytes"]
    assert any("winograd_input" in step["ops"] for step in module["forward"]["steps"])


def test_an_integer_network_with_a_float_head(tmp_path):
    model = parse("""(float[n, 96, 5, 5] x) => (features, y) {
        q = QuantizeLinear(x, step, middle)  r = DequantizeLinear(q, step, middle)
        w = DequantizeLinear<axis = 0>(codes, scale, zero)  c = Conv(r, w)  a = Relu(c)
        p = QuantizeLinear(a, step, middle)  s = DequantizeLinear(p, step, middle)
        features = Flatten(s)  y = MatMul(features, head) }""")
    weights, _ = quantize("symmetric", 160, 96, 5, 5, axis=0)
    weights |= {"step": np.array(0.125, "f"), "middle": np.array(128, "u1"), "head": normal(160, 4)}
    path = save(add_weights(model, weights), tmp_path)
    module = inspect(path, "--grad", "head")
    assert module["weight_bytes"] < 1.03 * inspect(path)["weight_bytes"]
    assert any(step["in_integers"] and step["factors"] for step in module["forward"]["steps"])

    x, seeds = normal(3, 96, 5, 5), [normal(3, 160), normal(3, 4)]
    (features, _), gradients = run_gradients(path, [x], tmp_path, ["head"], cotangents=seeds)
    np.testing.assert_allclose(features, run_onnxruntime(model, {"x": x})[0], atol=0.125)
    assert_gradients(gradients, {"head": features.T @ seeds[1]}, 1e-5)


@pytest.mark.parametrize("bits", [4, 8])
def test_quantizing_spares_what_is_trained(bits, tmp_path):
    flags = ["--quantize", f"int{bits}"]
    weights = {"frozen": normal(256, 320) / 16, "trained": normal(320, 32) / 16}
    alone = add_weights(parse("(float[n, 256] x) => (y) { y = MatMul(x, frozen) }"), weights)
    (rounded,) = run(alone, [np.eye(256, dtype="f")], tmp_path, *flags)
    assert not np.array_equal(rounded, weights["frozen"])

    model = parse("(float[n, 256] x) => (y) { h = MatMul(x, frozen)  y = MatMul(h, trained) }")
    path = save(add_weights(model, weights), tmp_path)
    # The model's own function has its copy of a parameter.
    room = rounded.size * (bits + 0.5) / 8 + 2 * weights["trained"].nbytes
    assert inspect(path, "--grad", "x,trained", *flags)["weight_bytes"] < 1.01 * room
    x, seed = normal(5, 256), normal(5, 32)
    outputs, gradients = run_gradients(path, [x], tmp_path, ["x", "tr*"], *flags, cotangents=[seed])
    expected = {
        "y": x @ rounded @ weights["trained"],
        "x": seed @ weights["trained"].T @ rounded.T,
        "trained": (x @ rounded).T @ seed,
    }
    assert_gradients(outputs + gradients, expected, 1e-5)
    assert "has rounded nothing" in tenon("inspect", path, "--grad", "@weights", *flags).stderr
