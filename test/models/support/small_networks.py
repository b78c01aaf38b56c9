"""Small models that between them use every kind of kernel and function, each with inputs."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_support import add_weights, parse
from support import SOURCE, node, write_graph

Inputs = dict[str, np.ndarray]
Network = tuple[onnx.ModelProto, Inputs]


def make_network(
    text: str,
    weights: Mapping[str, int | tuple[int, ...]],
    inputs: Callable[[np.random.Generator], Inputs],
) -> Network:
    """A model with seeded weights, and inputs for it."""
    random = np.random.default_rng(0)
    arrays = {name: random.standard_normal(shape, "f4") / 4 for name, shape in weights.items()}
    return add_weights(parse(text), arrays), inputs(random)


def make_convolutional() -> Network:
    return make_network(
        """(float[batch, 3, 23, 21] image) => (float[batch, 10] scores) {
          stem = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, w1, b1)
          active = Relu (stem)
          depthwise = Conv <pads = [1, 1, 1, 1], group = 20> (active, w2)
          both = Concat <axis = 1> (active, depthwise)
          pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (both)
          mixed = Conv (pooled, w3)
          gated = HardSwish (mixed)
          mean = GlobalAveragePool (gated)
          flat = Flatten (mean)
          scores = Gemm <transB = 1> (flat, w4)
        }""",
        {"w1": (20, 3, 3, 3), "b1": 20, "w2": (20, 1, 3, 3), "w3": (33, 40, 1, 1), "w4": (10, 33)},
        lambda random: {"image": random.standard_normal((2, 3, 23, 21), np.float32)},
    )


def make_transformer() -> Network:
    return make_network(
        """(int64[length] tokens) => (float[length, 40] y) <int64[3] heads = {0, 2, 20},
                                                          int64[2] merged = {0, 40}> {
          x = Gather (table, tokens)
          normal = LayerNormalization (x, scale, shift)
          projected = MatMul (normal, qkv)
          q, k, v = Split <axis = -1, num_outputs = 3> (projected)
          q3 = Reshape (q, heads)
          k3 = Reshape (k, heads)
          v3 = Reshape (v, heads)
          queries = Transpose <perm = [1, 0, 2]> (q3)
          keys = Transpose <perm = [1, 2, 0]> (k3)
          values = Transpose <perm = [1, 0, 2]> (v3)
          scores = MatMul (queries, keys)
          weights = Softmax (scores)
          attended = MatMul (weights, values)
          rows = Transpose <perm = [1, 0, 2]> (attended)
          joined = Reshape (rows, merged)
          dense = MatMul (joined, out)
          smooth = Gelu (dense)
          y = Add (smooth, x)
        }""",
        {"table": (50, 40), "scale": 40, "shift": 40, "qkv": (40, 120), "out": (40, 40)},
        lambda random: {"tokens": random.integers(0, 50, 37)},
    )


def make_elementwise() -> Network:
    return make_network(
        """(float[n, 2] points, int32[n, 1] counts, float16[n, 1] halves)
            => (float[n, 3] y, int32[n, 1] quotients, float16[n, 1] rounded, uint8[n, 1] bytes)
            <int32 seven = {7}> {
          a, b = Split <axis = 1, num_outputs = 2> (points)
          wave = Sin (a)
          growth = Exp (b)
          curve = Tanh (a)
          root = Log (growth)
          lower = Less (a, b)
          chosen = Where (lower, curve, root)
          widened = Cast <to = 1> (halves)
          product = Mul (wave, widened)
          y = Concat <axis = 1> (product, growth, chosen)
          quotients = Div (counts, seven)
          rounded = Cast <to = 10> (a)
          bytes = Cast <to = 2> (counts)
        }""",
        {},
        lambda random: {
            "points": random.standard_normal((1003, 2), np.float32),
            "counts": random.integers(-1000, 1000, (1003, 1), np.int32),
            "halves": random.standard_normal((1003, 1)).astype(np.float16),
        },
    )


each_network = pytest.mark.parametrize(
    "make", [make_convolutional, make_transformer, make_elementwise]
)


def write_every_function(folder: Path) -> tuple[Path, Inputs]:
    """A graph of each elementwise function of real numbers, and of the harder casts."""
    table = (SOURCE / "compiler" / "dialect" / "Functions.def").read_text()
    rows = re.findall(r'^FUNCTION\(\w+, +"(\w+)", +([12]), (\w+), +(?:Same|Real)', table, re.M)
    floats, integers = np.array([0.3, -0.7, 2.5, 1e6]), np.array([3, -7, 0, 2**40 + 77])
    inputs: Inputs = {}
    nodes, types = [], {}
    for name, values, refused in [
        ("f32", floats.astype(np.float32), {"Bits", "Integers", "Complexes"}),
        ("f64", floats, {"Bits", "Integers", "Complexes"}),
        ("i8", integers.astype(np.int8), {"Floats", "Inexact", "Complexes"}),
        ("i64", integers, {"Floats", "Inexact", "Complexes"}),
    ]:
        operands = [f"x_{name}", f"y_{name}"]
        inputs.update(zip(operands, [values, np.roll(values, -1)], strict=True))
        types.update(dict.fromkeys(operands, (name, [4])))
        steps = [
            node(function, operands[: int(count)], [f"{function}_{name}"])
            for function, count, accepted in rows
            if accepted not in refused
        ]
        for other in ["f16", "bf16", "f32", "u64"]:
            nodes.append(node("cast", operands[:1], [f"{name}_as_{other}"], to=other))
            steps.append(node("cast", [f"{name}_as_{other}"], [f"{name}_via_{other}"], to=name))
        nodes += [*steps, node("concat", [step["outputs"][0] for step in steps], [name], axis=0)]
    return write_graph(folder / "model.json", types, nodes, ["f32", "f64", "i8", "i64"]), inputs
