"""Real networks in a plain C program, against ONNX Runtime."""

import numpy as np
import pytest
from c_program import CProgram
from onnx_support import assert_same, run_onnxruntime
from pretrained import fetch, image_inputs, text_inputs
from support import SHARED_MODELS, execute


def assert_matches(program, model, inputs):
    expected = run_onnxruntime(model, inputs)
    program.start(inputs)
    assert_same(program.outputs_like(expected), expected, tolerance=1e-3)


def assert_needs_only_the_runtime(program):
    symbols = execute("nm", "--undefined-only", "--format=just-symbols", program.folder / "model.o")
    assert [s for s in symbols.stdout.split() if not s.startswith(("tenon_", "mem"))] == []


@pytest.mark.parametrize("name", ["mnist", "ultraface_rfb320"])
def test_small_vision_model(name, tmp_path):
    model = SHARED_MODELS / f"{name}.onnx"
    if not model.exists():
        pytest.skip(f"there is no {model}")
    program = CProgram(model, tmp_path, "--cpu", "native")
    (port,) = program.interface["inputs"]
    image = np.random.default_rng(0).uniform(-1, 1, port["shape"]).astype(np.float32)
    assert_matches(program, model, {port["name"]: image})
    assert_needs_only_the_runtime(program)


@pytest.mark.pretrained
def test_resnet18(tmp_path):
    model = fetch("resnet18")
    program = CProgram(model, tmp_path)
    assert_matches(program, model, image_inputs())
    assert_needs_only_the_runtime(program)


@pytest.mark.pretrained
def test_minilm_of_any_length(tmp_path):
    model = fetch("minilm")
    program = CProgram(model, tmp_path)
    for batch, length in [(1, 1), (2, 2), (3, 15), (1, 17), (2, 128), (1, 511), (1, 512)]:
        assert_matches(program, model, text_inputs(batch, length))
    assert "513" in program.start(text_inputs(1, 513), status=3).stderr
    assert_needs_only_the_runtime(program)
