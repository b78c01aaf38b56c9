"""Gradients of loops that may end early, whose cost follows the iterations that ran."""

import importlib

import numpy as np
import pytest
import torch
from onnx_support import add_weights, parse
from python_support import tenon

importlib.import_module("tenon.torch")

W = np.random.default_rng(0).uniform(-0.5, 0.5, (4, 4))
# A pass that idled through this many iterations would take days, and its stacks would not fit.
HUGE = 2**40


def build(count, stacks):
    """`count` is a number, "given" for an input, or None."""
    most = f", int64 most = {{{count}}}" if isinstance(count, int) else ""
    text = f"""(double[3, 4] x, double limit{", int64 most" * (count == "given")}) => (y)
        <bool yes = {{1}}, double half = {{0.5}}{most}> {{
        {"end, y" if stacks else "y"} = Loop({"most" if count else ""}, yes, x) <
            body = b(int64 i, bool c, double[3, 4] g) => (go, next{", wave" * stacks}) {{
            mixed = MatMul(g, w)
            wave = Sin(mixed)
            next = Mul(wave, half)
            sizes = Abs(next)
            size = ReduceMax<keepdims = 0>(sizes)
            go = Greater(size, limit) }}> }}"""
    return add_weights(parse(text), {"w": W})


def iterate(x, w, limit, most, stacks):
    waves = []
    while len(waves) < most and (not waves or x.abs().max() > limit):
        waves.append((x @ w).sin())
        x = waves[-1] / 2
    return torch.stack(waves) if stacks else x


def differentiate_twice(y, leaves):
    slopes = torch.autograd.grad(y.exp().sum(), leaves, create_graph=True)
    return y, slopes, torch.autograd.grad(sum(slope.square().sum() for slope in slopes), leaves)


@pytest.mark.parametrize(
    ("count", "stacks"),
    [(6, False), (6, True), (HUGE, False), (10**6, True), ("given", False), (None, False)],
)
def test_first_and_second_derivatives(count, stacks):
    model = tenon.compile(build(count, stacks).SerializeToString(), grad=["x", "w"])
    layer, most = tenon.torch.Module(model), count if isinstance(count, int) else HUGE
    torch.manual_seed(0)
    x = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    for limit in 9.0, 0.02, 1e-6:
        extras = [
            torch.tensor(limit, dtype=torch.float64),
            *[torch.tensor(most)] * (count == "given"),
        ]
        expected = differentiate_twice(iterate(x, layer.w, limit, most, stacks), [x, layer.w])
        torch.testing.assert_close(
            (
                differentiate_twice(layer(x, *extras), [x, layer.w]),
                torch.autograd.grad(layer(x, *extras).exp().sum(), [x, layer.w]),
            ),
            (expected, expected[1]),
            rtol=1e-7,
            atol=1e-14,
        )
