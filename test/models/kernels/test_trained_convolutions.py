"""Winograd's method for filters that are parameters, and the bands of their gradients."""

import numpy as np
import pytest
import torch
from pt2_support import Function, assert_close, check, export
from python_support import tenon
from support import inspect
from torch import nn
from torch.export import Dim


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def list_transforms(program, folder):
    """How many transforms of images the forward and the backward pass have."""
    torch.export.save(program, folder / "model.pt2")
    report = inspect(folder / "model.pt2", "--grad", "*")
    steps = (report[name]["steps"] for name in ("forward", "backward"))
    return [sum("winograd_input" in step["ops"] for step in each) for each in steps]


@pytest.mark.parametrize(
    ("layer", "shape", "transforms"),
    [
        (lambda: nn.Conv2d(32, 48, 3, padding=1), (6, 32, 13, 18), [1, 2]),
        (lambda: nn.Conv2d(32, 32, (5, 3)), (2, 32, 20, 20), [1, 2]),
        (lambda: nn.Conv1d(192, 192, 3, padding=2), (4, 192, 250), [1, 2]),
        (lambda: nn.Conv2d(3, 64, 7, 2, 3), (2, 3, 121, 120), [0, 0]),
        (lambda: nn.Conv2d(4, 32, 3, dilation=2), (4, 4, 52, 40), [0, 0]),
    ],
    ids=["3x3", "5x3", "1d", "strided", "dilated"],
)
def test_both_passes_agree_with_pytorch(tmp_path, layer, shape, transforms):
    module, x = layer(), torch.randn(shape, requires_grad=True)
    found = list_transforms(export(module, [x]), tmp_path)
    assert [min(count, most) for count, most in zip(found, [1, 2], strict=True)] == transforms
    check(module, x)


def test_dynamic_batches_and_sizes():
    dynamic = [dict.fromkeys((0, 2, 3), Dim.DYNAMIC)]
    first, *others = ([torch.randn(n, 32, h, w)] for n, h, w in [(2, 9, 9), (3, 30, 17), (1, 2, 5)])
    check(nn.Conv2d(32, 32, 3, padding=1), *first, dynamic=dynamic, others=others)


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (lambda: nn.Conv2d(19, 19, 7, padding=3, groups=19), (3, 19, 30, 29)),
        (lambda: nn.Conv2d(32, 32, (3, 5), (1, 2), 2, (2, 1), groups=32), (6, 32, 7, 13)),
        (lambda: nn.Conv2d(8, 16, 3, 2, 1, groups=8), (1, 8, 5, 3)),
        (lambda: nn.Conv2d(20, 20, 3, padding=1, groups=5), (4, 20, 26, 25)),
        (lambda: nn.Conv2d(36, 24, 3, groups=3), (2, 36, 6, 9)),
        (lambda: nn.Conv1d(18, 18, 31, padding=15, groups=18), (2, 18, 1030)),
        (lambda: nn.Conv3d(16, 16, 3, padding=1, groups=16), (2, 16, 3, 4, 6)),
    ],
    ids=["7x7", "strided", "doubling", "groups", "deep_groups", "1d", "3d"],
)
def test_the_gradient_of_a_filter_of_narrow_groups(layer, shape):
    check(layer(), torch.randn(shape))


@pytest.mark.parametrize("axes", [(0,), (0, 2, 3)])
def test_narrow_groups_of_dynamic_sizes(axes):
    sizes = (
        [(2, 9, 9), (3, 30, 17), (1, 2, 2), (2, 3, 1200)] if 2 in axes else [(2, 3, 3), (5, 3, 3)]
    )
    first, *others = ([torch.randn(n, 24, h, w)] for n, h, w in sizes)
    layer = nn.Conv2d(24, 24, 5, padding=2, groups=24)
    check(layer, *first, dynamic=[dict.fromkeys(axes, Dim.DYNAMIC)], others=others)


@pytest.fixture(scope="module")
def differentiate():
    """The result and both gradients, from Tenon and then from PyTorch in f64."""
    module = Function(lambda x, w: nn.functional.conv2d(x, w, padding=1))
    program = export(module, [torch.empty(4, 32, 16, 16), torch.empty(32, 32, 3, 3)])
    model = tenon.compile(program, grad="*")

    def compute(x, w, dy):
        y, pullback = model.vjp(x, w)
        wide = [tensor.double().requires_grad_() for tensor in (x, w)]
        expected = [module(*wide), *torch.autograd.grad(module(*wide), wide, dy.double())]
        return [y, *pullback(dy).values()], [each.detach().float().numpy() for each in expected]

    return compute


@pytest.mark.parametrize("value", [np.nan, 1e12])
def test_an_outlier_touches_only_what_reads_it(differentiate, value):
    x, w, dy = torch.randn(4, 32, 16, 16), torch.randn(32, 32, 3, 3), torch.randn(4, 32, 16, 16)
    x[1, 5, 0, 0] = value
    for found, expected in zip(*differentiate(x, w, dy), strict=True):
        is_ordinary = np.abs(expected) < 1e4
        assert_close(found[is_ordinary], expected[is_ordinary])


@pytest.mark.parametrize("filters", ["whole", "positive", "zero", "infinite"])
def test_a_filter_that_needs_direct_sums_gets_them(differentiate, filters):
    x, w = (torch.randint(-9, 9, shape).float() for shape in [(4, 32, 16, 16), (32, 32, 3, 3)])
    if filters == "positive":
        w = torch.randn_like(w)
        w[3] = torch.eye(3)[1, :, None] * torch.ones(3) * (torch.arange(32) == 0)[:, None, None] / 3
        x[:, 0, ::2] = 0
    elif filters == "zero":
        w.zero_()
    elif filters == "infinite":
        w[3, 0, 0, 0] = np.inf
    (y, _, _), (expected, _, _) = differentiate(x, w, x)
    exact = (slice(None), 3, slice(None, None, 2)) if filters == "positive" else ...
    np.testing.assert_array_equal(y[exact], expected[exact])
