"""Networks quantized by ONNX Runtime's tools run in integers, and agree with it."""

import numpy as np
import onnx
import pytest
import quantized_networks
from onnx.helper import make_tensor_value_info
from onnx_support import assert_same, run_onnxruntime, save
from onnxruntime.quantization import QuantType, quantize_dynamic
from quantized_networks import open_exact_session, quantize_static
from small_networks import make_network, make_transformer
from support import inspect, run_model, tenon


def make_residual():
    return make_network(
        """(float[batch, 3, 30, 26] image) => (float[batch, 10] scores)
            <float zero = {0}, float six = {6}> {
          [stem] stem = Conv <pads = [3, 3, 3, 3], strides = [2, 2]> (image, w1, b1)
          active = Relu (stem)
          pooled = MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (active)
          [inner] inner = Conv <pads = [1, 1, 1, 1]> (pooled, w2, b2)
          sum = Add (inner, pooled)
          clipped = Clip (sum, zero, six)
          [depthwise] depthwise = Conv <pads = [1, 1, 1, 1], group = 16> (clipped, w3)
          both = Concat <axis = 1> (clipped, depthwise)
          [mixed] mixed = Conv (both, w4)
          mean = GlobalAveragePool (mixed)
          flat = Flatten (mean)
          [head] scores = Gemm <transB = 1> (flat, w5, b5)
        }""",
        {
            **{"w1": (16, 3, 7, 7), "b1": 16, "w2": (16, 16, 3, 3), "b2": 16},
            **{"w3": (16, 1, 3, 3), "w4": (33, 32, 1, 1), "w5": (10, 33), "b5": 10},
        },
        lambda random: {"image": random.standard_normal((2, 3, 30, 26), np.float32)},
    )


def count_steps(actual, expected):
    """The largest difference, in steps of the output's quantization."""
    return np.abs(actual - expected).max() / np.diff(np.unique(expected)).min()


def list_products(path):
    """Whether each node with a matmul or a convolution runs in integers."""
    steps = inspect(path, "--cpu", "native")["steps"]
    return {s["name"]: s["in_integers"] for s in steps if {"conv", "matmul"} & set(s["ops"])}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"per_channel": True, "activation_type": QuantType.QUInt8},
        {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
        # This keeps Relu and Clip, which a range that starts at 0 makes needless.
        {"extra_options": {"ActivationSymmetric": True}},
    ],
    ids=["default", "per channel", "unsigned", "symmetric"],
)
def test_a_qdq_network(options, tmp_path):
    (model, inputs), path = make_residual(), tmp_path / "quantized.onnx"
    quantize_static(save(model, tmp_path), path, [inputs], **options)
    [actual] = run_model(path, inputs, tmp_path, "--verify-each")
    # Its integer kernels, and then the floats that the file spells out.
    for [expected] in (open_exact_session(path).run(None, inputs), run_onnxruntime(path, inputs)):
        assert np.count_nonzero(actual != expected) <= 2
        assert count_steps(actual, expected) < 1.01
    assert list_products(path) == dict.fromkeys(
        ["stem", "inner", "depthwise", "mixed", "head"], True
    )


def test_inspect_names_the_products_that_stay_in_floats(tmp_path):
    (model, inputs), path = make_residual(), tmp_path / "quantized.onnx"
    quantize_static(save(model, tmp_path), path, [inputs], nodes_to_exclude=["mixed"])
    text = tenon("inspect", path, "--cpu", "native").stdout
    assert "in integers: stem, inner, depthwise, head\n" in text
    assert "in floats: mixed\n" in text


def test_a_dynamically_quantized_transformer(tmp_path):
    (model, inputs), path = make_transformer(), tmp_path / "quantized.onnx"
    quantize_dynamic(save(model, tmp_path), path)
    expected = open_exact_session(path).run(None, inputs)
    assert_same(run_model(path, inputs, tmp_path, "--verify-each"), expected, tolerance=1e-5)
    assert sum(list_products(path).values()) == 2


def test_a_qdq_transformer_multiplies_two_activations_in_integers(tmp_path):
    (model, _), path = make_transformer(), tmp_path / "quantized.onnx"
    inputs = {"tokens": np.random.default_rng(0).integers(0, 50, 600)}
    quantize_static(save(model, tmp_path), path, [inputs])
    [expected] = run_onnxruntime(path, inputs)
    [actual] = run_model(path, inputs, tmp_path, "--verify-each")
    assert np.mean(actual != expected) < 0.01
    assert count_steps(actual, expected) < 2.01
    assert list(list_products(path).values()) == [True] * 4


@pytest.mark.pretrained
@pytest.mark.parametrize("name", quantized_networks.NETWORKS)
def test_a_pretrained_network(name, tmp_path):
    """One tie that rounds the other way changes the roundings after it. So the yardstick is how far
    ONNX Runtime is from itself, with and without its optimizations."""
    path, inputs = quantized_networks.fetch(name), quantized_networks.sample_inputs(name)
    [actual] = run_model(path, inputs, tmp_path)
    [optimized], [plain] = open_exact_session(path).run(None, inputs), run_onnxruntime(path, inputs)
    allowed = max(1.25 * np.linalg.norm(plain - optimized), 0.01 * np.linalg.norm(plain))
    assert np.linalg.norm(actual - optimized) <= allowed
    assert sum(list_products(path).values()) == (36 if name == "minilm_dynamic" else 21)


@pytest.mark.pretrained
def test_each_stage_of_minilm_from_one_quantizer_to_the_next(tmp_path):
    """Both engines quantize the same numbers here, so no tie can round two ways."""
    model = onnx.load(quantized_networks.fetch("minilm_dynamic"))
    inputs = quantized_networks.sample_inputs("minilm_dynamic")
    quantizers = [node for node in model.graph.node if node.op_type == "DynamicQuantizeLinear"]
    stages = [onnx.ValueInfoProto(name=node.input[0]) for node in quantizers]
    assert len(stages) == 24
    model.graph.output.extend(stages)
    values = open_exact_session(save(model, tmp_path)).run([s.name for s in stages], inputs)

    for node, value in zip(quantizers, values, strict=True):
        name = node.input[0] = f"given {node.input[0]}"
        shape = ["batch", "length", value.shape[-1]]
        model.graph.input.append(make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        inputs[name] = value
    path = save(model, tmp_path)
    expected = open_exact_session(path).run(None, inputs)
    assert_same(run_model(path, inputs, tmp_path), expected, tolerance=1e-5)
    assert sum(list_products(path).values()) == 36
