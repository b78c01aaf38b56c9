"""Gradients against PyTorch's in f64, through tenon.torch: at awkward values, and of chains."""

import functools
import importlib
import re

import numpy as np
import onnx
import pytest
import torch
from python_support import tenon
from support import list_seeds
from torch_twins import TWINS

SHAPE = (2, 4, 4, 4)


def compile_chain(names):
    body = ""
    for position, name in enumerate(names):
        renamed = {"x": f"v{position}", "y": f"v{position + 1}"}
        body += (
            re.sub(
                r"\b(x|y|t\w?)\b",
                lambda m, k=position, r=renamed: r.get(m[0], f"{m[0]}{k}"),
                TWINS[name].body,
            )
            + " "
        )
    text = '<ir_version: 10, opset_import: ["": 29]>'
    text += f"g (float{list(SHAPE)} v0) => (v{len(names)}) {{ {body} }}"
    model = tenon.compile(onnx.parser.parse_model(text).SerializeToString(), grad="v0")
    return importlib.import_module("tenon.torch").Module(model)


def differentiate(function, values, dtype):
    x = torch.tensor(values, dtype=dtype, requires_grad=True)
    y = function(x)
    slopes = torch.linspace(-1, 2, y.numel(), dtype=dtype).reshape(y.shape)
    # What leads to a NaN has no gradient, whatever a formula gives there.
    y.backward(torch.where(y.isnan(), torch.nan, slopes))
    return x.grad.numpy()


def apply_chain(names, x):
    for name in names:
        x = TWINS[name].function(x)
    return x


def compare(module, names, values, tolerance):
    chain = functools.partial(apply_chain, names)
    values = values.astype(np.float32)
    exact, single = (
        differentiate(chain, values, dtype) for dtype in (torch.float64, torch.float32)
    )
    actual = differentiate(module, values, torch.float32)
    # Where PyTorch's own f32 overflows or loses its digits, there is no right answer to insist on.
    is_sound = np.isfinite(exact) & np.isclose(single, exact, tolerance / 10, 1e-6)
    largest = np.abs(exact[is_sound]).max(initial=0)
    slack = tolerance * np.clip(largest, 0.1, 100)
    np.testing.assert_allclose(
        actual[is_sound], exact[is_sound], tolerance, slack, err_msg=str(names)
    )
    return is_sound.mean()


@pytest.mark.parametrize("name", TWINS)
def test_zeros_ties_bounds_and_huge_values(name):
    random, module = np.random.default_rng(0), compile_chain([name])
    ties = random.choice([0, 0, 1, -1, 0.5, -0.5, 3, -3], SHAPE)
    repeats = np.broadcast_to(ties[..., :1], SHAPE)
    dependent = np.concatenate([ties[:, :, :3], 2 * ties[:, :, 1:2]], 2)
    huge = random.choice([0.25, -2, 20, -20, 89, -89, 100, 1e4, -1e4], SHAPE)
    samples = [np.zeros(SHAPE), ties, repeats, dependent, huge, random.uniform(0.1, 2, SHAPE)]
    assert max(compare(module, [name], values, 1e-3) for values in samples) > 0.4


@pytest.mark.parametrize("seed", list_seeds(30))
def test_random_chain(seed):
    random = np.random.default_rng(seed)
    # A step would turn a difference in the last bit into any other.
    steps = {"Ceil", "Floor", "Round", "Sign", "Tan", "Clip by a tensor"}
    inner = [name for name, twin in TWINS.items() if twin.keeps_shape and name not in steps]
    while True:
        last = random.choice(sorted(TWINS.keys() - steps))
        names = [*random.choice(inner, random.integers(1, 4)), last]
        values = random.uniform(-1, 1.5, SHAPE)
        stages = [apply_chain(names[:end], torch.tensor(values)) for end in range(len(names) + 1)]
        if all(stage.isfinite().all() for stage in stages):
            break
    compare(compile_chain(names), names, values, 3e-3)
