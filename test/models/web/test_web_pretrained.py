"""Real networks in a browser."""

import pytest
from onnx_support import assert_same, run_onnxruntime
from pretrained import MODELS, fetch

pytestmark = pytest.mark.pretrained


@pytest.mark.parametrize("engine", ["chromium", "webgpu"], indirect=True)
@pytest.mark.parametrize("name", ["resnet18", "minilm"])
def test_a_network_matches_onnx_runtime(engine, name, tmp_path):
    path = fetch(name)
    inputs = MODELS[name].sample_inputs(*([1, 7] if name == "minilm" else []))
    engine.compile(path)
    assert_same(engine.run(inputs)[0], run_onnxruntime(path, inputs), 1e-4)
    if name == "resnet18":
        binary = max(file.stat().st_size for file in tmp_path.glob("*.wasm*"))
        assert binary + (tmp_path / "model.mjs").stat().st_size <= 300_000
