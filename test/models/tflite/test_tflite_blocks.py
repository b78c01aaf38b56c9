"""Weights that are quantized by blocks, against NumPy and LiteRT."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from onnx_support import assert_same
from support import inspect, run_model, tenon
from tflite_support import Model, run_litert

RANDOM = np.random.default_rng(4)
CODES = RANDOM.integers(-8, 8, (48, 128))
SCALES = RANDOM.uniform(0.1, 1, (48, 4)).astype(np.float16)
WEIGHTS = CODES * np.repeat(SCALES.astype(np.float32), 32, axis=1)
X = RANDOM.standard_normal((3, 128), np.float32)


def build(folder, **changes):
    model = Model()
    graph = model.main
    weights = graph.tensor(np.int8, CODES.shape)
    weights.stored.type = schema.TensorType.INT4
    weights.stored.buffer = model.buffer(
        (CODES[:, ::2] & 15 | CODES[:, 1::2] << 4).astype("B").tobytes()
    )
    quantization = weights.stored.quantization = schema.QuantizationParametersT()
    quantization.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    details = {"scales": graph.constant(SCALES).index, "zeroPoints": -1, "blockSize": 32}
    quantization.details = schema.BlockwiseQuantizationT(**details | changes)
    graph.show("FULLY_CONNECTED", graph.input(X), weights, None)
    return model.save(folder)


def test_int4_in_blocks_stays_packed(tmp_path):
    path = build(tmp_path)
    assert inspect(path)["weight_bytes"] <= CODES.size * 4.5 / 8
    actual = run_model(path, [X], tmp_path)
    assert_same(actual, [(X @ WEIGHTS.T).astype("f")], 1e-5)
    # LiteRT rounds the input to 8 bits.
    assert_same(actual, run_litert(path, [X], OpResolverType.AUTO), 0.02)


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"blockSize": 48}, "cannot be cut into blocks of 48"),
        ({"blockSize": 64}, "reshape"),
        ({"scales": 0}, "must be constant tensors"),
        ({"scales": 99}, "must be constant tensors"),
        ({"zeroPoints": 2}, "must be constant tensors"),
    ],
)
def test_blocks_that_do_not_fit(changes, message, tmp_path):
    assert message in tenon("inspect", build(tmp_path, **changes), status=1).stderr
