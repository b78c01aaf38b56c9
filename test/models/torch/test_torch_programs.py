"""Whole exported programs: names, writes to shared memory, states, shapes and control flow."""

import numpy as np
import onnx
import pytest
import torch
from pt2_support import Function, assert_close, check, export
from python_support import parse, tenon
from torch import nn
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops.map import map as map_slices
from torch.export import Dim

both_forms = pytest.mark.parametrize("decomposed", [False, True], ids=["plain", "decomposed"])


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def tracked(*shape):
    return torch.randn(*shape, requires_grad=True)


def test_weights_are_the_trainable_parameters_under_their_names():
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.head = nn.Embedding(9, 4), nn.Linear(4, 9)
            self.head.weight = self.embed.weight
            self.first, self.equal = nn.LayerNorm(4), nn.LayerNorm(4)
            self.frozen = nn.Linear(4, 4).requires_grad_(False)
            self.register_buffer("offset", torch.randn(4))
            self.register_buffer("every_other", torch.randn(8)[::2], persistent=False)
            self.constant = torch.randn(4, 4).T

        def forward(self, ids):
            x = self.equal(self.frozen(self.first(self.embed(ids))) @ self.constant)
            return self.head(x + self.offset * self.every_other)

    model = check(Net(), torch.tensor([[1, 5, 1]]))
    assert "embed.weight" in model.parameters and "head.weight" not in model.parameters


def test_inputs_and_outputs_are_named_by_their_keys():
    class Net(nn.Module):
        def forward(self, x, extras, *, scale):
            return {"sum": x + extras["bias"], "parts": (x * scale, None, x.shape[0])}

    x = torch.randn(3)
    model = tenon.compile(Net(), {"x": x, "extras": {"bias": -x}, "scale": 2})
    assert [info.name for info in model.inputs] == ["x", "extras_bias"]
    assert [info.name for info in model.outputs] == ["sum", "parts.0", "parts.2"]
    assert_close(model(x=x, extras_bias=x), (2 * x, 2 * x, 3))


def test_compile_takes_a_model_of_onnx_and_leaves_it_whole():
    weights = np.arange(1024, dtype=np.float32)
    graph = "g (float[1024] x) => (float[1024] y) { y = Add (x, w) }"
    proto = onnx.load_from_string(before := parse(graph, w=weights))
    assert_close(tenon.compile(proto)(weights), 2 * weights)
    assert proto.SerializeToString() == before


def test_compile_says_what_it_takes():
    with pytest.raises(TypeError, match="needs example_inputs"):
        tenon.compile(nn.ReLU())
    with pytest.raises(TypeError, match="only for a torch.nn.Module"):
        tenon.compile("model.onnx", (torch.ones(1),))
    with pytest.raises(TypeError, match="the model is a int"):
        tenon.compile(3)


def write_through_views(x):
    y = x * 2
    row, corner = y[1], y.T[1:, :2]
    y[:, 0] += 1
    corner.mul_(row[:2].clone())
    y.view(-1)[::5] = x[0, 0]
    y.diagonal().neg_()
    first, second = y.narrow(1, 0, 2), y[:, 2:]
    second.unsqueeze(0).expand(1, -1, -1).add_(first.clone())
    y.as_strided((2, 2), (4, 2), 1).sub_(3)
    return y, row + 0, corner + 0


def write_to_copies(x):
    y = x * 2
    y.T.reshape(-1).zero_()
    y.T.contiguous().zero_()
    y.double().zero_()
    y.to(y.dtype, copy=True).zero_()
    y.reshape(-1)[0] = 5
    y.contiguous().float().flatten()[1] = 6
    nn.functional.dropout(y, training=False)[2] *= 3
    return y


@both_forms
@pytest.mark.parametrize("function", [write_through_views, write_to_copies])
def test_writes_reach_all_that_shares_their_memory(function, decomposed):
    check(function, tracked(3, 4), decomposed=decomposed)


def test_gradients_stop_where_the_model_says():
    def forward(x):
        with torch.no_grad():
            scale = x.abs().max()
            view = x.T
        y = x * 3
        with torch.no_grad():
            y.clamp_(-1, 1)
        z = x * 5
        z.detach()[0].add_(x[1].detach())
        return x * scale + view.T * x + x.detach() * x + y + z + (x.round() - x).detach()

    check(forward, tracked(3, 4))


@both_forms
def test_a_written_buffer_is_a_state(decomposed):
    def forward(self, x):
        self.history[1:] = self.history[:-1].clone()
        self.history[0] = x
        self.count += 1
        return self.history.sum(0) / self.count + self.fixed

    buffers = {"history": torch.randn(3, 2), "count": torch.tensor(4), "fixed": torch.ones(2)}
    module = Function(forward, **{name: nn.Buffer(value) for name, value in buffers.items()})
    first = {name: value.clone() for name, value in buffers.items()}
    model = check(module, torch.randn(2), others=[[torch.randn(2)]] * 3, decomposed=decomposed)
    assert_close(model.get_state(), {"history": module.history, "count": module.count})
    model.reset()
    assert_close(model.get_state(), {"history": first["history"], "count": first["count"]})


@both_forms
def test_a_written_input_is_given_back(decomposed):
    def forward(cache, x):
        cache[1] = x
        return cache.sum()

    model = tenon.compile(export(forward, (torch.zeros(2, 3), torch.ones(3)), None, decomposed))
    assert model.outputs[1].name == model.inputs[0].name + "_next"
    assert model(torch.zeros(2, 3), torch.ones(3))[1].tolist() == [[0, 0, 0], [1, 1, 1]]


@both_forms
def test_arithmetic_on_dynamic_extents(decomposed):
    def forward(x, y):
        n = x.shape[0]
        halves = y[:-1].view(n, 2)
        return x[1:] / n**0.5, (halves + x[:, :2]).flatten()[n:], n * 3 % 4, x[-1]

    n = Dim("n", min=4, max=40)
    sizes = [(torch.randn(k, 3), torch.randn(2 * k + 1)) for k in (6, 4, 39)]
    dynamic = [{0: Dim.AUTO}, {0: Dim.AUTO}] if decomposed else [{0: n}, {0: 2 * n + 1}]
    model = check(forward, *sizes[0], dynamic=dynamic, others=sizes[1:], decomposed=decomposed)
    with pytest.raises(ValueError, match="export"):
        model(torch.randn(6, 3), torch.randn(12))


def test_what_the_export_assumed_is_checked():
    def forward(x):
        return x + 1 if x.shape[0] % 3 == 0 and x.shape[1] > 4 else x - 1

    dynamic = [{0: Dim.DYNAMIC, 1: Dim.DYNAMIC(max=9)}]
    model = check(forward, torch.randn(6, 5), dynamic=dynamic, others=[[torch.randn(9, 9)]])
    for shape, cause in [((7, 5), "% 3"), ((6, 4), "for 5 or more"), ((6, 10), "at most 9")]:
        with pytest.raises(ValueError, match=cause):
            model(torch.randn(shape))


def test_a_batch_of_one_runs_and_may_be_fixed():
    module, dynamic = Function(lambda x: x.squeeze() * 2), [{0: Dim("batch")}]
    program = export(module, [torch.randn(3, 1, 2)], dynamic)
    x = torch.randn(1, 1, 2)
    for dims in {}, {"inputs_0_dim0": 1}:
        assert_close(tenon.compile(program, dims=dims)(x), x[:, 0] * 2)


@both_forms
def test_items_become_sizes_and_indices(decomposed):
    def forward(x, counts):
        count, position = counts[0].item(), counts[1].item()
        torch._check(count >= 0)
        torch._check(count <= x.shape[0])
        return x[:count] * count, x.new_ones(count + 1), x[position] * x[0, 0].item()

    cases = [(tracked(5, 2), torch.tensor(pair)) for pair in [(3, 1), (0, -2), (5, 4)]]
    model = check(forward, *cases[0], others=cases[1:], decomposed=decomposed)
    with pytest.raises(ValueError):
        model(torch.randn(5, 2), torch.tensor([6, 0]))


def test_an_assertion_on_data_fails_the_call():
    def forward(x):
        torch._assert_async((x > 0).all(), "x must be positive")
        return x.log()

    model = check(forward, torch.rand(3) + 1)
    with pytest.raises(ValueError, match="x must be positive"):
        model(-torch.ones(3))


def test_gradients_pass_through_a_neighbour_list():
    def energy(self, points):
        near = (torch.cdist(points, points) < 1.5).triu(1)
        first, second = near.nonzero(as_tuple=True)
        terms = self.pair((points[first] - points[second]).square())
        return torch.zeros(points.shape[0], 1).index_add(0, first, terms)

    module = Function(energy, pair=nn.Linear(3, 1))
    check(module, tracked(7, 3), dynamic=[{0: Dim.DYNAMIC}], others=[[tracked(12, 3)]])


@both_forms
def test_cond(decomposed):
    def forward(self, x):
        return torch.cond(x.sum() > 0, lambda x: self.a(x).sin(), lambda x: self.b(x) * 2, (x,))

    module = Function(forward, a=nn.Linear(3, 2), b=nn.Linear(3, 2))
    x = torch.rand(4, 3, requires_grad=True)
    check(module, x, dynamic=[{0: Dim("n")}], others=[[-x[:2]]], decomposed=decomposed)


def test_while_loop():
    def forward(self, x, steps):
        def body(count, x):
            return count + 1, self.layer(x).tanh()

        return while_loop(lambda count, x: count < steps, body, (torch.tensor(0), x))

    module = Function(forward, layer=nn.Linear(3, 3))
    check(module, tracked(2, 3), torch.tensor(4), others=[[tracked(2, 3), torch.tensor(1)]])


def test_scans_and_map():
    def forward(self, xs):
        def step(state, x):
            state = (self.layer(state) + x).tanh()
            return state, state * 2

        return (
            scan(step, torch.zeros(3), xs, reverse=True),
            map_slices(lambda x, offset: x.cos() + offset, xs, xs[0].clone()),
            associative_scan(torch.mul, xs, 0, combine_mode="pointwise"),
        )

    check(Function(forward, layer=nn.Linear(3, 3).requires_grad_(False)), torch.randn(5, 3))


def test_autocast():
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            return self.layer(x).float()

    module = Function(forward, layer=nn.Linear(8, 4)).requires_grad_(False)
    check(module, torch.randn(3, 8), tolerance=2**-7)


def test_every_unknown_operator_is_named_once():
    @torch.library.custom_op("tenon_test::twice", mutates_args=())
    def twice(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    twice.register_fake(torch.empty_like)
    with pytest.raises(tenon.CompileError) as caught:
        tenon.compile(export(lambda x: twice(x).sin() + twice(x + 1), [torch.ones(2)]))
    lines = str(caught.value).splitlines()
    assert len(lines) == 2 and all("(tenon_test.twice.default): " in line for line in lines)


def test_a_parameter_that_the_model_writes_is_not_left_out_of_training():
    def forward(self, x):
        with torch.no_grad():
            self.scale.clamp_(0, 1)
        return self.layer(x) * self.scale

    module = Function(forward, scale=nn.Parameter(torch.tensor(2.0)), layer=nn.Linear(2, 2))
    with pytest.raises(tenon.CompileError, match="scale.*cannot be trained"):
        tenon.compile(module, torch.ones(2), grad="@weights")
