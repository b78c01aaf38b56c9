"""Compiled models among PyTorch's tensors and in its autograd."""

import importlib

import numpy as np
import pytest
import torch
from python_support import parse, tenon
from support import node, write_graph

importlib.import_module("tenon.torch")

SQUARE = parse("g (float[3] x) => (float[3] y) { y = Mul (x, x) }")


def test_tensors_pass_through_dlpack():
    graph = "g (bfloat16[n, m] x) => (bfloat16[n, m] y) { y = Neg (x) }"
    model = tenon.compile(parse(graph), grad="x")
    x, out = torch.randn(4, 3).bfloat16().T, torch.empty(3, 4, dtype=torch.bfloat16)
    assert model(x, out=out) is out and torch.equal(out, -x)
    with pytest.raises(BufferError, match="layout"):
        model(x.to_sparse())
    with pytest.raises(BufferError, match="detach"):
        model(x.requires_grad_())
    y = tenon.torch.Module(model)(x)
    y.backward(out)
    assert torch.equal(y, -x) and torch.equal(x.grad, x)


def test_gradcheck():
    graph = """g (double[n, 3] x, int64[k] rows)
        => (double[k, 2] y, int64[k, 1] best, double[n, 2] h) {
        h = MatMul (x, w)
        picked = Gather (h, rows)
        y = Softmax (picked)
        best = ArgMax <axis = 1> (y)
    }"""
    weights = np.random.default_rng(0).standard_normal((3, 2))
    layer = tenon.torch.Module(tenon.compile(parse(graph, w=weights), grad=["x", "w"]))
    x, rows = torch.randn(4, 3, dtype=torch.float64, requires_grad=True), torch.tensor([3, 0, 3])
    assert torch.autograd.gradcheck(lambda x, w: layer(x, rows=rows, w=w)[::2], (x, layer.w))

    y, best, _ = layer(x, rows)
    assert not best.requires_grad
    with torch.no_grad():
        layer.w += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("scale", ["wirtinger", "torch"])
def test_gradcheck_with_complex_values(scale, tmp_path):
    inputs = {"z": ("complex128", [3]), "r": ("f64", [3])}
    nodes = [node("mul", "z r", "p"), node("mul", "p z", "q"), node("abs", "q", "size")]
    graph = write_graph(tmp_path / "g.json", inputs, nodes, ["q", "size"])
    model = tenon.compile(graph, grad=["z", "r"], flags=["--complex-grad", scale])
    layer = tenon.torch.Module(model)
    z, r = (torch.randn(3, dtype=t, requires_grad=True) for t in [torch.complex128, torch.float64])
    assert torch.autograd.gradcheck(lambda z, r: layer(z.conj(), r), (z, r))
    with pytest.raises(BufferError, match="conjugate"):
        model(z.detach().conj(), r.detach())
    with pytest.raises(BufferError, match="negated"):
        model(z.detach(), z.detach().conj().imag)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_it_trains_like_the_network_that_was_exported(tmp_path):
    nn, path = torch.nn, tmp_path / "net.onnx"
    torch.manual_seed(0)
    original = nn.Sequential(nn.Conv2d(2, 4, 3), nn.GELU(), nn.Flatten(), nn.Linear(36, 3))
    x, classes = torch.randn(8, 2, 5, 5), torch.randint(3, (8,))
    torch.onnx.export(original, (x,), path, input_names=["x"], dynamo=False)
    compiled = tenon.torch.Module(tenon.compile(path, grad="@weights"))
    for network in [original, compiled]:
        optimizer = torch.optim.SGD(network.parameters(), 0.1)
        for _ in range(10):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(x), classes).backward()
            optimizer.step()
    torch.testing.assert_close(compiled.state_dict(), original.state_dict())
    compiled.load_state_dict(original.state_dict())
    with pytest.raises(ValueError, match='"x" requires a gradient'):
        compiled(x.requires_grad_())


def test_a_gradient_does_not_pass_for_a_constant(tmp_path):
    """A library that is only loaded has no source to compile its next order from."""
    tenon.compile(SQUARE, grad="x", library=tmp_path / "square.so")
    square, x = tenon.torch.Module(tenon.load(tmp_path / "square.so")), torch.arange(3.0)
    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        torch.autograd.functional.hessian(lambda x: square(x).sum(), x)
    y = square(x.requires_grad_()).sum()
    (slope,) = torch.autograd.grad(y, x, create_graph=True)
    assert torch.equal(slope, 2 * x)
    with pytest.raises(RuntimeError, match="cannot be differentiated"):
        (y + slope.square().sum()).backward()


def test_writing_a_saved_tensor_is_noticed():
    saved, weight = torch.ones(3), torch.ones(3, requires_grad=True)
    y = (saved * weight).sum()
    tenon.compile(SQUARE)(torch.arange(3.0), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()
