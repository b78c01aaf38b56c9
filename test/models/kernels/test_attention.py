"""Attention, as an operator and as exporters spell it, against PyTorch in float64."""

import numpy as np
import pytest
import torch
from gpu_support import DEVICES, find_drivers
from gradient_support import assert_gradients, run_gradients
from loaded_model import LoadedModel, guarded
from onnx_support import assert_same, parse, save
from support import inspect, run_model, tenon
from torch.nn.functional import scaled_dot_product_attention

RANDOM = np.random.default_rng(3)
each_device = pytest.mark.parametrize("device", ["cpu", *DEVICES])
# Small enough for bands, and for chunks of keys with an online softmax, in a test's sizes.
SMALL_BANDS = ("--band-bytes", 8192)


def sample(heads, groups, queries, keys, width=16, dtype=np.float32):
    shapes = [(heads, queries), (groups, keys), (groups, keys)]
    return [RANDOM.normal(size=(1, *shape, width)).astype(dtype) for shape in shapes]


def operator(heads, groups, queries, keys, attributes="", width=16, mask="", kind="float"):
    shared = f"{kind}[1,{groups},{keys},{width}]"
    return parse(
        f"""({kind}[1,{heads},{queries},{width}] q, {shared} k, {shared} v {mask and f", {mask} m"})
        => (y) {{ y = Attention{attributes and f"<{attributes}>"}(q, k, v {mask and ", m"}) }}""",
        opset=25,
    )


def attend(q, k, v, seen=None, cap=None):
    k, v = (x.repeat_interleave(q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.transpose(-1, -2) / q.shape[-1] ** 0.5
    if cap:
        scores = cap * torch.tanh(scores / cap)
    if seen is not None:
        scores = scores.masked_fill(~seen, -torch.inf)
    return scores.softmax(-1) @ v


def window(queries, keys, left=None, right=None):
    distance = torch.arange(keys) - torch.arange(queries)[:, None]
    return (distance >= -(queries if left is None else left)) & (
        distance <= (keys if right is None else right)
    )


def expect(inputs, **options):
    result = attend(*(torch.tensor(x).double() for x in inputs), **options)
    return [result.numpy().astype(inputs[0].dtype)]


KINDS = {
    "full": ("", {}, None),
    "causal": ("is_causal = 1", {"right": 0}, None),
    "sliding": ("is_causal = 1, left_window_size = 37", {"left": 37, "right": 0}, None),
    "around": ("left_window_size = 20, right_window_size = 9", {"left": 20, "right": 9}, None),
    "capped": ("is_causal = 1, softcap = 1.5", {"right": 0}, 1.5),
}


@each_device
@pytest.mark.parametrize("kind", KINDS)
def test_results_and_gradients(kind, device, tmp_path):
    find_drivers()
    attributes, ends, cap = KINDS[kind]
    inputs = sample(6, 2, 203, 203)
    cotangent = RANDOM.normal(size=inputs[0].shape).astype(np.float32)
    path = save(operator(6, 2, 203, 203, attributes), tmp_path)
    outputs, gradients = run_gradients(
        path, inputs, tmp_path, "qkv", "--device", device, *SMALL_BANDS, cotangents=[cotangent]
    )
    leaves = [torch.tensor(x).double().requires_grad_() for x in inputs]
    result = attend(*leaves, window(203, 203, **ends), cap)
    result.backward(torch.tensor(cotangent).double())
    assert_same(outputs, [result.detach().float().numpy()], 1e-5)
    expected = {name: x.grad.float().numpy() for name, x in zip("qkv", leaves, strict=True)}
    assert_gradients(gradients, expected, 1e-5)


@pytest.mark.parametrize("flags", [(), SMALL_BANDS], ids=["whole rows", "online"])
@pytest.mark.parametrize("kind", ["full", "causal", "sliding"])
def test_any_length(kind, flags, tmp_path):
    attributes, ends, _ = KINDS[kind]
    compiled = LoadedModel(save(operator(4, 2, "n", "n", attributes), tmp_path), tmp_path, *flags)
    for length in 1, 15, 16, 97, 333:
        inputs = sample(4, 2, length, length)
        expected = expect(inputs, seen=window(length, length, **ends))
        assert_same(compiled(*map(guarded, inputs)), expected, 1e-5)


def test_long_rows_take_an_online_softmax(tmp_path):
    inputs = sample(1, 1, 64, 20000)
    # The largest score comes last, so every sum so far must decay.
    inputs[1] *= np.linspace(0.1, 4, 20000, dtype=np.float32)[:, None]
    path = save(operator(1, 1, 64, 20000), tmp_path)
    assert "tenon.softmax" not in tenon("compile", path, "--emit", "layout").stdout
    assert_same(run_model(path, inputs, tmp_path), expect(inputs), 1e-5)


def test_f16_is_rounded_once(tmp_path):
    inputs = sample(4, 2, 50, 300, dtype=np.float16)
    (result,) = run_model(save(operator(4, 2, 50, 300, kind="float16"), tmp_path), inputs, tmp_path)
    np.testing.assert_allclose(result, expect(inputs)[0], rtol=2**-10, atol=1e-6)


def test_a_mask_that_only_the_run_knows(tmp_path):
    compiled = LoadedModel(save(operator(4, 2, 400, 400, mask="bool[400,400]"), tmp_path), tmp_path)
    inputs = sample(4, 2, 400, 400)
    documents = torch.arange(400) // 130
    for seen in (
        window(400, 400, right=0),
        window(400, 400, left=0),
        documents == documents[:, None],
        (torch.rand(400, 400, generator=torch.manual_seed(0)) < 0.02) | window(400, 400, 0, 0),
    ):
        assert_same(compiled(*inputs, seen.numpy()), expect(inputs, seen=seen), 1e-5)
    assert not compiled(*inputs, np.zeros((400, 400), bool))[0].any()


@each_device
@pytest.mark.parametrize("attributes", ["", "is_causal = 1"], ids=["full", "causal"])
def test_memory_is_linear_in_the_length(attributes, device, tmp_path):
    path = save(operator(8, 2, 4096, 4096, attributes, width=64), tmp_path)
    assert inspect(path, "--device", device)["arena"]["size"] < 64 << 20
    tenon("compile", path, "--device", device, "--grad", "q,k,v", "-o", tmp_path / "net.o")
    lines = map(str.split, (tmp_path / "net.h").read_text().splitlines())
    macros = {words[1]: words[2] for words in lines if len(words) > 2 and words[0] == "#define"}
    assert int(macros["NET_WORKSPACE_SIZE"]) + int(macros["NET_SAVED_SIZE"]) < 64 << 20


class Spelled(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, q, k, v):
        return self.function(q, k, v)


def repeat_heads(x):
    batch, groups, length, width = x.shape
    return x[:, :, None].expand(batch, groups, 3, length, width).reshape(batch, -1, length, width)


def llama(q, k, v):
    length = q.shape[2]
    mask = torch.full((length, length), torch.finfo(torch.float32).min).triu(1)
    scores = q @ repeat_heads(k).transpose(2, 3) * 0.25 + mask
    return scores.softmax(-1) @ repeat_heads(v)


def flat_batches(q, k, v):
    q, k, v = (x.flatten(0, 1) for x in (q * 0.25, repeat_heads(k), repeat_heads(v)))
    return torch.bmm(torch.bmm(q, k.transpose(-1, -2)).softmax(-1), v)[None]


SPELLINGS = {
    "sdpa": lambda q, k, v: scaled_dot_product_attention(
        q, repeat_heads(k), repeat_heads(v), is_causal=True
    ),
    "llama": llama,
    "bmm": flat_batches,
    "capped": lambda q, k, v: attend(q, k, v, window(q.shape[2], q.shape[2], 50, 0), 30),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("name", SPELLINGS)
def test_exported_attention_is_recovered(name, dynamo, tmp_path):
    inputs = sample(6, 2, 700, 700)
    tensors, path = tuple(map(torch.tensor, inputs)), tmp_path / "model.onnx"
    module = Spelled(SPELLINGS[name]).eval()
    torch.onnx.export(module, tensors, path, dynamo=dynamo, opset_version=18, verbose=False)
    simplified = tenon("compile", path, "--emit", "simplify").stdout
    (line,) = (line for line in simplified.splitlines() if "tenon.attention" in line)
    assert "f32[1, 2, 700, 16]" in line or name == "bmm"
    assert ("last [0]" in line) == (name != "bmm")
    expected = module(*(x.double() for x in tensors)).float().numpy()
    assert_same(run_model(path, inputs, tmp_path), [expected], 1e-5)


def test_queries_that_are_too_few_for_a_band(tmp_path):
    model = parse(
        """(float[1,2,n,16] all, float[1,2,m,16] k, float[1,2,m,16] v) => (y)
        <int64[1] start = {0}, int64[1] end = {3}, int64[1] axis = {2}> {
        q = Slice(all, start, end, axis)
        y = Attention(q, k, v) }""",
        opset=25,
    )
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    for queries in (1, 7):
        q, k, v = sample(2, 2, queries, 40)
        expected = attend(*map(torch.from_numpy, (q[:, :, :3], k, v)))
        assert_same(compiled(q, k, v), [expected.numpy()], 1e-5)
