"""--grad refuses what PyTorch's ONNX exporters have spoilt, and agrees with PyTorch on the rest.

Each case is a small module that loses one thing, with a layer before the place and one after it.
"""

import copy
import logging
import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from gradient_support import assert_gradients, run_gradients
from safetensors_support import write_safetensors
from support import convert, tenon
from torch import nn


class Net(nn.Module):
    """head(middle(first(x))), for x of [6, 4]."""

    def __init__(self, middle, members):
        super().__init__()
        self.first, self.middle = nn.Linear(4, 4), middle
        for name, member in members.items():
            if isinstance(member, nn.Buffer):
                self.register_buffer(name, member)
            else:
                setattr(self, name, member)
        self.head = nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.middle(self, self.first(x).tanh()))


@dataclass
class Case:
    middle: Any
    members: Any = dict
    # The targets that are refused, with spaces between them; "*" for all.
    spoilt: str = ""
    cause: str = ""
    is_training: bool = False
    options: dict[str, Any] = field(default_factory=dict)


class Copied(nn.Module):
    def forward(self, x):
        return x.sin() * x.detach().clone()


def randomized(layer):
    for tensor in layer.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    return layer


def norms():
    return {"a": nn.LayerNorm(4), "b": nn.LayerNorm(4)}


def table(**options):
    return lambda: {"table": nn.Embedding(4, 4, **options)}


def convolution():
    return {"conv": nn.Conv1d(4, 4, 1), "bn": randomized(nn.BatchNorm1d(4))}


def zero_bias():
    layer = nn.Linear(4, 4)
    nn.init.zeros_(layer.bias)
    return {"a": layer}


def constants():
    return {
        "shift": nn.Buffer(torch.randn(4)),
        "plain": torch.randn(4),
        "unused": nn.Parameter(torch.randn(2)),
        "gain": nn.Parameter(torch.randn(4)),
        "conv": nn.Conv1d(4, 4, 1, bias=False),
    }


def use_constants(m, x):
    x = m.conv(x[..., None])[..., 0] * 2.5 + m.shift + m.plain.cos() + torch.tensor([1.0, 2, 3, 4])
    return F.dropout(x, 0.5, False) * m.gain + torch.ones_like(m.gain).exp()


def tied():
    members = {"table": nn.Embedding(4, 4), "back": nn.Linear(4, 4, bias=False)}
    members["back"].weight = members["table"].weight
    return members


def look_up(m, x):
    return x * m.table(x.argmax(1))


def look_up_and_back(m, x):
    return m.back(look_up(m, x)[None])[0]


def both_norms(m, x):
    return m.b(m.a(x).tanh())


def convolve(m, x):
    return m.bn(m.conv(x[..., None]))[..., 0]


def attend(m, x):
    return F.scaled_dot_product_attention(*[x[None, None]] * 3, dropout_p=0.5)[0, 0]


def smooth(m, x):
    return x * F.cross_entropy(x, x.argmin(1), label_smoothing=0.2)


def follow(m, x):
    with torch.no_grad():
        m.mean.lerp_(x.mean(0), 0.1)
    return x - m.mean


def branch(m, x):
    return torch.cond(x.sum() < 100, lambda x: x.sin().detach() + x, lambda x: x.cos(), (x,))


BEFORE, NORMS = "x first.weight first.bias", "a.weight a.bias b.weight b.bias"
FOLDED = "conv.weight conv.bias bn.weight bn.bias"
SCRIPT, PLAIN = {"dynamo": False}, {"optimize": False}
TRAINING = {**SCRIPT, "training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
CASES = {
    "constants": Case(use_constants, constants),
    "equal": Case(both_norms, norms, NORMS, 'merged "b.weight" with "a.weight"'),
    "equal_unoptimized": Case(both_norms, norms, options=PLAIN),
    "equal_to_a_constant": Case(
        lambda m, x: m.a(x * m.gain),
        lambda: {"gain": nn.Parameter(torch.ones(4)), "a": nn.BatchNorm1d(4, affine=False)},
        "gain",
        'merged "gain" with a constant',
    ),
    "fresh_statistics": Case(lambda m, x: m.bn(x), lambda: {"bn": nn.BatchNorm1d(4)}),
    "untied": Case(look_up_and_back, tied, "back.weight", 'folded "back.weight" into a constant'),
    "tied_unoptimized": Case(look_up_and_back, tied, options=PLAIN),
    "zero_bias": Case(lambda m, x: m.a(x), zero_bias, "a.bias", 'removed "a.bias"'),
    "unit_gain": Case(
        lambda m, x: x * m.gain,
        lambda: {"gain": nn.Parameter(torch.ones(()))},
        "gain",
        "a product with 1",
    ),
    "folded_norm": Case(convolve, convolution, FOLDED, "folded a batch norm"),
    "batch_statistics": Case(convolve, convolution, "*", "batch statistics", True, PLAIN),
    "untracked_statistics": Case(
        lambda m, x: m.bn(x),
        lambda: {"bn": nn.BatchNorm1d(4, track_running_stats=False)},
        is_training=True,
        options=PLAIN,
    ),
    "attention_dropout": Case(attend, dict, "*", "lost its dropout"),
    "padding": Case(look_up, table(padding_idx=0), "table.weight", "lost its padding_idx"),
    "frequency": Case(look_up, table(scale_grad_by_freq=True), "table.weight", "by_freq"),
    "detach": Case(lambda m, x: m.a(x.detach()), lambda: {"a": nn.Linear(4, 4)}, BEFORE, "detach"),
    "detach_of_itself": Case(lambda m, x: x * x.detach(), dict, BEFORE, "detach"),
    "detach_and_clone": Case(lambda m, x: m.a(x), lambda: {"a": Copied()}, BEFORE, "detach"),
    "detach_unoptimized": Case(lambda m, x: x * x.detach(), dict, BEFORE, "detach", options=PLAIN),
    "detach_in_a_branch": Case(branch, dict, BEFORE, "detach"),
    "detach_of_a_mask": Case(lambda m, x: x * (x.detach() > 0)),
    "fake_quantization": Case(
        lambda m, x: torch.fake_quantize_per_tensor_affine(x, 0.1, 0, -128, 127),
        dict,
        BEFORE,
        "straight-through",
        options=PLAIN,
    ),
    "smoothing": Case(smooth, dict, "*", "lost its label smoothing"),
    "buffer": Case(follow, lambda: {"mean": nn.Buffer(torch.randn(4))}, "*", 'buffer "mean"'),
    "script_equal": Case(both_norms, norms, NORMS, 'merged "b.weight" with', options=SCRIPT),
    "script_fresh_statistics": Case(
        lambda m, x: m.bn(x), lambda: {"bn": nn.BatchNorm1d(4)}, options=SCRIPT
    ),
    "script_untied": Case(look_up_and_back, tied, "table.weight", "untied", options=SCRIPT),
    "script_folded_norm": Case(convolve, convolution, FOLDED, "onnx::Conv_", options=SCRIPT),
    "script_training": Case(convolve, convolution, is_training=True, options=TRAINING),
}


def export(case, folder):
    torch.manual_seed(0)
    net, x = Net(case.middle, case.members()).train(case.is_training), torch.randn(6, 4)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {"input_names": ["x"], "verbose": False, **case.options}
        torch.onnx.export(copy.deepcopy(net), (x,), folder / "net.onnx", **options)
    return net, x, folder / "net.onnx"


def attempt(model, target, status):
    return tenon("compile", model, "--emit", "import", "--grad", target, status=status).stderr


@pytest.mark.parametrize("name", CASES)
def test_a_gradient_is_refused_or_right(name, tmp_path):
    case = CASES[name]
    net, x, model = export(case, tmp_path)
    stored = {tensor.name for tensor in onnx.load(model).graph.initializer}
    named = dict(net.named_parameters(remove_duplicate=False))
    # Of a tied weight's names, the file has one.
    kept = {id(named[key]) for key in stored & set(named)}
    leaves = {"x": x.requires_grad_()} | {
        key: value for key, value in named.items() if key in stored or id(value) not in kept
    }
    leaves.pop("unused", None)
    spoilt = list(leaves) if case.spoilt == "*" else case.spoilt.split()
    for target in spoilt:
        attempt(model, target, status=1)
        del leaves[target]
    if spoilt:
        message = attempt(model, "x,@weights", status=1)
        assert case.cause in message
        assert "torch.export.save() and compile that .pt2" in message
    if not leaves:
        return
    output, seed = net(x), torch.randn(6, 3)
    gradients = torch.autograd.grad(output, list(leaves.values()), seed)
    expected = {key: value.numpy() for key, value in zip(leaves, gradients, strict=True)}
    if not spoilt:
        # It is exactly PyTorch's parameters.
        library = tmp_path / "net.mlir"
        tenon("compile", model, "--grad", "x,@weights", "--emit", "simplify", "-o", library)
        assert library.read_text().count('tenon.name = "grad_') == len(leaves)
    _, actual = run_gradients(
        model, [x.detach().numpy()], tmp_path, list(leaves), cotangents=[seed.numpy()]
    )
    assert_gradients(actual, expected, 1e-3)


def test_dropout_that_the_file_keeps_is_no_obstacle(tmp_path):
    _, _, model = export(Case(lambda m, x: F.dropout(x, 0.5)), tmp_path)
    attempt(model, "x,@weights", status=0)


def test_a_call_that_became_a_loop_has_lost_nothing(tmp_path):
    def members():
        return {"bag": nn.EmbeddingBag(4, 4, padding_idx=0)}

    case = Case(lambda m, x: x * m.bag(x.argsort(1)), members, options=PLAIN)
    attempt(export(case, tmp_path)[2], "x,@weights", status=0)


def test_a_glob_covers_the_parameters_that_are_gone(tmp_path):
    _, _, model = export(CASES["zero_bias"], tmp_path)
    assert '"a.bias": the exporter removed' in attempt(model, "a.*", status=1)
    attempt(model, "head.*", status=0)
    case = Case(lambda m, x: m.a(x[None])[0], lambda: {"a": nn.Linear(4, 4)}, options=SCRIPT)
    _, _, model = export(case, tmp_path)
    assert '"a.weight": the exporter transposed' in attempt(model, "a.*", status=1)


def test_only_what_the_outputs_need_counts(tmp_path):
    _, _, model = export(CASES["smoothing"], tmp_path)
    tenon("compile", model, "--emit", "import", "--grad", "@weights", "--output-tensor", "tanh")


def test_a_saved_stage_remembers_and_a_graph_is_trained_as_it_stands(tmp_path):
    _, _, model = export(CASES["script_equal"], tmp_path)
    tenon("compile", model, "--emit", "import", "-o", tmp_path / "net.mlir")
    assert "merged" in attempt(tmp_path / "net.mlir", "@weights", status=1)
    attempt(convert(model, tmp_path / "net.tenon"), "@weights", status=0)


@pytest.mark.parametrize("name", ["script_folded_norm", "script_untied", "script_equal"])
def test_a_state_dict_is_not_baked_into_weights_that_mean_something_else(name, tmp_path):
    net, _, model = export(CASES[name], tmp_path)
    weights = {key: value.numpy() + np.float32(1) for key, value in net.state_dict().items()}
    path = write_safetensors(tmp_path / "w.safetensors", weights)
    flags = ["--emit", "import", "--checkpoint", path]
    assert "the model has no place for" in tenon("compile", model, *flags, status=1).stderr
    write_safetensors(path, {"head.bias": weights["head.bias"]})
    tenon("compile", model, *flags)
