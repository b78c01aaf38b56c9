"""--memory-budget: a step fits, repeats no more than it must, and has PyTorch's gradients."""

import re

import numpy as np
import pytest
import torch
from gradient_support import assert_gradients, run_gradients
from onnx_support import add_weights, parse, save
from python_support import tenon as package
from support import build_program, execute, inspect, tenon
from torch import nn
from torch.nn import functional

RANDOM = np.random.default_rng(5)
WIDTH, LAYERS = 32, 12


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def measure(path, *flags):
    """The bytes of a step, and the flops of its backward pass."""
    module = inspect(path, *flags)
    workspace = max(module[name]["arena"]["size"] for name in ["forward", "backward"])
    flops = sum(step["flops"] * step["launches"] for step in module["backward"]["steps"])
    return module["saved_bytes"] + workspace, flops


def find_least(path, *flags):
    message = tenon("inspect", path, *flags, "--memory-budget", 0, status=1).stderr
    return int(re.search(r"a training step needs at least (\d+)", message)[1])


def write_blocks(folder, rows=256, activation="a{k} = Tanh(u{k})", extra=None):
    """Residual perceptrons."""
    layer = f"""n{{k}} = LayerNormalization(x{{k}}, gain)  u{{k}} = MatMul(n{{k}}, up{{k}})
        {activation}  d{{k}} = MatMul(a{{k}}, down{{k}})  x{{next}} = Add(x{{k}}, d{{k}})"""
    body = "\n".join(layer.format(k=k, next=k + 1) for k in range(LAYERS))
    weights = {"gain": 1 + normal(WIDTH) / 8}
    for k in range(LAYERS):
        weights[f"up{k}"] = normal(WIDTH, 4 * WIDTH) / 6
        weights[f"down{k}"] = normal(4 * WIDTH, WIDTH) / 12
    model = parse(f"(float[{rows}, {WIDTH}] x0) => (x{LAYERS}) {{ {body} }}")
    return save(add_weights(model, weights | (extra or {})), folder), weights


def check_against_torch(path, inputs, weights, function, folder, *flags):
    leaves = {
        name: torch.tensor(value).double().requires_grad_() for name, value in weights.items()
    }
    y = function(leaves)
    seed = normal(*y.shape)
    y.backward(torch.tensor(seed).double())
    outputs, gradients = run_gradients(
        path, inputs, folder, list(weights), *flags, cotangents=[seed]
    )
    assert_gradients(outputs, {"y": y.detach().float().numpy()}, 1e-5)
    assert_gradients(gradients, {k: leaf.grad.float().numpy() for k, leaf in leaves.items()}, 1e-4)


def test_less_room_means_more_work(tmp_path):
    path, _ = write_blocks(tmp_path)
    flags = ["--grad", "@weights"]
    usual, usual_flops = measure(path, *flags)
    least = find_least(path, *flags)
    assert least < usual / 2.5
    assert measure(path, *flags, "--memory-budget", usual) == (usual, usual_flops)
    tenon("inspect", path, *flags, "--memory-budget", least - 1, status=1)

    work = [usual_flops]
    for budget in np.linspace(usual, least, 6).astype(int)[1:]:
        needed, flops = measure(path, *flags, "--memory-budget", budget)
        # The search stops within a sixteenth, and values go by whole tensors.
        assert budget * 15 / 16 - usual / LAYERS < needed <= budget
        work.append(flops)
    assert work == sorted(set(work))
    # The backward pass has two products for each of the forward pass, and repeats one at most.
    assert work[-1] < 1.55 * usual_flops


@pytest.mark.parametrize("rows, share", [(256, 0), (256, 0.5), ("n", 0)])
def test_the_gradients_are_pytorchs(rows, share, tmp_path):
    path, weights = write_blocks(tmp_path, rows)
    flags = ["--typical-dim", "n=300"] * (rows == "n")
    usual, _ = measure(path, "--grad", "@weights", *flags)
    least = find_least(path, "--grad", "@weights", *flags)
    x = normal(256, WIDTH)

    def apply(w):
        y = torch.tensor(x).double()
        for k in range(LAYERS):
            hidden = torch.tanh(functional.layer_norm(y, [WIDTH], w["gain"]) @ w[f"up{k}"])
            y = y + hidden @ w[f"down{k}"]
        return y

    flags += ["--memory-budget", least + int(share * (usual - least))]
    check_against_torch(path, [x], weights, apply, tmp_path, *flags)


def test_random_numbers_repeat(tmp_path):
    extra = {"ratio": np.array(0.5, "f"), "on": np.array(True)}
    dropout = "t{k} = Tanh(u{k})  a{k} = Dropout(t{k}, ratio, on)"
    path, weights = write_blocks(tmp_path, activation=dropout, extra=extra)
    names, x = list(weights), normal(256, WIDTH)
    least = find_least(path, "--grad", ",".join(names))
    assert least < measure(path, "--grad", ",".join(names))[0] / 2
    _, usual = run_gradients(path, [x], tmp_path, names, "--seed", 7)
    _, lean = run_gradients(path, [x], tmp_path, names, "--seed", 7, "--memory-budget", least)
    assert_gradients(lean, dict(zip(names, usual, strict=True)), 1e-5)


def test_convolutions_pools_and_a_loop(tmp_path):
    """A convolution rounds differently when it is repeated, and each pool must find its winners."""
    layer = """c{k} = Conv<pads = [1, 1, 1, 1]>(x{k}, w{k})  s{k} = Sin(c{k})
        p{k} = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(s{k})
        x{next} = Loop<body = g (int64 i{k}, bool go{k}, float[2, 8, 24, 24] h{k}) => (
            bool on{k}, t{k}) {{ on{k} = Identity(go{k})  t{k} = Tanh(h{k}) }}>(two, "", p{k})"""
    body = "\n".join(layer.format(k=k, next=k + 1) for k in range(8))
    weights = {f"w{k}": normal(8, 8, 3, 3) / 8 for k in range(8)}
    model = parse(f"(float[2, 8, 24, 24] x0) => (x8) <int64 two = {{2}}> {{ {body} }}")
    path, x = save(add_weights(model, weights), tmp_path), normal(2, 8, 24, 24)
    least = find_least(path, "--grad", "w*")
    assert least < 0.7 * measure(path, "--grad", "w*")[0]

    def apply(w):
        y = torch.tensor(x).double()
        for k in range(8):
            y = functional.max_pool2d(functional.conv2d(y, w[f"w{k}"], padding=1).sin(), 3, 1, 1)
            y = y.tanh().tanh()
        return y

    check_against_torch(path, [x], weights, apply, tmp_path, "--memory-budget", least)


def test_a_largest_element_is_found_again(tmp_path):
    """The maxima are small enough to save, but belong to the forward pass's rounding."""
    layer = """c{k} = Conv<pads = [1, 1, 1, 1]>(x{k}, w{k})  m{k} = ReduceMax(c{k}, channels)
        d{k} = Sub(c{k}, m{k})  x{next} = Sin(d{k})"""
    body = "\n".join(layer.format(k=k, next=k + 1) for k in range(6))
    weights = {f"w{k}": normal(8, 8, 3, 3) / 8 for k in range(6)}
    model = parse(f"(float[2, 8, 24, 24] x0) => (x6) <int64[1] channels = {{1}}> {{ {body} }}")
    path, x = save(add_weights(model, weights), tmp_path), normal(2, 8, 24, 24)
    least = find_least(path, "--grad", "w*")
    assert least < measure(path, "--grad", "w*")[0]

    def apply(w):
        y = torch.tensor(x).double()
        for k in range(6):
            y = functional.conv2d(y, w[f"w{k}"], padding=1)
            y = (y - y.amax(1, keepdim=True)).sin()
        return y

    check_against_torch(path, [x], weights, apply, tmp_path, "--memory-budget", least)


def test_a_module_with_statistics_and_two_modes(tmp_path):
    """The statistics move once, though the norms run twice."""
    torch.manual_seed(0)
    blocks = [[nn.Linear(64, 64), nn.BatchNorm1d(64), nn.Tanh()] for _ in range(16)]
    module = nn.Sequential(*(layer for block in blocks for layer in block))
    x = torch.randn(512, 64)
    for name, mode in [("eval", False), ("train", True)]:
        torch.export.save(torch.export.export(module.train(mode), (x,)), tmp_path / f"{name}.pt2")
    path = tmp_path / "train.pt2"
    flags = ["--eval", tmp_path / "eval.pt2", "--quantize", "int8"]
    least = find_least(path, "--grad", "@weights", *flags)
    assert least < 0.85 * measure(path, "--grad", "@weights", *flags)[0]

    model = package.compile(path, grad="@weights", memory_budget=least, flags=[*map(str, flags)])
    _, pullback = model.vjp(x.numpy())
    seed = torch.randn(512, 64)
    gradients = pullback(seed.numpy())
    module(x).backward(seed)
    expected = {name: weight.grad.numpy() for name, weight in module.named_parameters()}
    assert_gradients([gradients[name] for name in expected], expected, 1e-3)
    evaluated = module.eval()(x).detach().numpy()
    parameters = {name: weight.detach().numpy() for name, weight in module.named_parameters()}
    assert_gradients([model(x.numpy(), **parameters)], {"y": evaluated}, 1e-4)


CLASSES = 1500
# What follows the logits [b, n, CLASSES], and the same for PyTorch.
LOSSES = {
    "classes in the middle": (
        "t = Transpose<perm = [0, 2, 1]>(logits)  y = SoftmaxCrossEntropyLoss(t, labels)",
        lambda logits, labels: functional.cross_entropy(logits.transpose(1, 2), labels),
    ),
    "shifted and flattened": (
        """zero = Constant<value_ints = [0]>()  one = Constant<value_ints = [1]>()
        last = Constant<value_ints = [-1]>()  end = Constant<value_ints = [9223372036854775807]>()
        early = Slice(logits, zero, last, one)  rows = Flatten<axis = 2>(early)
        late = Slice(labels, one, end, one)  flat = Reshape(late, last)
        y = SoftmaxCrossEntropyLoss<reduction = "none">(rows, flat)""",
        lambda logits, labels: functional.cross_entropy(
            logits[:, :-1].flatten(0, 1), labels[:, 1:].flatten(), reduction="none"
        ),
    ),
    "capped and smoothed": (
        """capped = Tanh(logits)  scores = LogSoftmax(capped)
        mean = ReduceMean<keepdims = 0>(scores)
        last = Constant<value_ints = [-1]>()  index = Unsqueeze(labels, last)
        picked = GatherElements<axis = 2>(scores, index)  y = Add(picked, mean)""",
        lambda logits, labels: (
            (scores := logits.tanh().log_softmax(-1)).gather(2, labels[..., None]) + scores.mean()
        ),
    ),
}


@pytest.mark.parametrize(
    "loss, shape, trained",
    [
        ("classes in the middle", "3, 167", ["w", "head", "bias"]),
        ("shifted and flattened", "b, n", ["w"]),
        ("capped and smoothed", "3, 167", ["w", "bias"]),
    ],
)
def test_logits_are_never_whole(loss, shape, trained, tmp_path):
    text, apply_loss = LOSSES[loss]
    model = parse(f"""(float[{shape}, 16] x, int64[{shape}] labels) => (y) {{
        h = MatMul(x, w)  p = MatMul(h, head)  logits = Add(p, bias)  {text} }}""")
    weights = {"w": normal(16, 16) / 4, "head": normal(16, CLASSES) / 4, "bias": normal(CLASSES)}
    path = save(add_weights(model, weights), tmp_path)
    flags = ["--memory-budget", 3 * 167 * CLASSES * 4 * 2 // 3]
    flags += ["--typical-dim", "b=3", "--typical-dim", "n=167"] * (shape == "b, n")
    # With dynamic shapes, also fewer rows than bands.
    for batch, length in [(3, 167), (1, 3)][: 1 + (shape == "b, n")]:
        x, labels = normal(batch, length, 16), RANDOM.integers(0, CLASSES, (batch, length))

        def apply(leaves, x=x, labels=labels):
            w = {name: torch.tensor(value).double() for name, value in weights.items()} | leaves
            logits = torch.tensor(x).double() @ w["w"] @ w["head"] + w["bias"]
            return apply_loss(logits, torch.tensor(labels))

        chosen = {name: weights[name] for name in trained}
        check_against_torch(path, [x, labels], chosen, apply, tmp_path, *flags)


def test_a_step_runs_in_its_budget(tmp_path):
    """The header's sizes are what a program sets aside, and must add up to what was measured."""
    path, _ = write_blocks(tmp_path)
    flags = ["--grad", "x0", "--memory-budget", "0.75MiB"]
    tenon("compile", path, "-o", tmp_path / "net.o", "--cpu", "native", *flags)
    source = f"""#include "net.h"
        #include <stdio.h>
        static unsigned char memory[{3 << 18} + NET_CONTEXT_SIZE] __attribute__((aligned(64)));
        static float x[256 * {WIDTH}], y[256 * {WIDTH}], gradient[256 * {WIDTH}];
        int main(void) {{
          tenon_context *context;
          printf("%d", tenon_context_create_in(&net_module, NULL, memory + NET_SAVED_SIZE,
                                               sizeof memory - NET_SAVED_SIZE, &context));
          printf("%d", net_forward(context, x, y, memory));
          printf("%d", net_backward(context, x, y, memory, gradient));
          return 0;
        }}"""
    assert execute(build_program(source, [tmp_path / "net.o"], tmp_path)).stdout == "000"


def test_a_saved_stage_keeps_the_choice(tmp_path):
    path, _ = write_blocks(tmp_path)
    flags = ["--grad", "@weights", "--memory-budget", "1M"]
    tenon("compile", path, *flags, "--emit", "simplify", "-o", tmp_path / "saved.mlir")
    assert measure(tmp_path / "saved.mlir", *flags) == measure(path, *flags)
    process = tenon("inspect", path, *flags, "--remarks")
    assert re.search(r"Training +[\d.]+ KiB \(.* saved, .* of workspace\)", process.stdout)
    assert len(re.findall(r"repeats about \d+% of the forward pass", process.stderr)) == 1


def test_without_gradients_the_arena_is_checked(tmp_path):
    path, _ = write_blocks(tmp_path)
    size = inspect(path)["arena"]["size"]
    tenon("inspect", path, "--memory-budget", size)
    message = tenon("inspect", path, "--memory-budget", size - 1, status=1).stderr
    assert f"a call needs at least {size} of workspace" in message
    tenon("inspect", path, "--memory-budget", re.search(r"raise it to (\w+),", message)[1])


@pytest.mark.parametrize("budget", [2048, "2K"])
def test_python_takes_a_number_or_text(budget, tmp_path):
    with pytest.raises(package.CompileError, match="is 2048 bytes, but a training step needs"):
        package.compile(write_blocks(tmp_path)[0], grad="x0", memory_budget=budget)


@pytest.mark.parametrize("text, size", [("3K", 3072), ("1.5 KiB", 1536), ("2kB", 2000), ("7", 7)])
def test_units(text, size, tmp_path):
    path, _ = write_blocks(tmp_path)
    assert f"is {size} bytes" in tenon("inspect", path, "--memory-budget", text, status=1).stderr


@pytest.mark.parametrize("text", ["M", "-1", "1.2.3M", "12 parsecs", "nan", "9" * 30])
def test_what_is_no_size(text):
    message = tenon("inspect", "model.onnx", f"--memory-budget={text}", status=2).stderr
    assert "expected a number of bytes" in message
