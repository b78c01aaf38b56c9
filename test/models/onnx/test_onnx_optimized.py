"""Real networks with ONNX Runtime's own operators in them, against ONNX Runtime."""

import numpy as np
import onnx
import optimized_networks
import pytest
from loaded_model import LoadedModel
from onnx_support import add_weights, assert_same, open_session, save
from optimized_networks import fetch
from pretrained import MODELS, noise
from quantized_networks import open_exact_session
from support import SOURCE, inspect, run_model, tenon

pytestmark = pytest.mark.pretrained


def measure_error(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", [n for n in optimized_networks.NETWORKS if "dynamic" not in n])
def test_an_optimized_network_at_every_size(name, tmp_path):
    path, original = fetch(name), MODELS[optimized_networks.NETWORKS[name][0]]
    assert any(node.domain == "com.microsoft" for node in onnx.load(path).graph.node)
    model, session = LoadedModel(path, tmp_path), open_session(path)
    for size in original.sizes:
        inputs = original.sample_inputs(*size)
        assert_same(model(*inputs.values()), session.run(None, inputs), tolerance=1e-3)
    if "minilm" in name:
        assert tenon("compile", path, "--emit", "simplify").stdout.count("tenon.attention") == 6


def test_minilm_optimized_and_then_quantized(tmp_path):
    """Ties round either way, so the yardstick is how far quantizing has moved the result."""
    path, inputs = fetch("minilm_transformers_dynamic"), MODELS["minilm"].sample_inputs(2, 33)
    [actual] = run_model(path, inputs, tmp_path)
    [expected] = open_exact_session(path).run(None, inputs)
    [floats] = open_session(fetch("minilm_transformers")).run(None, inputs)
    assert measure_error(actual, expected) < measure_error(expected, floats) / 2
    steps = inspect(path, "--cpu", "native")["steps"]
    assert sum(step["in_integers"] for step in steps if "matmul" in step["ops"]) == 36


def test_a_face_detector_with_fused_convolutions(tmp_path):
    path = SOURCE.parent / "shared" / "downloads" / "face_detection_fused.onnx"
    if not path.exists():
        pytest.skip(f"there is no {path}")
    model, session = LoadedModel(path, tmp_path), open_session(path)
    for batch in (1, 3):
        image = noise(batch, 3, 224, 224)
        assert_same(model(image), session.run(None, {"input": image}), tolerance=1e-4)


# "Hello world." in phonemes, in a made-up voice.
PHRASE = {
    "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 16, 65, 156, 87, 158, 54, 46, 4, 0]]),
    "style": noise(1, 256) / 10,
    "speed": np.ones(1, np.float32),
}


def describe_sound(waveform):
    """Its length, and its mean spectrum."""
    frames = np.lib.stride_tricks.sliding_window_view(waveform[0], 256)[::64]
    return np.array(waveform.size), np.abs(np.fft.rfft(frames * np.hanning(256))).mean(axis=0)


def load_kokoro_with_real_edges():
    """The first and last frequency of a real signal are real. ONNX Runtime leaves rounding errors
    in their imaginary parts, whose signs make the phase pi or -pi, so this zeroes them."""
    model = onnx.load(optimized_networks.fetch_quantized_kokoro())
    [(place, node)] = (item for item in enumerate(model.graph.node) if item[1].op_type == "STFT")
    mask = np.ones((11, 2), np.float32)
    mask[[0, -1], 1] = 0
    product = onnx.helper.make_node("Mul", ["rounded", "mask"], list(node.output))
    node.output[0] = "rounded"
    model.graph.node.insert(place + 1, product)
    return add_weights(model, {"mask": mask})


def test_quantized_kokoro_unmodified(tmp_path):
    """One tie that rounds the other way grows until a phoneme lasts a frame longer. So the
    yardstick is how far ONNX Runtime's sound moves when one weight changes by 0.1%."""
    path = optimized_networks.fetch_quantized_kokoro()
    actual = describe_sound(*LoadedModel(path, tmp_path)(*PHRASE.values()))
    model, sounds = load_kokoro_with_real_edges(), []
    [weight] = (w for w in model.graph.initializer if "embeddings.LayerNorm.weight" in w.name)
    values = onnx.numpy_helper.to_array(weight)
    for seed in range(7):
        sounds.append(describe_sound(*open_exact_session(save(model, tmp_path)).run(None, PHRASE)))
        changed = values * (1 + noise(*values.shape, seed=seed) / 1000)
        weight.CopyFrom(onnx.numpy_helper.from_array(changed, weight.name))
    for have, want, *others in zip(actual, *sounds, strict=True):
        assert measure_error(have, want) <= 1.25 * max(measure_error(o, want) for o in others)


def test_each_stage_of_quantized_kokoro(tmp_path):
    """Every step that magnifies rounding errors gets its input from ONNX Runtime."""
    model, inputs = onnx.load(optimized_networks.fetch_quantized_kokoro()), dict(PHRASE)
    cuts = [
        node
        for node in model.graph.node
        if node.op_type in ("DynamicQuantizeLinear", "DynamicQuantizeLSTM", "Round")
        or node.name.endswith("l_sin_gen/Sin")
    ]
    stages = list(dict.fromkeys(node.input[0] for node in cuts))
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in stages)
    values = open_exact_session(save(model, tmp_path)).run(stages, inputs)
    for name, value in zip(stages, values, strict=True):
        inputs[f"given {name}"] = value
        port = onnx.helper.make_tensor_value_info(f"given {name}", 1, value.shape)
        model.graph.input.append(port)
    for node in cuts:
        node.input[0] = f"given {node.input[0]}"

    path = save(model, tmp_path)
    expected = open_exact_session(path).run(None, inputs)
    actual = run_model(path, inputs, tmp_path)
    place = 1 + stages.index("/decoder/decoder/generator/Concat_3_output_0")
    for results in (actual, expected):
        # A phase means little where the magnitude is tiny, and is 0 / 0 where that is 0.
        magnitude, phase = np.split(results[place], 2, axis=1)
        results[place] = magnitude * np.exp(1j * np.where(magnitude == 0, 0, phase))
    errors = map(measure_error, actual, expected)
    errors = dict(zip(["waveform", *stages], errors, strict=True))
    assert len(errors) > 140
    assert {name: error for name, error in errors.items() if not error < 1e-4} == {}
