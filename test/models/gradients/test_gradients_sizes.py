"""Gradients of models whose sizes depend on data, against PyTorch's."""

import importlib

import numpy as np
import pytest
import support
import torch
from gpu_support import find_drivers
from gradient_support import assert_gradients, run_gradients
from onnx_support import add_weights, parse, save
from python_support import tenon
from support import BUILD, RUNTIME, build_program, execute

importlib.import_module("tenon.torch")

NUMBERS = """<int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] second = {1},
    bool yes = {1}, float nought = {0}, float half = {0.5}>"""
W = np.random.default_rng(0).uniform(-0.5, 0.5, (4, 4)).astype(np.float32)


def build(extra_input, body, outputs="y"):
    """The body starts from h, so that a gradient has to pass the size to reach x and w."""
    start = "product = MatMul(x, w) h = Tanh(product)"
    model = parse(f"(float[n, 4] x, {extra_input} a) => ({outputs}) {NUMBERS} {{ {start} {body} }}")
    return add_weights(model, {"w": W})


REPEAT = """ends = CumSum(a, zero)
    count = ReduceSum<keepdims = 0>(a)
    frames = Range(zero, count, one)
    column = Unsqueeze(frames, second)
    past = GreaterOrEqual(column, ends)
    ones = Cast<to = 7>(past)
    tokens = ReduceSum<keepdims = 0>(ones, second)
    spread = Gather(h, tokens)
    mixed = MatMul(spread, w)
    y = Softmax(mixed)"""


def halve_until(h, w, limit):
    items = []
    while len(items) < 20 and (not items or h.abs().max() > limit):
        h = (h @ w).sin() / 2
        items.append(h)
    return torch.stack(items)


def halving(count, outputs, item):
    return f"""most = Constant<value = int64 {{20}}>()
        {outputs} = Loop({count}, yes, h) <
            body = b(int64 i, bool c, float[n, 4] g) => (go, next{", item" * item}) {{
            mixed = MatMul(g, w)
            wave = Sin(mixed)
            next = Mul(wave, half)
            item = Identity(next)
            sizes = Abs(next)
            size = ReduceMax<keepdims = 0>(sizes)
            go = Greater(size, a) }}>"""


def select_twice(h, w, a):
    rows = h[h[:, 0] > a] @ w
    return rows[rows > 0].exp()


def add_prefixes(h, w, ends):
    total = h
    for end in ends:
        total = total * (h[:end] @ w).sin().sum(0).cos()
    return total


def append_rows(h, w, count):
    for _ in range(count):
        h = torch.cat([h, (h @ w).sin().mean(0, keepdim=True)])
    return h


# The input `a`, the rest of the graph, the same in PyTorch, and values of `a` for five rows.
CASES = {
    "repeat_interleave": (
        "int64[n]",
        REPEAT,
        lambda h, w, a: (h.repeat_interleave(a, 0) @ w).softmax(-1),
        [[2, 0, 3, 1, 1], [0] * 5, [90] * 5],
    ),
    "selection by masks": (
        "float",
        """column = Gather<axis = 1>(h, zero)
        keep = Greater(column, a)
        kept = Compress<axis = 0>(h, keep)
        rows = MatMul(kept, w)
        all = Constant<value = int64[1] {-1}>()
        flat = Reshape(rows, all)
        positive = Greater(flat, nought)
        picked = Compress(flat, positive)
        y = Exp(picked)""",
        select_twice,
        [0.0, -2.0, 2.0],
    ),
    "slice by data": (
        "int64[2]",
        """from, to = Split<num_outputs = 2>(a)
        part = Slice(h, from, to, first)
        turned = Transpose(part)
        scores = MatMul(part, turned)
        y = Softmax(scores)""",
        lambda h, w, a: (h[a[0] : a[1]] @ h[a[0] : a[1]].T).softmax(-1),
        [[1, 4], [-2, 99], [3, 3]],
    ),
    "resize to a value": (
        "int64[2]",
        """axes = Constant<value = int64[2] {0, 1}>()
        image = Unsqueeze(h, axes)
        large = Resize<mode = "linear", axes = [2, 3]>(image, , , a)
        y = Sin(large)""",
        lambda h, w, a: torch.nn.functional.interpolate(
            h[None, None], a.tolist(), mode="bilinear"
        ).sin(),
        [[11, 3], [2, 40]],
    ),
    "branches of different extents": (
        "int64[1]",
        """flag = Greater(a, one)
        y = If(flag) <
            then_branch = t() => (float[] many) {
                times = Concat<axis = 0>(a, second)
                tiled = Tile(h, times)
                mixed = MatMul(tiled, w)
                many = Sin(mixed) },
            else_branch = e() => (float[] few) {
                part = Slice(h, first, a, first)
                few = Exp(part) }>""",
        lambda h, w, a: (h.tile(int(a), 1) @ w).sin() if a > 1 else h[:a].exp(),
        [[3], [1], [-1]],
    ),
    "loop that ends early": ("float", halving("most", "end, y", True), halve_until, [0.01, 9.0]),
    "stack without a count": ("float", halving("", "end, y", True), halve_until, [0.01, 9.0]),
    "loop without a count": (
        "float",
        halving("", "y", False),
        lambda h, w, a: halve_until(h, w, a)[-1],
        [0.01, 9.0],
    ),
    "carried value that grows": (
        "int64",
        """y = Loop(a, yes, h) <body = b(int64 i, bool c, float[] g) => (go, next) {
            mixed = MatMul(g, w)
            wave = Sin(mixed)
            row = ReduceMean(wave, first)
            next = Concat<axis = 0>(g, row)
            go = Identity(c) }>""",
        append_rows,
        [3, 1, 12],
    ),
    "size in a loop": (
        "int64[k]",
        """count = Size(a)
        y = Loop(count, yes, h) <body = b(int64 i, bool c, float[n, 4] g) => (go, next) {
            item = Gather(a, i)
            end = Unsqueeze(item, first)
            part = Slice(h, first, end, first)
            mixed = MatMul(part, w)
            wave = Sin(mixed)
            sum = ReduceSum(wave, first)
            factor = Cos(sum)
            next = Mul(g, factor)
            go = Identity(c) }>""",
        add_prefixes,
        [[2, 5, 0, 3], [1]],
    ),
}


def expect(name, value):
    """The inputs, the output, a cotangent, and the gradients."""
    torch.manual_seed(1)
    x, w = torch.randn(5, 4, requires_grad=True), torch.tensor(W, requires_grad=True)
    a = torch.tensor(value)
    y = CASES[name][2]((x @ w).tanh(), w, a)
    seed = torch.randn_like(y)
    gradients = dict(zip("xw", torch.autograd.grad(y, [x, w], seed), strict=True))
    inputs = [x.detach().numpy(), a.numpy()]
    return inputs, y.detach().numpy(), seed.numpy(), {k: g.numpy() for k, g in gradients.items()}


def compare(model, name):
    """All forward passes run first, so a backward one cannot rest on what the context holds."""
    expected = [expect(name, value) for value in CASES[name][3]]
    passes = [model.vjp(*inputs) for inputs, *_ in expected]
    for (y, pullback), (_, want, seed, gradients) in zip(passes, expected, strict=True):
        np.testing.assert_allclose(y, want, rtol=1e-4, atol=1e-6, strict=True)
        assert_gradients(list(pullback(seed).values()), gradients, 1e-4)


def compile_case(name, **options):
    return tenon.compile(build(*CASES[name][:2]).SerializeToString(), grad=["x", "w"], **options)


@pytest.mark.parametrize("name", CASES)
def test_gradients(name):
    compare(compile_case(name), name)


def test_gradients_on_a_gpu():
    find_drivers()
    compare(compile_case("repeat_interleave", device="webgpu"), "repeat_interleave")


def test_a_layer_of_pytorch_and_a_cotangent_of_another_shape():
    model = compile_case("repeat_interleave", max_sizes={"frames": 8})
    (x, a), _, seed, gradients = expect("repeat_interleave", [2, 0, 3, 1, 1])
    layer, leaf = tenon.torch.Module(model), torch.tensor(x, requires_grad=True)
    layer(leaf, torch.tensor(a)).backward(torch.tensor(seed))
    assert_gradients([leaf.grad.numpy(), layer.w.grad.numpy()], gradients, 1e-4)
    with pytest.raises(ValueError, match="d_y.*axis 0 is 6, but in the forward pass it was 7"):
        model.vjp(x, a)[1](seed[1:])


@pytest.mark.parametrize("name", ["repeat_interleave", "selection by masks"])
def test_the_tool_runs_and_checks_them(name, tmp_path):
    path = save(build(*CASES[name][:2]), tmp_path)
    inputs, want, seed, gradients = expect(name, CASES[name][3][0])
    (y,), found = run_gradients(path, inputs, tmp_path, ["x", "w"], "-O0", cotangents=[seed])
    np.testing.assert_allclose(y, want, rtol=1e-4, strict=True)
    assert_gradients(found, gradients, 1e-4)
    files = [tmp_path / "x.npy", tmp_path / "a.npy"]
    for file, array in zip(files, inputs, strict=True):
        np.save(file, array)
    support.tenon("check", path, "--grad", "x,w", "--input", *files)


# The second call of the tape takes the first one's output. Then the passes are called directly.
TRAINER = """
#include "net.h"
#include <stdio.h>
#include <tenon/grad.h>

static void print(const float *values, int64_t count) {
  while (count--)
    printf("%.9g ", *values++);
  puts("");
}

int main(void) {
  const float x[] = {1, 0, -1, 2, 0.5f, -2, 1, 1}, w[] = {WEIGHTS};
  const float seed[12] = {1, 0, 0, 0, 0, 0, 1};
  const int64_t shape[] = {2, 4}, counts[][3] = {{1, 2}, {2, 0, 3}}, one[] = {5, 4};
  const float last[20] = {0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2};
  static unsigned char saved[4096];
  float grad_x[8], grad_w[16];
  tenon_tape *tape;
  tenon_model *net;
  tenon_context *context;
  tenon_variable leaf, inputs[2];
  tenon_tensor view = tenon_tensor_view(x, TENON_F32, 2, shape);
  if (tenon_tape_create(NULL, &tape) || tenon_model_create(tape, &net_module, NULL, &net) ||
      tenon_variable_create(tape, &view, TENON_NEEDS_GRADIENT, &leaf))
    return 1;
  inputs[0] = leaf;
  for (int64_t rows = 2; rows < 4; ++rows) {
    tenon_variable y;
    view = tenon_tensor_view(counts[rows - 2], TENON_I64, 1, &rows);
    if (tenon_variable_create(tape, &view, 0, &inputs[1]) ||
        tenon_model_call(net, inputs, 2, &y, 1))
      return 2;
    inputs[0] = y;
  }
  view = tenon_tensor_view(last, TENON_F32, 2, one);
  if (tenon_tape_backward(tape, inputs, &view, 1) || tenon_variable_gradient(tape, leaf, &view))
    return 3;
  print(view.data, 8);
  tenon_variable_value(tape, inputs[0], &view);
  print(view.data, view.shape[0] * 4);
  tenon_tape_destroy(tape);

  if (tenon_context_create(&net_module, NULL, &context) || net_saved_size(2) > 4096 ||
      tenon_context_reserve(context, shape, TENON_RESERVE_ANY_LAYOUT) ||
      net_forward(context, 2, x, counts[0], w, saved) ||
      tenon_context_get_output(context, NET_Y_INDEX, &view) ||
      net_backward(context, 2, view.shape[0], x, counts[0], w, seed, saved, grad_x, grad_w))
    return 4;
  print(grad_x, 8);
  tenon_context_destroy(context);
  return 0;
}
"""


def test_the_tape_and_the_entry_points(tmp_path):
    path = save(build("int64[n]", REPEAT), tmp_path)
    support.tenon("compile", path, "--cpu", "native", "--grad", "x,w", "-o", tmp_path / "net.o")
    source = TRAINER.replace("WEIGHTS", ", ".join(f"{value:.9}f" for value in W.flat))
    libraries = [BUILD / "lib" / "libtenon_grad.a", RUNTIME, "-lm"]
    printed = execute(build_program(source, [tmp_path / "net.o"], tmp_path, flags=libraries)).stdout

    x, w = torch.tensor([[1, 0, -1, 2], [0.5, -2, 1, 1]], requires_grad=True), torch.tensor(W)
    layer = CASES["repeat_interleave"][2]
    y = layer((x @ w).tanh(), w, torch.tensor([1, 2]))
    z = layer((y @ w).tanh(), w, torch.tensor([2, 0, 3]))
    (through_both,) = torch.autograd.grad(z[0, 1] + 2 * z[4, 3], x, retain_graph=True)
    (through_one,) = torch.autograd.grad(y[0, 0] + y[1, 2], x)
    for line, want in zip(printed.splitlines(), [through_both, z, through_one], strict=True):
        np.testing.assert_allclose(
            np.float32(line.split()), want.detach().flatten(), atol=1e-7, rtol=1e-4
        )


def test_a_loss_needs_a_shape_that_is_known_before_the_call(tmp_path):
    path = save(build("int64[n]", REPEAT), tmp_path)
    refusal = support.tenon("inspect", path, "--grad", "w", "--loss", "mse", status=1).stderr
    assert "its shape depends on data" in refusal
