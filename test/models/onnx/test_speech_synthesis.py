"""Text-to-speech models, which choose the length of their own output, against ONNX Runtime."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import onnx
import pytest
from loaded_model import LoadedModel, Options
from onnx_support import assert_same, open_session, save
from pretrained import download, fetch
from random_support import make_key, normal
from support import run_model, tenon

pytestmark = pytest.mark.pretrained

SAMPLES_PER_FRAME = 256


def tokens(*shape):
    return np.random.default_rng(shape).integers(1, 100, shape)


def take_as_inputs(model, shapes):
    """Gives the users of each tensor an input in its place. Its own value becomes an output."""
    graph = model.graph
    for name, shape in shapes.items():
        (node,) = (node for node in graph.node if name in node.output)
        node.output[0] = f"own {name}"
        graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        graph.output.append(onnx.ValueInfoProto(name=node.output[0]))
    del graph.value_info[:]
    return model


# Piper.


@pytest.fixture(scope="module")
def piper_file():
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    return fetch("piper", partial(download, "rhasspy/piper-voices", voice))


@pytest.fixture(scope="module")
def piper(piper_file, tmp_path_factory):
    return LoadedModel(piper_file, tmp_path_factory.mktemp("piper"))


def sentence(lengths, length_scale=1.0, noise=0.0, duration_noise=0.0):
    return {
        "input": tokens(len(lengths), max(lengths)),
        "input_lengths": np.int64(lengths),
        "scales": np.float32([noise, length_scale, duration_noise]),
    }


def test_piper_without_noise(piper, piper_file):
    session = open_session(piper_file)
    for lengths, scale in [
        ([40], 1),
        ([40], 2.5),
        ([1], 1),
        ([7], 0.6),
        ([150], 1),
        ([23, 9], 1.2),
    ]:
        inputs = sentence(lengths, scale)
        assert_same(piper(*inputs.values()), session.run(None, inputs), 1e-3)


def test_piper_with_its_usual_noise(piper, piper_file):
    """ONNX Runtime is handed the numbers that NumPy says Tenon draws."""
    inputs = sentence([30], noise=0.667, duration_noise=0.8)
    piper.set_seed(11)
    first, second = (piper(*inputs.values())[0] for _ in range(2))
    assert not np.array_equal(first, second)

    nodes = ["/dp/RandomNormalLike", "/RandomNormalLike"]
    ranks = {f"{node}_output_0": [None] * 3 for node in nodes}
    session = open_session(take_as_inputs(onnx.load(piper_file), ranks))
    for call, audio in enumerate([first, second]):
        shapes = [(1, 2, 30), (1, 192, audio.size // SAMPLES_PER_FRAME)]
        for node, shape in zip(nodes, shapes, strict=True):
            inputs[f"{node}_output_0"] = normal(make_key(f"0:{node}", 11, call), shape)
        assert_same([audio], session.run(["output"], inputs), 1e-3)


@contextmanager
def counting_memory(model: LoadedModel) -> Iterator[dict[int, int]]:
    """Gives the model a new context, and yields the size of each block that it holds."""
    heap, blocks = ctypes.CDLL(None), {}
    heap.aligned_alloc.restype = ctypes.c_void_p

    @ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
    def call(_, pointer, size):
        if pointer:
            del blocks[pointer]
            heap.free(ctypes.c_void_p(pointer))
            return None
        pointer = heap.aligned_alloc(ctypes.c_size_t(64), ctypes.c_size_t(size // 64 * 64 + 64))
        blocks[pointer] = size
        return pointer

    options = Options(ctypes.sizeof(Options))
    options.allocator[1] = ctypes.cast(call, ctypes.c_void_p)
    earlier, model.context = model.context, ctypes.c_void_p()
    try:
        arguments = ctypes.byref(options), ctypes.byref(model.context)
        assert model.library.tenon_context_create(model.module, *arguments) == 0
        yield blocks
    finally:
        model.library.tenon_context_destroy(model.context)
        model.context = earlier
    assert not blocks


def test_the_memory_of_piper_follows_the_real_length(piper):
    """The same 40 phonemes last as long as `length_scale` says, which only the call finds out."""
    samples, held = [], []
    for scale in 1, 4, 16:
        with counting_memory(piper) as blocks:
            samples.append(piper(*sentence([40], scale).values())[0].size)
            held.append(sum(blocks.values()))
            before = dict(blocks)
            piper(*sentence([40], scale / 2).values())
            assert blocks == before
    assert samples[2] > 10 * samples[0]
    # The widest layers have 32 floats for each sample, and a few of them are live at once.
    for count, size in zip(samples, held, strict=True):
        assert 4 * 32 * count < size < 8 * 4 * 32 * count


# Kokoro. Two of its steps magnify rounding errors in any engine: the sine of a phase in the
# thousands, and the angle of a spectrum where that is near zero. One unit in the last place of
# `style` changes even the loudness of ONNX Runtime's own waveform by a tenth and more. So it is
# compared up to each of the two, and from ONNX Runtime's value there on.

GENERATOR = "/decoder/decoder/generator"
PHASE = f"{GENERATOR}/m_source/l_sin_gen/Transpose_3_output_0"
SPECTRUM = f"{GENERATOR}/STFT_output_0"


@pytest.fixture(scope="module")
def kokoro_file():
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    return fetch("kokoro", partial(download, repository, "onnx/model.onnx"))


@pytest.fixture(scope="module")
def kokoro_calls(kokoro_file):
    """The inputs of each, and ONNX Runtime's waveform, phase and spectrum."""
    model = onnx.load(kokoro_file)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in (PHASE, SPECTRUM))
    session, calls = open_session(model), []
    for length, speed in (12, 1), (5, 0.7), (21, 1.5):
        style = np.random.default_rng(length).normal(0, 0.1, (1, 256)).astype(np.float32)
        inputs = {"input_ids": tokens(1, length), "style": style, "speed": np.float32([speed])}
        calls.append((inputs, session.run(None, inputs)))
    return calls


def test_kokoro_unmodified_up_to_its_phase(kokoro_file, kokoro_calls, tmp_path):
    library = tmp_path / "kokoro.so"
    outputs = ["--output-tensor", "waveform", "--output-tensor", PHASE]
    tenon("compile", kokoro_file, *outputs, "--cpu", "native", "-o", library)
    for inputs, (waveform, phase, _) in kokoro_calls:
        actual = run_model(library, inputs, tmp_path)
        assert actual[0].shape == waveform.shape
        assert np.isfinite(actual[0]).all()
        assert_same([actual[1]], [phase], 1e-4)


def test_kokoro_from_its_phase_and_its_spectrum_on(kokoro_file, kokoro_calls, tmp_path):
    shapes = {PHASE: [1, "samples", 9], SPECTRUM: [1, "windows", 11, 2]}
    model = save(take_as_inputs(onnx.load(kokoro_file), shapes), tmp_path)
    library = tmp_path / "kokoro.so"
    tenon("compile", model, "--cpu", "native", "-o", library)
    for inputs, expected in kokoro_calls:
        given = inputs | {PHASE: expected[1], SPECTRUM: expected[2]}
        assert_same(run_model(library, given, tmp_path), expected, 1e-3)
