"""Real networks, compiled as they were exported, against ONNX Runtime."""

import numpy as np
import pytest
from loaded_model import LoadedModel
from onnx_support import assert_same, open_session
from pretrained import CACHE, DEPTH, EXPORTERS, HEADS, MODELS, fetch, noise, token_inputs
from support import run_model, tenon

pytestmark = pytest.mark.pretrained

# "The quick brown fox jumps over the lazy" and "Once upon a time, there was a" to GPT-2.
PROMPTS = np.array(
    [[464, 2068, 7586, 21831, 18045, 625, 262, 16931], [7454, 2402, 257, 640, 11, 612, 373, 257]]
)


@pytest.mark.parametrize("name", MODELS)
def test_one_object_matches_onnxruntime_at_every_size(name, tmp_path):
    model, library = fetch(name), tmp_path / "model.so"
    tenon("compile", model, "--cpu", "native", "-o", library)
    session = open_session(model)
    for size in MODELS[name].sizes:
        inputs = MODELS[name].sample_inputs(*size)
        actual = run_model(library, inputs, tmp_path)
        assert_same(actual, session.run(None, inputs), tolerance=1e-3)


def generate(decode, count=24):
    """Greedy tokens after the prompts. `decode` gives logits for new tokens, and remembers them."""
    tokens, past = PROMPTS, 0
    for _ in range(count):
        logits = decode(token_inputs(tokens[:, past:].copy(), past))
        past = tokens.shape[1]
        tokens = np.hstack([tokens, logits[:, -1:].argmax(axis=2)])
    return tokens


def carrying_the_cache(run):
    names = [f"past.{name}" for name in CACHE]
    cache = {name: np.empty((len(PROMPTS), HEADS, 0, DEPTH), np.float32) for name in names}

    def decode(inputs):
        logits, *present = run(inputs | cache)
        cache.update(zip(names, present, strict=True))
        return logits

    return decode


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_decoder_generates_the_tokens_that_onnxruntime_does(exporter, tmp_path):
    path = fetch(f"distilgpt2_{exporter}")
    session = open_session(path)
    expected = generate(carrying_the_cache(lambda inputs: session.run(None, inputs)))
    assert len(np.unique(expected[:, PROMPTS.shape[1] :])) > 10

    model = LoadedModel(path, tmp_path)
    actual = generate(carrying_the_cache(lambda inputs: model(*inputs.values())))
    np.testing.assert_array_equal(actual, expected)

    stateful = LoadedModel(path, tmp_path, "--state", "past.*=present.*", "--max-dim", "past=64")
    for _ in range(2):
        actual = generate(lambda inputs: stateful(*inputs.values())[0])
        np.testing.assert_array_equal(actual, expected)
        stateful.reset()


def speech_with_pauses(seconds):
    """A buzz that is shaped like a vowel, in bursts of syllables over faint noise."""
    time = np.arange(seconds * 16000) / 16000
    pitch = 120 + 25 * np.sin(7 * time)
    phase = 2 * np.pi * np.cumsum(pitch) / 16000
    formants = [600 + 200 * np.sin(11 * time), 1400 + 400 * np.sin(8 * time), 2600]
    voice = sum(
        np.sin(k * phase) / (1 + ((k * pitch - formant) / 90) ** 2) / k**0.5
        for k in range(1, 30)
        for formant in formants
    )
    envelope = np.sin(4 * np.pi * time) ** 2 * (time % 3 > 1.5)
    return (0.3 * voice * envelope + noise(len(time)) / 500).astype(np.float32)


def test_a_voice_detector_streams_with_its_state_in_the_context(tmp_path):
    path, rate = fetch("silero"), np.array(16000)
    sound = speech_with_pauses(12)
    chunks = np.lib.stride_tricks.sliding_window_view(np.stack([sound, sound[::-1]]), 576, axis=1)
    session, model = open_session(path), LoadedModel(path, tmp_path, "--state", "state=stateN")
    state, actual, expected = np.zeros((2, 2, 128), np.float32), [], []
    for start in range(0, chunks.shape[1], 512):
        chunk = chunks[:, start].copy()
        speech, state = session.run(None, {"input": chunk, "state": state, "sr": rate})
        expected.append(speech)
        actual += model(chunk, rate)
    assert np.min(expected) < 0.1 and np.max(expected) > 0.5
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    assert_same([model.get_state(0)], [state], tolerance=1e-3)
