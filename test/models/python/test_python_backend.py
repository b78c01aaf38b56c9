"""tenon.backend under the onnx package's own conformance runner."""

import importlib
import re
import warnings

import numpy as np
import onnx
import onnx.backend.test
import pytest
from numpy.testing import assert_array_equal
from python_support import parse, tenon

backend = importlib.import_module("tenon.backend")

# test_onnx_suite.py runs every case. These are the ways in which one can reach a backend.
CASES = [
    "add_bcast",
    "argmax_keepdims_example",
    "cast_FLOAT_to_BFLOAT16",
    "cast_FLOAT_to_INT4",
    "cast_FLOAT8E5M2_to_FLOAT",
    "castlike_FLOAT_to_FLOAT8E4M3FN",
    "dequantizelinear_int4",
    "identity_opt",
    "optional_has_element_empty_optional_input",
    "sequence_insert_at_front",
    "clip_example",
    "constant",
    "if",
    "range_float_type_positive_delta",
    "reduce_sum_keepdims_example",
    "reshape_negative_dim",
    "split_zero_size_splits_opset18",
    "top_k",
    "conv_with_autopad_same",
    "expand_shape_model1",
]


def test_the_conformance_runner_accepts_it(subtests):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        runner = onnx.backend.test.BackendTest(backend, __name__)
    suite = runner.tests
    for name in CASES:
        with subtests.test(name):
            getattr(suite(f"test_{name}_cpu"), f"test_{name}_cpu")()


def test_a_model_is_compiled_again_when_a_needed_input_changes():
    graph = """g (float[n, m] x, int64[1] axes) => (float[k] y) {
        y = ReduceSum <keepdims = 0> (x, axes)
    }"""
    prepared = backend.prepare(onnx.load_from_string(parse(graph)), threads=1)
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    for axis in [0, 1, 1]:
        assert_array_equal(prepared.run({"x": x, "axes": np.array([axis])})["y"], x.sum(axis))
    with pytest.raises(TypeError, match=re.escape("the model takes ['x', 'axes']")):
        prepared.run([x])


def test_one_node_runs_alone():
    x = np.array([1, -2], np.int32)
    (y,) = backend.run_node(onnx.helper.make_node("Mul", ["x", "x"], ["y"]), [x, x])
    assert_array_equal(y, x * x, strict=True)


def test_what_is_not_supported_is_refused_early():
    model = onnx.load_from_string(parse("g (string[1] x) => (string[1] y) { y = Identity (x) }"))
    with pytest.raises(tenon.CompileError, match="element type string"):
        backend.prepare(model)
    assert not backend.supports_device("CUDA")
