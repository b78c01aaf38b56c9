"""The layers and losses of torch.nn, and their gradients, against eager PyTorch."""

import importlib

import numpy as np
import pytest
import torch
from pt2_support import Function, assert_close, check, export
from python_support import tenon
from torch import nn
from torch.ao import quantization
from torch.export import Dim
from torch.nn import functional as F

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def tracked(*shape):
    return torch.randn(*shape, requires_grad=True)


def side_by_side(*layers):
    """Compiling takes longer than anything else here, so layers share a model."""
    return Function(
        lambda self, x: [layer(x) for layer in self.layers], layers=nn.ModuleList(layers)
    )


def test_convolutions_with_dynamic_sizes():
    layers = side_by_side(
        nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 2), dilation=(1, 2), groups=2),
        nn.Conv2d(4, 2, 4, padding="same", bias=False),
        nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
    )
    dynamic = [{0: Dim.DYNAMIC, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}]
    check(layers, tracked(2, 4, 7, 8), dynamic=dynamic, others=[[tracked(1, 4, 10, 5)]])


def test_windows_without_a_batch():
    layers = [nn.Conv2d(3, 2, 2), nn.MaxPool2d(2), nn.AvgPool2d(2), nn.Unfold(2, 2, 1, 2)]
    check(side_by_side(*layers, nn.Conv1d(6, 2, 3)), tracked(3, 6, 5))


@pytest.mark.parametrize("decomposed", [False, True])
def test_pools(decomposed):
    def forward(x):
        maxima, indices = F.max_pool2d(x, 2, return_indices=True)
        return (
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            F.max_unpool2d(maxima, indices, 2, output_size=x.shape),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
            F.avg_pool2d(x, (2, 3), divisor_override=5),
            [F.adaptive_avg_pool2d(x, size) for size in [1, (4, 7), (3, 9)]],
            F.adaptive_max_pool2d(x, (3, 4), return_indices=True),
            F.fold(F.unfold(x, 3, padding=1, stride=2), (8, 7), 3, padding=1, stride=2),
        )

    check(forward, tracked(2, 3, 8, 7), decomposed=decomposed)


def test_resizing():
    def forward(x, theta):
        grid = F.affine_grid(theta, (2, 3, 4, 5), align_corners=False)
        return (
            [F.interpolate(x, (23, 6), mode=mode) for mode in ["nearest", "nearest-exact"]],
            [F.interpolate(x, scale_factor=scale) for scale in [2, 1.7]],
            F.interpolate(x, scale_factor=(0.6, 2.5), mode="bilinear"),
            F.interpolate(x, (9, 20), mode="bicubic", align_corners=True),
            F.interpolate(x, (3, 5), mode="bicubic", antialias=True),
            F.grid_sample(x, grid, padding_mode="reflection", align_corners=False),
        )

    check(forward, tracked(2, 3, 7, 14), tracked(2, 2, 3))


def test_resizing_dynamic_images_needs_no_sizes():
    def forward(x):
        return [F.interpolate(x, scale_factor=scale, mode="bilinear") for scale in [2, 0.5, 0.3]]

    dynamic, others = [{2: Dim.AUTO, 3: Dim.AUTO}], [[torch.randn(1, 2, 10, 30)]]
    check(forward, torch.randn(1, 2, 17, 12), dynamic=dynamic, others=others)


@pytest.mark.parametrize("decomposed", [False, True])
def test_norms(decomposed):
    layers = side_by_side(
        nn.BatchNorm2d(4).eval(),
        nn.BatchNorm2d(4, track_running_stats=False),
        nn.InstanceNorm2d(4, affine=True),
        nn.GroupNorm(2, 4),
        nn.LayerNorm((3, 5)),
        nn.RMSNorm(5),
        nn.utils.parametrizations.weight_norm(nn.Linear(5, 2)),
    )
    for tensor in layers.state_dict().values():
        tensor += torch.rand_like(tensor) if tensor.is_floating_point() else 0
    check(layers, tracked(2, 4, 3, 5), decomposed=decomposed)


@pytest.mark.parametrize("decomposed", [False, True])
def test_running_statistics_follow_the_batches(decomposed):
    layers = side_by_side(
        nn.BatchNorm1d(4, momentum=0.3), nn.InstanceNorm1d(4, track_running_stats=True)
    ).requires_grad_(False)
    others = [[torch.randn(size, 4, 6) + 2] for size in (5, 2)]
    dynamic = [{0: Dim.DYNAMIC}]
    model = check(
        layers, torch.randn(3, 4, 6), dynamic=dynamic, others=others, decomposed=decomposed
    )
    for name, state in model.get_state().items():
        assert_close(state, layers.state_dict()[name], what=name)
    assert len(model.states) == 5


def test_attention():
    def forward(q, k, v, bias):
        attend = F.scaled_dot_product_attention
        hides_a_row = (bias > 0) & (torch.arange(5) != 2)[:, None]
        return (
            attend(q, k, v, is_causal=True, enable_gqa=True),
            attend(q[:, :2], k, v, hides_a_row, scale=0.3),
            attend(q[0, 0], k[0, 0], v[0, 0], bias),
            attend(q.unflatten(1, (2, 2)), k[:, None], v[:, None], bias),
        )

    check(forward, tracked(2, 4, 5, 8), tracked(2, 2, 7, 8), tracked(2, 2, 7, 3), tracked(5, 7))


@pytest.mark.parametrize("decomposed", [False, True])
def test_a_transformer_keeps_every_parameter(decomposed):
    layer = nn.TransformerEncoderLayer(16, 2, 24, dropout=0, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    module = Function(lambda self, x, mask: self.net(x, src_key_padding_mask=mask), net=encoder)
    mask = torch.arange(5) >= torch.tensor([[3], [5]])
    assert len(check(module, tracked(2, 5, 16), mask, decomposed=decomposed).parameters) == 24


def test_the_fused_encoder_layer():
    def forward(x, mask, *weights):
        layer = aten._transformer_encoder_layer_fwd
        return layer(x, 8, 2, *weights[:4], True, True, 1e-5, *weights[4:], mask, 1)

    shapes = [(24, 8), (24,), (8, 8), *[(8,)] * 5, (6, 8), (6,), (8, 6), (8,)]
    mask = torch.arange(5) >= torch.tensor([[3], [5]])
    with torch.no_grad():
        check(forward, torch.randn(2, 5, 8), mask, *map(torch.randn, shapes))


@pytest.mark.parametrize(
    "layer",
    [
        lambda: nn.LSTM(3, 6, 2, batch_first=True, bidirectional=True, proj_size=2),
        lambda: nn.GRU(3, 4),
        lambda: nn.RNN(3, 4, nonlinearity="relu", bias=False),
    ],
    ids=["lstm", "gru", "rnn"],
)
def test_recurrent_layers(layer):
    check(layer(), tracked(4, 5, 3))


def test_recurrent_cells():
    check(side_by_side(nn.LSTMCell(3, 4), nn.GRUCell(3, 4), nn.RNNCell(3, 4)), tracked(2, 3))


def test_embeddings():
    def forward(table, ids, offsets, weights):
        return (
            F.embedding(ids.view(2, 4), table, padding_idx=2),
            F.embedding(ids, table, scale_grad_by_freq=True),
            [F.embedding_bag(ids, table, offsets, mode=m, padding_idx=2) for m in ("mean", "max")],
            F.embedding_bag(ids, table, offsets, mode="sum", per_sample_weights=weights),
        )

    ids, offsets = torch.tensor([1, 2, 4, 1, 0, 2, 1, 3]), torch.tensor([0, 3, 3, 5, 6])
    model = check(forward, tracked(5, 3), ids, offsets, tracked(8))
    with pytest.raises(IndexError):
        model(torch.randn(5, 3), ids - 1, offsets, torch.randn(8))


def test_dropout_draws_anew_and_its_gradient_has_the_same_mask():
    def forward(x):
        return F.dropout(x, 0.25), F.dropout2d(x, 0.5), F.alpha_dropout(x, 0.2, training=True)

    x = torch.randn(64, 64, 4, 4)
    model = tenon.compile(export(forward, [x]), grad="inputs_0")
    (single, planes, alpha), pullback = model.vjp(x)
    assert_close(single, np.where(single != 0, x / 0.75, 0))
    assert abs((single == 0).mean() - 0.25) < 0.01 and abs((planes == 0).mean() - 0.5) < 0.04
    assert set((planes == 0).mean((2, 3)).flat) == {0, 1}
    assert abs(alpha.mean()) < 0.02 and abs(alpha.std() - 1) < 0.02
    gradient = pullback(np.ones_like(single), 0 * planes, 0 * alpha)["inputs_0"]
    assert_close(gradient, (single != 0) / np.float32(0.75))
    assert (model(x)[0] != single).any()


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_losses(reduction):
    def forward(x, y, classes, weight):
        options = {"reduction": reduction}
        signs, shares = y.detach().sign(), y.softmax(1)
        edges = torch.cat([x.sigmoid()[:, 2:], (x[:, :2] * 1e4).sigmoid()], 1)
        return (
            F.cross_entropy(x, classes, weight, ignore_index=1, label_smoothing=0.1, **options),
            F.cross_entropy(x, shares, weight, label_smoothing=0.2, **options),
            F.nll_loss(x.T[None], classes[None], ignore_index=3, **options),
            [loss(x, y, **options) for loss in (F.mse_loss, F.l1_loss)],
            F.smooth_l1_loss(x, y, beta=0.5, **options),
            F.huber_loss(x, y, delta=0.5, **options),
            F.binary_cross_entropy(edges, shares.detach(), weight, **options),
            F.binary_cross_entropy(x.sigmoid(), shares, **options),
            F.binary_cross_entropy_with_logits(x, shares, weight, pos_weight=weight, **options),
            F.kl_div(x, shares, **options),
            [loss(x, signs, **options) for loss in (F.soft_margin_loss, F.hinge_embedding_loss)],
            F.poisson_nll_loss(x, y.exp(), full=True, **options),
            F.margin_ranking_loss(x, y, signs, 0.2, **options),
            F.cosine_embedding_loss(x, y, signs[:, 0], -0.1, **options),
            F.triplet_margin_loss(x, y, y.flip(0), swap=True, **options),
            F.multi_margin_loss(x, classes, 2, 0.7, weight, **options),
            F.multilabel_margin_loss(x, (classes[:, None] + torch.arange(5)) % 6 - 1, **options),
        )

    check(forward, tracked(4, 5), tracked(4, 5), torch.tensor([0, 1, 3, 4]), torch.rand(5))


def test_ctc():
    importlib.import_module("tenon.torch")  # which lets PyTorch export lengths that are tensors

    def forward(x, labels, durations, lengths):
        joined = torch.cat([labels[0], labels[1, :2], labels[3]])
        return (
            F.ctc_loss(x, labels, durations, lengths, reduction="none", zero_infinity=True),
            F.ctc_loss(x.log_softmax(2), joined, durations.clamp(min=7), lengths),
            F.ctc_loss(x, joined, (9, 7, 4, 8), (4, 2, 0, 4), blank=5, reduction="sum"),
        )

    labels = torch.tensor([[1, 1, 2, 3], [4, 2, 0, 0], [0, 0, 0, 0], [3, 3, 3, 3]])
    x = torch.randn(9, 4, 6).log_softmax(2).requires_grad_()
    check(forward, x, labels, torch.tensor([9, 7, 4, 6]), torch.tensor([4, 2, 0, 4]))


def test_fake_quantization():
    def forward(x, scale, zero):
        return (
            torch.fake_quantize_per_tensor_affine(x, 0.1, 3, -8, 7),
            torch.fake_quantize_per_channel_affine(x, scale.detach(), zero.int(), 1, 0, 15),
            torch._fake_quantize_learnable_per_channel_affine(x, scale, zero, 1, 0, 15, 0.5),
        )

    scale, zero = torch.tensor([0.11, 0.3, 0.07]), torch.tensor([2.0, 8.0, 11.0])
    check(forward, tracked(20, 3), scale.requires_grad_(), zero.requires_grad_())


@pytest.mark.parametrize("scheme", [torch.per_tensor_affine, torch.per_channel_symmetric])
def test_observers_are_states(scheme):
    observer = quantization.MovingAverageMinMaxObserver
    if scheme == torch.per_channel_symmetric:
        observer = quantization.MovingAveragePerChannelMinMaxObserver
    options = {"dtype": torch.qint8, "qscheme": scheme, "averaging_constant": 0.3}
    layer = quantization.FusedMovingAvgObsFakeQuantize(observer, -128, 127, **options)
    layer(torch.randn(3, 50))
    check(layer, torch.randn(3, 50), others=[[torch.randn(3, 50) * 3 + 1]] * 2)


def test_the_backward_operators_of_core_aten():
    def forward(x, w, ids):
        def like(y):
            return y.flip(0).cos()

        window = [2, 1], [1, 1], [1, 2]
        y, z = F.conv2d(x, w, None, *window, 2), F.conv_transpose2d(x, w, None, 2, 1, 1)
        maxima, indices = F.max_pool2d(x, 3, 2, return_indices=True)
        normed = aten.native_layer_norm(x, [6], x[0, 0, 0], x[0, 0, 1], 1e-5)
        grouped = aten.native_group_norm(x, x[0, :, 0, 0], None, 2, 4, 42, 2, 1e-5)
        every = [True] * 3
        return (
            aten.convolution_backward(like(y), x, w, [4], *window, False, [0, 0], 2, every),
            aten.convolution_backward(like(z), x, w, [2], [2], [1], [1], True, [1], 1, every),
            aten.max_pool2d_with_indices_backward(like(maxima), x, 3, 2, 0, 1, False, indices),
            aten.avg_pool2d_backward(x[..., :4, :4], x, 3, 2, 1, True, False, None),
            aten._adaptive_avg_pool2d_backward(x[..., :3, :4], x),
            aten.embedding_dense_backward(x[0, 0], ids, 5, 1, True),
            aten.native_layer_norm_backward(like(x), x, [6], *normed[1:], *x[0, 0, :2], every),
            aten.native_group_norm_backward(
                like(x), x, *grouped[1:], x[0, :, 0, 0], 2, 4, 42, 2, every
            ),
        )

    check(forward, torch.randn(2, 4, 7, 6), torch.randn(4, 2, 3, 3), torch.arange(7) % 3)
