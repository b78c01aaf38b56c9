"""Derivatives of gradients, against PyTorch's in f64."""

import importlib

import numpy as np
import pytest
import support
import torch
from onnx_support import add_weights, parse, save
from pt2_support import Function
from python_support import tenon
from support import build_program, execute, node, run_model, write_graph
from torch import nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

importlib.import_module("tenon.torch")


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-7, atol=1e-9)


def penalize(network, x):
    """The gradients of a function of all the network's gradients."""
    leaves = {"x": x, **dict(network.named_parameters())}
    y = network(x)
    slopes = torch.autograd.grad(y.sin().sum(), list(leaves.values()), create_graph=True)
    penalty = sum((slope / 8).cos().sum() for slope in slopes)
    found = torch.autograd.grad(penalty, list(leaves.values()), materialize_grads=True)
    return dict(zip(leaves, found, strict=True))


def first(layer):
    return Function(lambda self, x: self.layer(x)[0], layer=layer)


def attend(self, x):
    q, k, v = self.layer(x).unflatten(-1, (3, 2, 2)).permute(2, 1, 3, 0, 4)
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def look_up(self, x):
    rows = self.table(torch.tensor([2, 0, 2, 1, 3])) * x[:, 0]
    sums = rows.cumsum(0).sort(0).values.logsumexp(0) + x.prod(1).amax(0)
    return F.normalize(sums, dim=0) + F.cross_entropy(
        rows, torch.tensor([0, 3, 1, 1, 2]), label_smoothing=0.1
    )


IMAGE, SEQUENCE = (2, 4, 9, 8), (5, 2, 4)
# The input's shape, its dynamic axes, and the layers.
NETWORKS = {
    "strides and pools": (
        IMAGE,
        (0, 2, 3),
        lambda: [
            nn.Conv2d(4, 6, (3, 2), (2, 1), 1, groups=2),
            nn.LeakyReLU(0.2),
            nn.MaxPool2d(2),
            nn.Conv2d(6, 2, 2, padding=2, dilation=2),
            nn.Tanh(),
            nn.AvgPool2d(2, 1),
        ],
    ),
    "transposed and norms": (
        IMAGE,
        (),
        lambda: [
            nn.ConvTranspose2d(4, 4, 3, 2, 1, 1),
            nn.GroupNorm(2, 4),
            nn.PReLU(4),
            nn.BatchNorm2d(4, track_running_stats=False),
            nn.Upsample(scale_factor=0.5, mode="bilinear"),
        ],
    ),
    "perceptron": (
        SEQUENCE,
        (0,),
        lambda: [
            nn.Linear(4, 6),
            nn.ReLU(),
            nn.LayerNorm(6),
            nn.SiLU(),
            nn.Linear(6, 3),
            nn.GELU(),
            nn.RMSNorm(3),
            nn.Softplus(),
            nn.LogSoftmax(-1),
        ],
    ),
    "attention": (SEQUENCE, (0,), lambda: [Function(attend, layer=nn.Linear(4, 12))]),
    "recurrent": (SEQUENCE, (), lambda: [first(nn.LSTM(4, 3)), first(nn.GRU(3, 2))]),
    "indices": (SEQUENCE, (), lambda: [Function(look_up, table=nn.Embedding(4, 4, padding_idx=1))]),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_double_backward(name):
    torch.manual_seed(0)
    shape, dynamic, make = NETWORKS[name]
    network, x = nn.Sequential(*make()).double(), torch.randn(shape, dtype=torch.float64)
    for weight in network.parameters():
        nn.init.uniform_(weight, -0.5, 0.5)
    axes = [dict.fromkeys(dynamic, torch.export.Dim.AUTO)]
    model = tenon.compile(network, x, dynamic_shapes=axes, grad=["input", "@weights"])
    with sdpa_kernel(SDPBackend.MATH):
        expected = penalize(network, x.requires_grad_())
    # The next order is compiled later, but of the network as it was.
    del network[0]
    assert_close(penalize(tenon.torch.Module(model), x), expected)


WEIGHT = np.random.default_rng(0).uniform(-1, 1, (3, 3))
SMALL = add_weights(
    parse("(double[n, 3] x) => (y) { h = MatMul(x, w) t = Tanh(h) y = Mul(t, x) }"), {"w": WEIGHT}
)
X = torch.linspace(-1, 2, 6, dtype=torch.float64).reshape(2, 3)


def small(x, w=None):
    return (x @ (torch.tensor(WEIGHT) if w is None else w)).tanh() * x


def test_pytorchs_functions_of_higher_order():
    layer = tenon.torch.Module(tenon.compile(SMALL.SerializeToString(), grad=["x", "w"]))
    functional, vector = torch.autograd.functional, X.flip(0)
    found, expected = (
        [functional.hessian(f, X), functional.hvp(f, X, vector), functional.vhp(f, X, vector)]
        for f in (lambda x: layer(x).square().sum(), lambda x: small(x).square().sum())
    )
    assert_close(found, expected)


@pytest.mark.parametrize("loss", ["mse", "cross-entropy"])
def test_hessian_of_a_loss(loss):
    """The output's extent is no dimension of the model."""
    graph = """(double[n, 3] x) => (y) {
        both = Concat<axis = 0>(x, x) h = MatMul(both, w) y = Add(h, b) }"""
    weights = {"w": WEIGHT, "b": WEIGHT[0]}
    source = add_weights(parse(graph), weights).SerializeToString()
    model = tenon.compile(source, grad="@weights", loss=loss)
    target = torch.cat([X.sin(), X]) if loss == "mse" else torch.tensor([2, 0, -100, 1])
    measure = F.mse_loss if loss == "mse" else F.cross_entropy
    w, b = (torch.tensor(value * 2, requires_grad=True) for value in weights.values())
    slopes = torch.autograd.grad(measure(X.tile(2, 1) @ w + b, target), [w, b], create_graph=True)

    gradients, multiply = model.hvp(X, target=target, w=w.detach(), b=b.detach())
    assert_close(list(map(torch.tensor, gradients.values())), list(slopes))
    for name, slope in zip("wb", slopes, strict=True):
        vector = torch.randn_like(slope)
        expected = torch.autograd.grad(slope, [w, b], vector, retain_graph=True)
        assert_close(tuple(map(torch.tensor, multiply({name: vector}).values())), expected)
    with pytest.raises(ValueError, match='no gradient of "x"'):
        multiply({"x": X})


def test_the_next_order_can_be_compiled_ahead_of_time(tmp_path):
    path = save(SMALL, tmp_path)
    for order in 1, 2:
        library = tmp_path / f"order{order}.so"
        support.tenon(
            "compile", path, "--cpu", "native", "--grad", "x", "--order", order, "-o", library
        )
    model, second = (tenon.load(tmp_path / f"order{order}.so") for order in (1, 2))
    layer, x = tenon.torch.Module(model), X.clone().requires_grad_()
    (slope,) = torch.autograd.grad(layer(x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match="cannot be differentiated: .* --order one higher"):
        slope.sum().backward()
    with pytest.raises(ValueError, match="is not the next order"):
        model.set_next_order(model)
    model.set_next_order(second)
    assert_close(penalize(layer, x), penalize(Function(small), x))
    support.tenon("check", path, "--grad", "x,w", "--order", 2)


def test_a_file_that_has_changed_is_not_compiled_again(tmp_path):
    model = tenon.compile(save(SMALL, tmp_path), grad="x")
    save(parse("(double[n, 3] x) => (y) { y = Exp(x) }"), tmp_path)
    with pytest.raises(RuntimeError, match="model.onnx has changed"):
        model.hvp(X)


def test_every_order_sees_the_same_random_numbers():
    graph = """(double[64] x) => (y) <double half = {0.5}, bool yes = {1}> {
        kept = Dropout(x, half, yes) y = Mul(kept, x) }"""
    layer = tenon.torch.Module(tenon.compile(parse(graph).SerializeToString(), grad="x", seed=5))
    x = torch.ones(64, dtype=torch.float64, requires_grad=True)
    for y in [layer(x), layer(x)]:
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        assert 0 < y.count_nonzero() < 64
        assert_close([slope, *torch.autograd.grad(slope.sum(), x)], [2 * y, 2 * y])


@pytest.mark.parametrize("scale", ["wirtinger", "torch"])
def test_complex_values(scale, tmp_path):
    inputs = {"z": ("complex128", [2]), "r": ("f64", [2])}
    nodes = [node("mul", "z r", "p"), node("sin", "p", "q"), node("abs", "q", "size")]
    graph = write_graph(tmp_path / "g.json", inputs, nodes, ["q", "size"])
    model = tenon.compile(graph, grad=["z", "r"], flags=["--complex-grad", scale])
    torch.manual_seed(0)
    z, r = (torch.randn(2, dtype=t, requires_grad=True) for t in [torch.complex128, torch.float64])
    assert torch.autograd.gradgradcheck(tenon.torch.Module(model), (z, r))


def test_surrogates_steer_every_order(tmp_path):
    nodes = [
        node("round", "x", "whole"),
        node("surrogate", "whole x", "rounded"),
        node("surrogate", "x zero", "stopped"),
        node("mul", "rounded x", "product"),
        node("sin", "product", "wave"),
        node("mul", "wave stopped", "y"),
    ]
    zero = {"name": "zero", "type": "f64", "shape": [], "values": [0], "weight": False}
    path = write_graph(tmp_path / "g.json", {"x": ("f64", [2, 3])}, nodes, ["y"], [zero])
    same = Function(lambda x: ((x + (x.round() - x).detach()) * x).sin() * x.detach())
    layer, x = tenon.torch.Module(tenon.compile(path, grad="x")), X.clone().requires_grad_()
    assert_close(penalize(layer, x), penalize(same, x))
    support.tenon("check", path, "--derivative", "x", "--grad", "x")


def test_the_bounds_of_a_clamp_can_be_learnt():
    graph = "(double[n, 3] x) => (y) { inside = Clip(x, low, high) y = Mul(inside, x) }"
    source = add_weights(parse(graph), {"low": np.array(0.0), "high": np.array(1.0)})
    model = tenon.compile(source.SerializeToString(), derivatives="x", grad="@weights")
    (_, slope), _ = model.vjp(X, low=-0.5, high=1.5)
    assert_close(torch.tensor(slope), torch.func.grad(lambda x: (x.clamp(-0.5, 1.5) * x).sum())(X))


# Atoms within 1.5 of each other are neighbours. Each atom's distance from itself is 0.
FORCE_FIELD = """(double[atoms, 3] x) => (energy) <int64[1] first = {0}, int64[1] second = {1},
        int64[1] last = {-1}, int64 zero = {0}, int64 one = {1}, double nought = {0},
        double cutoff = {1.5}> {
    rows = Unsqueeze(x, second)
    columns = Unsqueeze(x, first)
    offsets = Sub(rows, columns)
    distances = ReduceL2<keepdims = 0>(offsets, last)
    near = Less(distances, cutoff)
    apart = Greater(distances, nought)
    mask = And(near, apart)
    pairs = NonZero(mask)
    senders = Gather(pairs, zero)
    receivers = Gather(pairs, one)
    listed = Transpose(pairs)
    lengths = GatherND(distances, listed)
    column = Unsqueeze(lengths, second)
    sent = Gather(x, senders)
    mixed = MatMul(sent, w)
    scaled = Mul(mixed, column)
    messages = Sin(scaled)
    targets = Unsqueeze(receivers, second)
    sums = ScatterND<reduction = "add">(x, targets, messages)
    each = Tanh(sums)
    energy = ReduceSum<keepdims = 0>(each) }"""


def find_energy(x, w):
    distances = (x[:, None] - x).norm(dim=-1)
    senders, receivers = ((distances < 1.5) & (distances > 0)).nonzero().T
    lengths = (x[senders] - x[receivers]).norm(dim=-1, keepdim=True)
    return x.index_add(0, receivers, (x[senders] @ w * lengths).sin()).tanh().sum()


def test_force_matching_on_a_neighbour_list(tmp_path):
    path = save(add_weights(parse(FORCE_FIELD), {"w": WEIGHT}), tmp_path)
    model = tenon.compile(path, derivatives="x", grad=["x", "w"])
    assert [info.name for info in model.outputs] == ["energy", "derivative_x"]
    layer = tenon.torch.Module(model)
    torch.manual_seed(0)
    for atoms in 1, 12, 5:
        x = torch.randn(atoms, 3, dtype=torch.float64, requires_grad=True)
        energy = find_energy(x, layer.w)
        expected = (energy, *torch.autograd.grad(energy, x, create_graph=True))
        assert_close(tuple(map(torch.tensor, model(x.detach()))), expected)
        found, wanted = (
            torch.autograd.grad(e + (slope - 1).square().sum(), [x, layer.w])
            for e, slope in (layer(x), expected)
        )
        assert_close(found, wanted)

    # The derivative is part of the model, so a graph file keeps it.
    support.tenon("convert", path, "--derivative", "x", "-o", tmp_path / "forces.tenon")
    flags = ["--output-tensor", "derivative_x", "-O0"]
    (slope,) = run_model(tmp_path / "forces.tenon", [x.detach().numpy()], tmp_path, *flags)
    assert_close(torch.tensor(slope), expected[1])


def test_an_output_whose_size_depends_on_data():
    graph = """(double[n] x) => (y) <double nought = {0}> {
        keep = Greater(x, nought) kept = Compress(x, keep) y = Log(kept) }"""
    layer = tenon.torch.Module(tenon.compile(parse(graph).SerializeToString(), grad="x"))
    x = X.flatten().requires_grad_()
    assert_close(penalize(layer, x), penalize(Function(lambda x: x[x > 0].log()), x))


def test_a_derivative_of_a_model_with_state(tmp_path):
    graph = "(double[3] h, double[3] x) => (next, y) { next = Add(h, x) y = Mul(next, w) }"
    source = add_weights(parse(graph), {"w": WEIGHT[0]}).SerializeToString()
    model = tenon.compile(source, state={"h": "next"}, derivatives=["w", "x"])
    for calls in 1, 2:
        np.testing.assert_allclose(model(X[0])[1:], [X[0].numpy() * calls, WEIGHT[0]])


def test_buffers_and_two_modes():
    """A spectral norm's gradient depends on its buffers, which each call changes."""
    torch.manual_seed(0)
    linear = nn.utils.parametrizations.spectral_norm(nn.Linear(3, 4))
    network, x = (
        nn.Sequential(linear, nn.BatchNorm1d(4), nn.Tanh()).double(),
        X.tile(2, 1).cumsum(0),
    )
    nn.init.uniform_(linear.parametrizations.weight.original, -1, 1)
    layer = tenon.torch.Module(tenon.compile(network, x, eval=True, grad=["input", "@weights"]))
    for _ in range(2):
        assert_close(penalize(layer, x.requires_grad_()), penalize(network, x))
    assert_close(layer.state_dict(), network.state_dict())

    model = tenon.compile(network, x, eval=True, derivatives="input", grad="@weights")
    y = network.eval()(x)
    assert_close(tuple(map(torch.tensor, model(x.detach()))), (y, *torch.autograd.grad(y.sum(), x)))


@pytest.mark.parametrize("loss", [None, "mse"])
def test_the_hessian_of_a_cache_that_grows(loss):
    graph = """(double[length, 3] past, double[n, 3] x) => (y, present) {
        h = MatMul(x, w) present = Concat<axis = 0>(past, h) waves = Sin(present)
        total = ReduceSum(waves) y = Mul(total, x) }"""
    source = add_weights(parse(graph), {"w": WEIGHT}).SerializeToString()
    options = {"state": {"past": "present"}, "max_dims": {"length": 8}, "loss": loss}
    model = tenon.compile(source, grad="w", **options)
    model(X)

    def measure(w, past):
        y = torch.cat([past, X @ w]).sin().sum() * X
        return F.mse_loss(y, X) if loss else y.sum()

    point, vector = (torch.tensor(WEIGHT), X @ torch.tensor(WEIGHT)), (X.T @ X, X)
    _, multiply = model.hvp(X, *[X] * bool(loss))
    found = multiply(dict(zip(["w", "past"], vector, strict=True)))
    expected = torch.autograd.functional.hvp(measure, point, vector)[1]
    assert_close(tuple(map(torch.tensor, found.values())), expected)


PRODUCT = """
#include "net.h"
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  const double x[] = {-1, -0.4, 0.2, 0.8, 1.4, 2}, v[] = {1, 0, 2, 0, -1, 3}, zeros[6] = {0};
  double y[6], slope[6], product[6];
  void *saved = malloc(net_saved_size(2));
  tenon_context *context;
  if (tenon_context_create(&net_module, NULL, &context) ||
      net_forward(context, 2, x, y, slope, saved) ||
      net_backward(context, 2, x, zeros, v, saved, product))
    return 1;
  for (int at = 0; at < 6; ++at)
    printf("%.17g ", product[at]);
  tenon_context_destroy(context);
  free(saved);
  return 0;
}
"""


def test_a_hessian_vector_product_from_c(tmp_path):
    flags = ["--cpu", "native", "--derivative", "x", "--grad", "x", "-o", tmp_path / "net.o"]
    support.tenon("compile", save(SMALL, tmp_path), *flags)
    printed = execute(build_program(PRODUCT, [tmp_path / "net.o"], tmp_path, flags=["-lm"])).stdout
    vector = torch.tensor([[1, 0, 2], [0, -1, 3]], dtype=torch.float64)
    _, expected = torch.autograd.functional.hvp(lambda x: small(x).sum(), X, vector)
    assert_close(torch.tensor(np.float64(printed.split())), expected.flatten())


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--derivative z", 1, '--derivative "z" matches no float input or weight'),
        ("--derivative x", 1, 'no gradient can reach "x": it is lost where the result becomes i64'),
        ("--derivative x --output-tensor whole", 1, "--derivative needs a first output of floats"),
        ("--derivative x --precision int8", 2, "rounding has no gradient"),
        ("--order 2", 2, "--order needs --grad"),
    ],
)
def test_refusals(flags, status, message, tmp_path):
    graph = "(float[3] x) => (y) { whole = Cast<to = 7>(x) y = Cast<to = 1>(whole) }"
    path = save(parse(graph), tmp_path)
    assert message in support.tenon("inspect", path, *flags.split(), status=status).stderr
