"""Builds and runs the inference examples of docs/examples, as their comments say to."""

import re
import sys
import wave

import numpy as np
import onnxruntime
import pytest
from install_support import open_example
from support import SHARED_MODELS, execute

SILERO = SHARED_MODELS / "silero_vad_16k_op15.onnx"


def build_example(name, folder, *words):
    project = open_example(name, folder)
    execute(sys.executable, "prepare.py", *words, cwd=project.source)
    project.build()
    return project


def classify(project, picture):
    lines = project.run("classify", picture, "labels.txt").stdout
    return {label: float(share) for share, label in re.findall(r"([\d.]+)%  (.*)", lines)}


def assert_classifies_like_onnxruntime(project, pixels, found):
    """`pixels` are those of the square that the network sees, from 0 to 1."""
    image = ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)
    session = onnxruntime.InferenceSession(project.source / "classifier.onnx")
    ((logits,),) = session.run(None, {"image": image[None].astype(np.float32)})
    labels = (project.source / "labels.txt").read_text().splitlines()
    shares = {
        labels[k]: 100 * np.exp(logits[k]) / np.exp(logits).sum() for k in np.argsort(-logits)[:5]
    }
    assert list(found) == list(shares)
    assert found == pytest.approx(shares, abs=0.02)


def test_a_c_program_classifies_a_picture(tmp_path):
    project = build_example("image", tmp_path)
    assert next(iter(classify(project, "picture.ppm"))) == "rising stripes"

    y, x, colour = np.indices((448, 500, 3))
    pixels = (500 + 400 * np.sin(x / 9 - y / 40 + colour)).astype(">u2")
    path = tmp_path / "deep.ppm"
    path.write_bytes(b"P6 # 16 bits\r\n500\t448\n1023\n" + pixels.tobytes())
    square = pixels[:, 26:-26].reshape(224, 2, 224, 2, 3).mean((1, 3)) / 1023
    assert_classifies_like_onnxruntime(project, square, classify(project, path))

    for contents, problem in [(b"P6 9 9 255 x", "truncated"), (b"P6 -1", "damaged"), (b"", "PPM")]:
        path.write_bytes(contents)
        assert problem in project.run("classify", path, "labels.txt", status=1).stderr


@pytest.mark.pretrained
def test_resnet18_classifies_a_photograph(tmp_path):
    from sklearn.datasets import load_sample_image

    project = build_example("image", tmp_path, "resnet18")
    assert next(iter(classify(project, "picture.ppm"))).startswith("bell cote")
    pixels = load_sample_image("flower.jpg")[100:324, 200:424]
    (tmp_path / "flower.ppm").write_bytes(b"P6 224 224 255\n" + pixels.tobytes())
    found = classify(project, tmp_path / "flower.ppm")
    assert_classifies_like_onnxruntime(project, pixels / 255, found)


def stream_through_onnxruntime(model, sound, state_shape):
    with wave.open(str(sound)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / np.float32(32768)
    samples = np.pad(samples, (64, -len(samples) % 512))
    session, state = onnxruntime.InferenceSession(model), np.zeros(state_shape, np.float32)
    for start in range(0, len(samples) - 64, 512):
        inputs = {"input": samples[None, start : start + 576], "sr": np.array(16000)}
        probability, state = session.run(None, {**inputs, "state": state})
        yield probability.item()


def assert_listens_like_onnxruntime(project, model, state_shape):
    """The second file shows that the state is reset."""
    log = project.run("listen", "--frames", "sound.wav", "sound.wav").stdout
    expected = list(stream_through_onnxruntime(model, project.source / "sound.wav", state_shape))
    found = np.array(re.findall(r" s: (\S+)", log), float)
    np.testing.assert_allclose(found, 2 * expected, atol=1e-4)


@pytest.fixture(scope="module")
def voice(tmp_path_factory):
    return build_example("voice", tmp_path_factory.mktemp("voice"))


def test_a_cpp_program_streams_sound_through_a_model_with_state(voice, tmp_path):
    assert_listens_like_onnxruntime(voice, voice.source / "detector.onnx", (1, 1))
    log = voice.run("listen", "sound.wav").stdout
    times = np.array(re.findall(r"([\d.]+) s", log), float)
    np.testing.assert_allclose(times, [0.5, 1.1, 2, 3], atol=0.07)

    sound, path = (voice.source / "sound.wav").read_bytes(), tmp_path / "sound.wav"
    path.write_bytes(sound[:36] + b"LIST\3\0\0\0abc\0" + sound[36:] + b"LIST\4\0\0\0abcd")
    assert voice.run("listen", path).stdout == log.replace("sound.wav", str(path))
    for contents, problem in [
        (sound[:38], "ends before its samples"),
        (sound[:24] + (44100).to_bytes(4, "little") + sound[28:], "16 kHz"),
        (sound[:34] + b"\x18" + sound[35:], "16-bit"),
        (b"ID3", "not a WAV file"),
    ]:
        path.write_bytes(contents)
        assert problem in voice.run("listen", path, status=1).stderr


@pytest.mark.skipif(not SILERO.exists(), reason=f"there is no {SILERO}")
def test_silero_listens(tmp_path):
    project = open_example("voice", tmp_path, f"-DMODEL={SILERO}")
    execute(sys.executable, "prepare.py", cwd=project.source)
    project.build()
    assert_listens_like_onnxruntime(project, SILERO, (2, 1, 128))
