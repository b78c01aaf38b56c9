"""What OpInfo's samples lack: dynamic shapes, ties, special values and distributions."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pt2_support import check, export
from python_support import tenon
from support import convert

AUTO = torch.export.Dim.AUTO
NAN, INF = math.nan, math.inf


def draw(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).requires_grad_()


def put(x, index, value):
    x = x.clone()
    x[index] = value
    return x


DYNAMIC = {
    "sources": lambda x: (
        x + torch.arange(x.shape[1]) * 0.5,
        torch.arange(x.shape[1], 0, -2),
        torch.eye(x.shape[0]) @ x / x.shape[1],
        x.new_full((x.shape[1],), x.shape[0]),
    ),
    "reductions": lambda x: (x.var(1), x.max(0), x.cumsum(1), x.logsumexp(1), x.diff(), x.norm()),
    "joins": lambda x: (
        torch.cat([x.roll((1, -2), (0, 1)), x.flip(1).tril(1)]),
        x.repeat(2, x.shape[0]),
        F.pad(x, (2, 1), "reflect"),
        F.pad(x, (0, x.shape[0]), value=3),
        torch.diag_embed(x, 1),
    ),
    "ordering": lambda x: (x.sort(), x.topk(2, 0), torch.searchsorted(x.sort()[0], -x)),
    "indexing": lambda x: (
        x[torch.arange(x.shape[0]), x.argmax(1)],
        x.scatter_add(1, x.argmin(1, keepdim=True), x[:, :1]),
        x.masked_scatter(x > 0, x * 2),
    ),
    "sizes from data": lambda x: (
        x[x[:, 0] > 0].sum(0),
        x.masked_select(x[0] > 0),
        put(x, x > 0, x[x > 0] * 2),
        x.repeat_interleave((x[0] > 0).long() * 2, 1),
        (x * 2).long().unique(return_counts=True),
    ),
    "linear algebra": lambda x: (
        torch.linalg.solve(x @ x.T + torch.eye(x.shape[0]), x),
        torch.cdist(x, x + 1, 1.0),
    ),
}


@pytest.mark.parametrize("name", DYNAMIC)
def test_dynamic_shapes(name):
    others = [[draw(2, 3)], [draw(9, 70)]]
    check(DYNAMIC[name], draw(4, 6), dynamic=[{0: AUTO, 1: AUTO}], others=others, tolerance=2e-5)


def test_ties_and_kinks_have_the_gradients_of_pytorch():
    def function(x):
        extremes = x.max(1)[0], x.amax(1), x.max(), x.median(), x.cummax(1)[0], x.norm(INF)
        bounds = x.clamp(0, 1), x.clamp(x * 0, x * 0 + 1), F.hardtanh(x), F.relu6(x), x.abs()
        return extremes, bounds, x.fmax(x.flip(1)), F.leaky_relu(x), F.celu(x, 2), x[1].std()

    check(function, torch.tensor([[1.0, 0, 1, -1], [0, 0, 0, 0], [6, 6, 3, 0]], requires_grad=True))


def test_special_values():
    def function(x):
        y = x[:, None]
        order = x.sort(stable=True), x.argmax(), x.median(), x.nanmedian(), x.cummin(0)
        pairs = x // y, x % y, x.fmin(y), x.xlogy(y), x.logaddexp(y), x.nextafter(y), x.isclose(y)
        return order, pairs, x.sign(), x.frexp(), x.erfinv(), x.erfc(), x.lgamma(), x.digamma()

    check(function, torch.tensor([NAN, INF, -INF, 0, 1, -1, 0.5, -2.5, 7]))


def test_special_functions_far_from_the_origin():
    def function(x):
        special, degree = torch.special, torch.arange(-1, 30, 5)[:, None]
        names = "bessel_j0 bessel_j1 bessel_y0 bessel_y1 modified_bessel_k0 modified_bessel_k1"
        bessel = [getattr(special, name)(x) for name in names.split()]
        shares = special.gammainc(x[:, None], x), special.gammaincc(x[:, None], x)
        return bessel, shares, special.legendre_polynomial_p(x.cos(), degree)

    points = [-3, 0, 1e-3, 0.7, 1.99, 2, 12.9, 13, 40, 45, 3000, 3050]
    check(function, torch.tensor(points, dtype=torch.float64), tolerance=1e-6)


def test_fractional_pool_takes_the_windows_of_pytorch():
    def function(x, phases):
        flat = F.fractional_max_pool2d(x[:, :, 0], (2, 3), (4, 5), None, True, phases[..., :2])
        return flat, F.fractional_max_pool3d(x, 2, (2, 4, 5), None, True, phases)

    check(function, draw(2, 3, 5, 9, 11), draw(2, 3, 3).detach().sigmoid())


def test_slice_between_bounds_from_data():
    def function(x, bounds):
        return x[bounds[0].item() : bounds[1].item()].sum(0)

    others = [[draw(6, 3), torch.tensor([-2, 9])]]
    check(function, draw(6, 3), torch.tensor([1, 4]), others=others)


def test_bags_count_a_negative_padding_index_from_the_end():
    def function(table, indices):
        return F.embedding_bag(indices, table, mode="mean", padding_idx=-1)

    check(function, draw(5, 3), torch.tensor([[4, 0, 1], [4, 4, 4]]))


def test_safe_softmax_gives_zeros_for_a_masked_row():
    mask = torch.tensor([[0, -INF, 0], [-INF, -INF, -INF]])
    check(lambda x: torch.ops.aten._safe_softmax(x + mask, 1), draw(2, 3))


def test_promotion():
    def function(small, half):
        wide = torch.tensor(2.5, dtype=torch.float64)
        return small + 200, small * wide, small / 2, small > 2.5, half * 1e5 / 1e5, half + wide

    check(function, torch.tensor([2, 3, 100], dtype=torch.uint8), torch.tensor([0.25, -0.5]).half())


def test_masked_write_of_one_value_has_no_size(tmp_path):
    def function(x):
        return put(x, x > 0, 2), put(x, (slice(None), x[0] < 0), 1), put(x, x[:, 0] > 0, x[0])

    check(function, draw(4, 5))
    torch.export.save(export(function, [draw(4, 5)]), tmp_path / "model.pt2")
    graph = convert(tmp_path / "model.pt2", tmp_path / "model.json").read_text()
    assert '"op": "select"' in graph
    assert '"op": "size"' not in graph


def test_backward_operators():
    aten = torch.ops.aten

    def function(g, x):
        index = x.argmax(1)
        return (
            aten.sigmoid_backward(g, x),
            aten.tanh_backward(g, x),
            aten.log_sigmoid_backward(g, x, (-x.abs()).exp()),
            aten.hardsigmoid_backward(g, x),
            aten.hardswish_backward(g, x),
            aten.threshold_backward(g, x, 0),
            aten.hardtanh_backward(g, x, -1, 2),
            aten.leaky_relu_backward(g, x, 0.1, False),
            aten.softshrink_backward(g, x, 0.5),
            aten.silu_backward(g, x),
            aten.mish_backward(g, x),
            aten.gelu_backward(g, x),
            aten.gelu_backward(g, x, approximate="tanh"),
            aten.elu_backward(g, 2, 3, 0.5, False, x),
            aten.elu_backward(g, 2, 3, 0.5, True, x),
            aten.softplus_backward(g, x, 2, 3),
            aten.logit_backward(g, x, 0.1),
            aten.glu_backward(g[:, :3], x, 1),
            aten._log_softmax_backward_data(g, x, 0, torch.float32),
            aten._prelu_kernel_backward(g, x, x[0]),
            aten.slice_backward(g, [4, 13], 1, 1, 13, 2),
            aten.select_backward(g, [4, 3, 6], 1, -1),
            aten.diagonal_backward(g, [4, 6, 7], 1, 1, 2),
            aten.unfold_backward(g, [12], 0, 6, 2),
            aten.index_select_backward(g, [7, 6], 0, index),
            aten.gather_backward(g[:, :1], x, 1, index[:, None], False),
            aten.value_selecting_reduction_backward(g[:, 0], 1, index, [4, 6], False),
        )

    check(function, draw(4, 6).detach().flip(0), draw(4, 6).detach() * 3)


def test_random_numbers_have_the_distributions_of_pytorch():
    def function(x):
        weights = torch.tensor([1.0, 0, 3, 4])
        return (
            torch.empty_like(x).uniform_(-1, 3),
            torch.normal(x + 1, 2.0),
            torch.randn_like(x, dtype=torch.complex64).abs(),
            torch.empty_like(x).log_normal_(0.5, 0.3),
            torch.randint(-3, 4, x.shape),
            torch.empty_like(x, dtype=torch.uint8).random_(),
            torch.bernoulli(x + 0.2),
            torch.empty_like(x).bernoulli_(),
            torch.empty_like(x).exponential_(2),
            torch.empty_like(x).geometric_(0.3),
            torch.empty_like(x).cauchy_(1, 2),
            torch.multinomial(weights, len(x), replacement=True),
            torch.multinomial(weights.expand(len(x), 4), 2)[:, 1],
            torch.randperm(len(x)).diff(),
        )

    x = torch.zeros(20000)
    torch.manual_seed(0)
    pairs = zip(tenon.compile(export(function, [x]))(x), function(x), strict=True)
    for position, (ours, theirs) in enumerate(pairs):
        # Kolmogorov and Smirnov's distance, which chance takes above this once in 10^7 times.
        ours, theirs = np.sort(ours), np.sort(theirs.numpy())
        points = np.concatenate([ours, theirs])
        gaps = ours.searchsorted(points, "right") - theirs.searchsorted(points, "right")
        assert abs(gaps).max() / len(x) < 0.03, position
