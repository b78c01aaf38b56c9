"""SmolLM2 and MiniLM as ONNX Runtime's tools write them in 4 bits, against ONNX Runtime."""

from functools import partial

import numpy as np
import onnx
import pytest
from loaded_model import LoadedModel
from onnx_support import assert_same, open_session, save
from pretrained import fetch, fetch_smollm2, text_inputs
from support import inspect

pytestmark = pytest.mark.pretrained

STATES = ["--state", "past_key_values.*=present.*", "--max-dim", "past_sequence_length=4096"]
STATES += ["--dim", "batch_size=1", "--dim", "kv_cache_dim=64"]
TOKENS = np.random.default_rng(0).integers(100, 3000, (1, 603))
CALLS = [(0, 40), (40, 41), (41, 600), (600, 601), (601, 603)]


def quantize(source, to_f16, path):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
    from onnxruntime.transformers.float16 import convert_float_to_float16

    quantizer = MatMulNBitsQuantizer(onnx.load(source()), block_size=32, is_symmetric=False)
    quantizer.process()
    model = quantizer.model.model
    onnx.save(convert_float_to_float16(model, disable_shape_infer=True) if to_f16 else model, path)


def talk_to_onnxruntime(model):
    session = open_session(model)
    ports = {port.name: port for port in session.get_inputs()[2:]}
    names = ["logits", *(name.replace("past_key_values", "present") for name in ports)]
    caches = [np.empty((1, 3, 0, 64), "e" if "16" in port.type else "f") for port in ports.values()]
    rows = []
    for start, end in CALLS:
        inputs = {"input_ids": TOKENS[:, start:end], "attention_mask": np.ones((1, end), np.int64)}
        logits, *caches = session.run(names, inputs | dict(zip(ports, caches, strict=True)))
        rows.append(logits[:, -8:])
    return np.hstack(rows)


def talk(path, folder):
    compiled = LoadedModel(path, folder, *STATES, "--output-tensor", "logits[:,-8:]")
    return np.hstack(
        [compiled(TOKENS[:, a:b].copy(), np.ones((1, b), np.int64))[0] for a, b in CALLS]
    )


def distance(a, b):
    return np.linalg.norm(a.astype("f") - b)


def test_what_the_builder_writes(tmp_path):
    path = fetch_smollm2("int4") / "model.onnx"
    assert inspect(path, *STATES)["weight_bytes"] < path.with_suffix(".onnx.data").stat().st_size
    exact = onnx.load(path)
    for attribute in (attribute for node in exact.graph.node for attribute in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 0
    truth = talk_to_onnxruntime(exact)
    assert_same([talk(save(exact, tmp_path), tmp_path)], [truth], 1e-4)
    # A last bit can tip the rounding of an activation, so engines agree only in how far they stray.
    assert distance(talk(path, tmp_path), truth) < 1.25 * distance(talk_to_onnxruntime(path), truth)


def test_smollm2_from_the_quantizer(tmp_path):
    def source():
        return fetch_smollm2("fp32") / "model.onnx"

    wide = fetch("smollm2_q4", partial(quantize, source, False))
    narrow = fetch("smollm2_q4f16", partial(quantize, source, True))
    truth = talk_to_onnxruntime(wide)
    assert_same([talk(wide, tmp_path)], [truth], 1e-4)
    assert distance(talk(narrow, tmp_path), truth) < 2 * distance(
        talk_to_onnxruntime(narrow), truth
    )


@pytest.mark.parametrize("form, tolerance", [("q4", 1e-4), ("q4f16", 1e-2)])
def test_minilm_from_the_quantizer(form, tolerance, tmp_path):
    path = fetch(f"minilm_{form}", partial(quantize, partial(fetch, "minilm"), form == "q4f16"))
    assert inspect(path)["weight_bytes"] < 1.05 * path.stat().st_size
    compiled, session = LoadedModel(path, tmp_path), open_session(path)
    for size in (1, 1), (3, 33):
        inputs = text_inputs(*size)
        assert_same(compiled(*inputs.values()), session.run(None, inputs), tolerance)
