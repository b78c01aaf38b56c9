"""ONNX Runtime's own operators, against ONNX Runtime."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from gradient_support import run_gradients
from loaded_model import CallError, LoadedModel
from microsoft_cases import (
    FAMILIES,
    SIZES,
    Data,
    X,
    case,
    computed,
    make_model,
    real,
    weights,
    whole,
)
from onnx_support import assert_same, open_session, save, write_data_set
from support import inspect, tenon

CASES = {
    f"{family}-{number}-{node.operator}": node
    for family, nodes in FAMILIES.items()
    for number, node in enumerate(nodes)
}


def check(model, feeds, folder, *flags):
    session = open_session(model)
    for number, inputs in enumerate(feeds):
        write_data_set(folder, number, inputs.values(), session.run(None, inputs))
    tenon("check", save(model, folder), "--data", folder, *flags)


def join(nodes, sizes):
    """One model with all the nodes side by side, and its inputs."""
    graph, inputs = onnx.GraphProto(), [{} for _ in sizes]
    for number, node in enumerate(nodes):
        graph.MergeFrom(node.build(f"n{number}_"))
        for feed, size in zip(inputs, sizes, strict=True):
            feed |= node.feed(size, f"n{number}_")
    return make_model(graph, nodes[0].opset), inputs


@pytest.mark.parametrize("name", CASES)
def test_operator_at_several_sizes(name, tmp_path):
    check(*join([CASES[name]], CASES[name].sizes), tmp_path, "--reference")


@pytest.mark.parametrize("family", FAMILIES)
def test_compiled_family(family, tmp_path):
    nodes = [node for node in FAMILIES[family] if node.sizes == SIZES]
    check(*join(nodes, SIZES), tmp_path)


def in_halves(node):
    def narrow(value):
        if value is None or value.dtype != np.float32:
            return value
        return replace(value, dtype=np.float16) if isinstance(value, Data) else np.float16(value)

    return replace(node, inputs=[narrow(value) for value in node.inputs])


def test_halves(tmp_path):
    names = ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization", "RotaryEmbedding"]
    names += ["GroupQueryAttention", "MoE", "FastGelu"]
    nodes = [next(node for node in CASES.values() if node.operator == name) for name in names]
    check(*join([in_halves(node) for node in nodes], SIZES), tmp_path, "--reference")


def test_attention_is_one_op(tmp_path):
    nodes = FAMILIES["attention"] + FAMILIES["language_models"]
    text = tenon("compile", save(join(nodes, [])[0], tmp_path), "--emit", "simplify").stdout
    assert text.count("tenon.attention") == len(nodes)


def test_quantized_products_run_in_integers(tmp_path):
    names = ["DynamicQuantizeMatMul", "MatMulIntegerToFloat", "QGemm", "QLinearConv"]
    nodes = [next(node for node in CASES.values() if node.operator == name) for name in names]
    nodes += [node for node in FAMILIES["recurrent"] if "LSTM" in node.operator][1:2]
    nodes += [node for node in FAMILIES["attention"] if node.operator == "QAttention"][:1]
    steps = inspect(save(join(nodes, [])[0], tmp_path), "--cpu", "native")["steps"]
    products = [step for step in steps if {"conv", "matmul"} & set(step["ops"])]
    # The LSTM has two products for each direction, and attention three projections.
    assert sum(step["in_integers"] for step in products) == len(names) + 4 + 3
    assert {step["name"] for step in products if not step["in_integers"]} == {"n5_out0"}


@pytest.mark.parametrize(
    "name",
    [
        "fused-1-BiasGelu",
        "fused-16-FusedConv",
        "norms-1-SkipLayerNormalization",
        "norms-8-EmbedLayerNormalization",
        "attention-8-Attention",
        "attention-16-MultiHeadAttention",
        "language_models-6-GroupQueryAttention",
        "positions-0-RotaryEmbedding",
        "experts-2-MoE",
        "delta_networks-1-GatedDeltaNet",
    ],
)
def test_gradient_is_the_slope_that_onnxruntime_shows(name, tmp_path):
    node = CASES[name]
    model, inputs = make_model(node.build()), node.feed(SIZES[0])
    for weight in model.graph.initializer:
        inputs[weight.name] = onnx.numpy_helper.to_array(weight)
        kind = weight.data_type
        model.graph.input.append(onnx.helper.make_tensor_value_info(weight.name, kind, weight.dims))
    del model.graph.initializer[:], model.graph.output[1:]
    session, random = open_session(model), np.random.default_rng(2)
    cotangent = random.standard_normal(session.run(None, inputs)[0].shape, np.float32)
    targets = [name for name, values in inputs.items() if values.dtype == np.float32]
    _, gradients = run_gradients(
        save(model, tmp_path), inputs, tmp_path, targets, cotangents=[cotangent]
    )
    step = 1e-3
    for target, gradient in zip(targets, gradients, strict=True):
        direction = random.standard_normal(gradient.shape, np.float32)
        ahead, behind = (
            session.run(None, inputs | {target: inputs[target] + side * direction})[0]
            for side in (step, -step)
        )
        slope = np.sum(cotangent * (ahead - behind), dtype=np.float64) / (2 * step)
        allowed = 0.01 * float(np.linalg.norm(gradient)) + 1e-3
        assert np.sum(gradient * direction) == pytest.approx(slope, abs=allowed), target


def decoder(cache="P", **attributes):
    """GroupQueryAttention with rotation. Its inputs 3 and 4 are the past."""
    q, k, past = real("B", "S", 64), real("B", "S", 32), real("B", 2, cache, 16)
    lengths = [computed(lambda n: n["T"] - 1, "B"), computed(lambda n: n["T"])]
    inputs = [q, k, k, past, past, *lengths, weights(40, 8), weights(40, 8)]
    heads = {"num_heads": 4, "kv_num_heads": 2, "outputs": (0, 1, 2)}
    if attributes.pop("has_bias", False):
        inputs += [None, real(1, 4, "S", "T")]
    if attributes.pop("has_sinks", False):
        inputs += [None, None, weights(4)]
    return case("GroupQueryAttention", *inputs, do_rotary=1, **heads, **attributes)


HEADS = real("B", 2, "P", 8)
CAUSAL = {"num_heads": 2, "unidirectional": 1}
GROWING = ["--max-dim", "P=32"]
# Each has the inputs that its later outputs come back as, and flags.
DECODERS = {
    "grouped": (decoder(), ["in3", "in4"], GROWING),
    "window": (decoder(local_window_size=3, has_bias=True), ["in3", "in4"], GROWING),
    "sinks": (decoder(local_window_size=3, has_sinks=True), ["in3", "in4"], GROWING),
    "fixed": (decoder(32), ["in3", "in4"], []),
    "sliding": (
        decoder(5, local_window_size=3, sliding_window_cache=1, has_bias=True),
        ["in3", "in4"],
        [],
    ),
    "multi-head": (
        case("MultiHeadAttention", X, X, X, *[None] * 3, HEADS, HEADS, outputs=(0, 1, 2), **CAUSAL),
        ["in6", "in7"],
        GROWING,
    ),
    "packed": (
        case(
            "Attention",
            *[X, weights(16, 48), weights(48), None, real(2, "B", 2, "P", 8)],
            outputs=(0, 1),
            **CAUSAL,
        ),
        ["in4"],
        GROWING,
    ),
}


def load_with_state(name, folder):
    node, caches, flags = DECODERS[name]
    for number, cache in enumerate(caches, 1):
        flags = [*flags, "--state", f"{cache}=out{number}"]
    return LoadedModel(save(make_model(node.build()), folder), folder, *flags)


@pytest.mark.parametrize("name", DECODERS)
def test_cache_as_a_state(name, tmp_path):
    node, names, _ = DECODERS[name]
    model, session = load_with_state(name, tmp_path), open_session(make_model(node.build()))
    past, caches, random = 0, None, np.random.default_rng(0)
    for count in [4, 1, 1, 7, 1, 1, 1, 2]:
        inputs = node.feed({"B": 1, "S": count, "P": past, "T": past + count})
        for key in ("in0", "in1", "in2"):
            if key in inputs:
                inputs[key] = random.standard_normal(inputs[key].shape, np.float32)
        empty = [np.zeros_like(inputs.pop(key)) for key in names]
        expected, *caches = session.run(
            None, inputs | dict(zip(names, caches or empty, strict=True))
        )
        assert_same(model(*inputs.values()), [expected], tolerance=1e-5)
        past += count


def test_growing_cache_refuses_sequences_of_different_lengths(tmp_path):
    model, node = load_with_state("grouped", tmp_path), DECODERS["grouped"][0]

    def call(count, past, last):
        inputs = node.feed({"B": 2, "S": count, "P": past, "T": past + count})
        del inputs["in3"], inputs["in4"]
        model(*(inputs | {"in5": np.array(last, np.int32)}).values())

    call(4, 0, [3, 1])
    with pytest.raises(CallError, match="give the cache a fixed size"):
        call(1, 4, [4, 2])


IDS = whole(0, 2, "B", "S")


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (case("MatMulFpQ4", X, X, X), "this form of packed weights is not implemented"),
        (case("BeamSearch", IDS), "a search for tokens belongs in the caller"),
        (case("FusedConv", X, weights(1, 1, 1), activation="Clip"), "needs 2 activation_params"),
        (case("FusedGemm", weights(2, 2), real(2, 2), activation="Mish"), 'no activation "Mish"'),
        (case("Attention", X, weights(16, 48), num_heads=0), "heads is 0 but must be positive"),
        (case("Attention", X, weights(16, 47), num_heads=1), "the weights have 47 columns"),
        (case("Attention", X, weights(16, 48), num_heads=1, do_rotary=1), "GPU kernels"),
        (decoder(2, local_window_size=3, sliding_window_cache=1), "cannot hold the window"),
        (decoder(k_quant_type="PER_TENSOR", kv_cache_bit_width=4), "a cache of 4 bits"),
        (
            case("MoE", real(1, 2), real(1, 3), weights(3, 2, 2), None, weights(3, 2, 2), k=4),
            "4 of",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else value.operator,
)
def test_refusal_names_the_cause(node, message, tmp_path):
    path = save(make_model(node.build()), tmp_path)
    assert message in tenon("compile", path, "--emit", "import", status=1).stderr
