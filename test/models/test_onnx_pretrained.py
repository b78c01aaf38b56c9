"""Real networks, compiled as they were exported, against ONNX Runtime."""

import pytest
from onnx_support import assert_same, run_onnxruntime
from pretrained import MODELS, fetch, text_inputs
from support import run_model, tenon

pytestmark = pytest.mark.pretrained


@pytest.mark.parametrize("name", MODELS)
def test_matches_onnxruntime(name, tmp_path):
    model, inputs = fetch(name), MODELS[name].sample_inputs()
    assert_same(run_model(model, inputs, tmp_path), run_onnxruntime(model, inputs), tolerance=1e-3)


def test_one_object_serves_every_batch_and_length(tmp_path):
    model, library = fetch("minilm"), tmp_path / "minilm.so"
    tenon("compile", model, "--cpu", "native", "-o", library)
    for batch, length in [(1, 1), (3, 2), (1, 7), (2, 33), (5, 64), (1, 255), (2, 512)]:
        inputs = text_inputs(batch, length)
        actual = run_model(library, inputs, tmp_path)
        assert_same(actual, run_onnxruntime(model, inputs), tolerance=1e-3)
