"""Compiled gradients against finite differences and NumPy, and the flags and header around them."""

import json

import numpy as np
import onnx
import pytest
from gradient_support import assert_gradients, run_gradients
from onnx_support import add_weights, parse, save
from support import build_program, execute, inspect, node, tenon, write_graph


def write_model(folder, text, **weights):
    """`weights` are the shapes of initializers with seeded random values."""
    uniform = np.random.default_rng(0).uniform
    arrays = {name: uniform(-0.5, 0.5, shape).astype(np.float32) for name, shape in weights.items()}
    return save(add_weights(parse(text), arrays), folder)


def get_weights(path):
    return {w.name: onnx.numpy_helper.to_array(w) for w in onnx.load(path).graph.initializer}


LINEAR = "(float[batch, 5] x) => (float[batch, 3] y) { y = Gemm<transB = 1>(x, w, b) }"


@pytest.fixture
def linear(tmp_path):
    return write_model(tmp_path, LINEAR, w=(3, 5), b=(3,))


NETWORKS = {
    "residual": (
        """(float[batch, 3, 9, 9] x) => (float[batch, 8] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
            r = Relu(a)
            p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(r)
            c = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(p, w2)
            s = Conv<strides = [2, 2]>(p, w3)
            t = Add(c, s)
            g = GlobalAveragePool(t)
            y = Flatten(g)
        }""",
        {"w1": (4, 3, 3, 3), "b1": (4,), "w2": (8, 4, 3, 3), "w3": (8, 4, 1, 1)},
    ),
    "separable": (
        """(float[1, 8, height, width] x) => (float[1, 4, h, w] y) {
            a = Conv<group = 8, strides = [2, 2], pads = [1, 1, 1, 1]>(x, w1)
            h = HardSwish(a)
            c = Conv<group = 2, dilations = [2, 1], pads = [2, 0, 2, 0]>(h, w2)
            p = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(c)
            u = ConvTranspose<strides = [2, 2]>(p, w3)
            y = InstanceNormalization(u, scale, shift)
        }""",
        {"w1": (8, 1, 3, 3), "w2": (8, 4, 3, 1), "w3": (8, 4, 3, 3), "scale": (4,), "shift": (4,)},
    ),
    "attention": (
        """(int64[batch, length] ids) => (float[batch, length, 8] y)
        <int64[4] heads = {0, 0, 2, 4}, int64[3] joined = {0, 0, 8}> {
            e = Gather(table, ids)
            n = LayerNormalization(e, scale, shift)
            all = MatMul(n, w1)
            q, k, v = Split<axis = -1, num_outputs = 3>(all)
            q1 = Reshape(q, heads)
            k1 = Reshape(k, heads)
            v1 = Reshape(v, heads)
            q2 = Transpose<perm = [0, 2, 1, 3]>(q1)
            k2 = Transpose<perm = [0, 2, 3, 1]>(k1)
            v2 = Transpose<perm = [0, 2, 1, 3]>(v1)
            scores = MatMul(q2, k2)
            p = Softmax(scores)
            o = MatMul(p, v2)
            o1 = Transpose<perm = [0, 2, 1, 3]>(o)
            o2 = Reshape(o1, joined)
            z = MatMul(o2, w2)
            g = Gelu(z)
            y = Add(g, e)
        }""",
        {"table": (100, 8), "scale": (8,), "shift": (8,), "w1": (8, 24), "w2": (8, 8)},
    ),
    "recurrent": (
        """(float[batch, 2, 3] x) => (float[batch, 2, 2, 4] y, float[2, 2, 4] c) {
            y, h, c = LSTM<hidden_size = 4, direction = "bidirectional">(x, w, r, b)
        }""",
        {"w": (2, 16, 3), "r": (2, 16, 4), "b": (2, 32)},
    ),
    "branch": (
        """(float[4, 4] x) => (float[4, 4] y) <float zero = {0}> {
            total = ReduceSum<keepdims = 0>(x)
            flag = Greater(total, zero)
            y = If(flag) <
                then_branch = a () => (float[4, 4] t) { m = MatMul(x, w) t = Tanh(m) },
                else_branch = b () => (float[4, 4] e) { m2 = MatMul(w, x) e = Sin(m2) }>
        }""",
        {"w": (4, 4)},
    ),
    "resampling": (
        """(float[1, 2, 5, 6] x) => (float[1, 2, 8, 3] y) <int64[4] sizes = {1, 2, 8, 9},
        int64[8] pads = {0, 0, 1, 2, 0, 0, 2, 0}, int64[1] k = {3}, int64 axis = {2}> {
            p = Pad<mode = "reflect">(x, pads)
            r = Resize<mode = "linear">(p, , , sizes)
            s = CumSum(r, axis)
            y, where = TopK(s, k)
        }""",
        {},
    ),
}


@pytest.mark.parametrize("flags", [[], ["-O0"]], ids=["optimized", "plain"])
@pytest.mark.parametrize("name", NETWORKS)
def test_network_matches_finite_differences(name, flags, tmp_path):
    text, weights = NETWORKS[name]
    model = write_model(tmp_path, text, **weights)
    report = tenon("check", model, "--grad", "*", "--verify-each", *flags).stdout
    assert all(f'ok      gradient of "{weight}"' in report for weight in weights)


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f64", "complex64", "complex128"])
def test_element_types(dtype, tmp_path):
    nodes = [node("matmul", "x w", "m"), node("tanh", "m", "t"), node("abs", "x", "a")]
    inputs = {"x": (dtype, ["batch", 3]), "w": (dtype, [3, 4])}
    model = write_graph(tmp_path / "model.json", inputs, nodes, ["t", "a"])
    assert tenon("check", model, "--grad", "x,w").stdout.count("ok      gradient") == 2


@pytest.mark.parametrize(("convention", "scale"), [("wirtinger", 1), ("torch", 2)])
def test_real_and_complex_parts_of_a_concat(convention, scale, tmp_path):
    inputs = {"x": ("f32", [2]), "z": ("complex64", [1])}
    model = write_graph(tmp_path / "m.json", inputs, [node("concat", "x z", "y", axis=0)], ["y"])
    arrays = [np.zeros(2, np.float32), np.zeros(1, np.complex64)]
    seed = np.array([1 + 2j, 3 + 4j, 5 + 6j], np.complex64)
    _, (x, z) = run_gradients(
        model, arrays, tmp_path, ["x", "z"], "--complex-grad", convention, cotangents=[seed]
    )
    assert (x.tolist(), z.tolist()) == ([2 / scale, 6 / scale], [5 + 6j])


def test_gradients_come_in_the_order_named(linear, tmp_path):
    random = np.random.default_rng(1)
    x, seed = (random.standard_normal(shape, np.float32) for shape in [(4, 5), (4, 3)])
    _, gradients = run_gradients(linear, [x], tmp_path, ["b", "x", "@weights"], cotangents=[seed])
    expected = {"b": seed.sum(0), "x": seed @ get_weights(linear)["w"], "w": seed.T @ x}
    assert_gradients(gradients, expected, 1e-5)


def test_an_empty_batch_gives_zeros(linear, tmp_path):
    _, gradients = run_gradients(linear, [np.zeros((0, 5), np.float32)], tmp_path, ["x", "w"])
    assert_gradients(gradients, {"x": np.zeros((0, 5), "f"), "w": np.zeros((3, 5), "f")}, 0)


def test_cross_entropy_skips_the_ignored_class(linear, tmp_path):
    x = np.random.default_rng(1).standard_normal((4, 5), np.float32)
    classes = np.array([2, -100, 0, 2])
    (y, loss), gradients = run_gradients(
        linear, [x, classes], tmp_path, ["b"], "--loss", "cross-entropy"
    )
    chances = (np.exp(y) / np.exp(y).sum(1, keepdims=True))[classes >= 0]
    truth = np.eye(3, dtype=np.float32)[classes[classes >= 0]]
    assert loss == pytest.approx(-np.log(chances[truth == 1]).mean(), 1e-5)
    assert_gradients(gradients, {"b": (chances - truth).mean(0)}, 1e-5)


@pytest.mark.parametrize("bad", [3, -1])
def test_cross_entropy_refuses_other_classes(bad, linear, tmp_path):
    np.save(tmp_path / "target.npy", np.array([0, bad]))
    flags = ["--grad", "w", "--loss", "cross-entropy", "--input", f"target={tmp_path}/target.npy"]
    assert "out of range" in tenon("bench", linear, *flags, status=1).stderr


def test_mean_squared_error_of_a_derived_shape(tmp_path):
    text = "(float[n] x) => (float[m] y) { y = Concat<axis = 0>(x, w) }"
    model = write_model(tmp_path, text, w=(2,))
    tenon("check", model, "--grad", "x,w", "--loss", "mse")
    x, target = np.arange(3, dtype=np.float32), np.ones(5, np.float32)
    (y, loss), gradients = run_gradients(model, [x, target], tmp_path, ["x"], "--loss", "mse")
    assert loss == pytest.approx(((y - target) ** 2).mean(), 1e-6)
    assert_gradients(gradients, {"x": 2 * (x - 1) / 5}, 1e-6)
    with pytest.raises(AssertionError, match='"target" is f32.4., .* axis 0 must be 5'):
        run_gradients(model, [x, target[:4]], tmp_path, ["x"], "--loss", "mse")


def test_a_library_gives_the_gradients_that_it_has(linear, tmp_path):
    library = tmp_path / "linear.so"
    tenon("compile", linear, "-o", library, "--cpu", "native", "--grad", "@weights")
    _, gradients = run_gradients(library, [np.ones((4, 5), np.float32)], tmp_path, ["b"])
    assert_gradients(gradients, {"b": np.full(3, 4, np.float32)}, 0)
    assert "compile it with --grad x" in tenon("bench", library, "--grad", "x", status=1).stderr
    timing = tenon("bench", library, "--grad", "@weights", "--iterations", 2, "--json").stdout
    assert json.loads(timing)["iterations"] == 2
    backward = inspect(library)["backward"]
    assert [output["name"] for output in backward["outputs"]] == ["grad_w", "grad_b"]


def test_results_do_not_depend_on_threads(tmp_path):
    text, weights = NETWORKS["residual"]
    model = write_model(tmp_path, text, **weights)
    x = np.random.default_rng(1).standard_normal((64, 3, 9, 9), np.float32)
    one, three = (run_gradients(model, [x], tmp_path, ["*"], "--threads", n)[1] for n in (1, 3))
    assert [a.tobytes() for a in one] == [b.tobytes() for b in three]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--grad", "weigth"], 1, 'matches no float input or weight of the model; did you mean "w'),
        (["--grad", "steps"], 1, '"steps": that input is i64, and only floats'),
        (["--grad", "x"], 1, 'node "pick" (ArgMax): no gradient can reach "x"'),
        (["--grad", "weight", "--loss", "hinge"], 2, "expected mse or cross-entropy"),
        (["--loss", "mse"], 2, "need --grad"),
        (["--grad", "x,,weight"], 2, "with commas between them"),
        (["--grad", "weight", "--data", "."], 2, "neither --data nor"),
    ],
)
def test_errors(flags, status, message, tmp_path):
    text = """(float[2, 3] x, int64[1] steps) => (float[2, 1] y) {
        [pick] i = ArgMax<axis = 1>(x)
        j = Add(i, steps)
        f = Cast<to = 1>(j)
        y = Mul(f, weight)
    }"""
    model = write_model(tmp_path, text, weight=(1,))
    assert message in tenon("check", model, *flags, status=status).stderr


def test_a_cotangent_must_suit_its_output(linear, tmp_path):
    x = np.ones((4, 5), np.float32)
    with pytest.raises(AssertionError, match='the cotangent of "y" must be f32.4, 3.'):
        run_gradients(linear, [x], tmp_path, ["x"], cotangents=[x])
    with pytest.raises(AssertionError, match="2 cotangents are given"):
        run_gradients(linear, [x], tmp_path, ["x"], cotangents=[x, x])


PROGRAM = r"""
#include "net.h"
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  float x[] = {1, 2, 3, 4}, w[NET_W_COUNT] = {1, -1}, target[] = {0, 0, 0, 0}, one = 1;
  float y[4], loss, grad_x[4], grad_w[2];
  uint8_t *saved = (uint8_t *)malloc((size_t)SAVED_SIZE + 1);
  tenon_context *context;
  if (tenon_context_create(&net_module, NULL, &context) ||
      net_forward(context, DIMS x, target, w, y, &loss, saved) ||
      net_backward(context, DIMS x, target, w, &one, saved, grad_x, grad_w))
    return 1;
  printf("%g %g %g %g %g\n", loss, grad_x[2], grad_x[3], grad_w[0], grad_w[1]);
  tenon_context_destroy(context);
  free(saved);
  return 0;
}
"""


@pytest.mark.parametrize(
    ("flags", "macros"),
    [
        ([], ["-DDIMS=2,", "-DSAVED_SIZE=net_saved_size(2)"]),
        (["--dim", "n=2"], ["-DDIMS=", "-DSAVED_SIZE=NET_SAVED_SIZE"]),
    ],
)
def test_entry_points_from_c(flags, macros, tmp_path):
    text = "(float[n, 2] x) => (float[n, 2] y) { y = Mul(x, w) }"
    model, code = write_model(tmp_path, text, w=(2,)), tmp_path / "net.o"
    tenon("compile", model, "-o", code, "--grad", "x,w", "--loss", "mse", *flags)
    program = build_program(PROGRAM, [code], tmp_path, flags=macros)
    assert execute(program).stdout == "7.5 1.5 2 5 -10\n"
