"""Builds docs/examples/transcribe, and compares it with NumPy, ONNX Runtime and Transformers."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
from install_support import open_example
from onnx_support import open_session
from scipy.io import wavfile
from scipy.signal import get_window
from scipy.special import log_softmax, logsumexp
from speech import speak
from support import execute
from tokenizers import Tokenizer

RATE, WINDOW, STEP = 16000, 480000, 320


def build(folder, *words):
    project = open_example("transcribe", folder, "-DMODEL_FLAGS=--cpu;native")
    execute(sys.executable, "prepare.py", *words, cwd=project.source)
    project.build()
    return project


@pytest.fixture(scope="module")
def babbler(tmp_path_factory):
    return build(tmp_path_factory.mktemp("transcribe"))


def transcribe(project, sound, *options, model="model"):
    """Gives the text, and each window's first sample, mean log probability and tokens."""
    process = project.run("transcribe", "--show-tokens", "--threads=2", *options, model, sound)
    return process.stdout, [
        (round(float(start) * RATE), float(mean), [int(word) for word in tokens.split()])
        for start, mean, tokens in re.findall(r"(\S+) (\S+):(.*)", process.stderr)
    ]


def compute_features(samples):
    padded = np.pad(np.pad(samples, (0, WINDOW - len(samples))), 200, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 400)[:WINDOW:160]
    power = abs(np.fft.rfft(frames * get_window("hann", 400))) ** 2
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    filters = [
        np.interp(np.fft.rfftfreq(400, 1 / RATE), points, [0, 2 / np.ptp(points), 0])
        for points in np.lib.stride_tricks.sliding_window_view(edges, 3)
    ]
    levels = np.log10(np.maximum(filters @ power.T, 1e-10))
    return np.float32([(np.maximum(levels, levels.max() - 8) + 4) / 4])


class Reference:
    """Whisper's greedy decoding with times, in ONNX Runtime."""

    def __init__(self, folder, language=None, task="transcribe"):
        self.encoder = open_session(folder / "encoder_model.onnx")
        self.decoder = open_session(folder / "decoder_model_merged.onnx")
        self.config = json.loads((folder / "generation_config.json").read_text())
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.zero = self.config["no_timestamps_token_id"] + 1
        self.language = self.config["lang_to_id"].get(f"<|{language}|>")
        self.task = self.config["task_to_id"][task]

    def predict(self, token):
        used = self.caches[0].size > 0
        inputs = [np.int64([[token]]), self.encoding, *self.caches, np.array([used])]
        names = [port.name for port in self.decoder.get_inputs()]
        logits, *self.caches = self.decoder.run(None, dict(zip(names, inputs, strict=True)))
        return logits[0, -1]

    def restrict(self, logits, tokens):
        ids, end = np.arange(len(logits)), self.config["eos_token_id"]
        kinds = "".join("T" if token >= self.zero else "w" for token in tokens)
        latest = max([self.zero, *tokens])
        if not tokens:
            allowed = (ids >= self.zero) & (ids <= self.zero + 50)
        elif kinds.endswith("wT"):
            allowed = (ids == end) | (ids >= latest)
        else:
            allowed = (ids <= end) | ((ids > latest) & kinds.endswith("w"))
        allowed[self.config["suppress_tokens"]] = False
        logits = np.where(allowed, logits, -np.inf)
        if logsumexp(logits[self.zero :]) > logits[: self.zero].max():
            logits[: self.zero] = -np.inf
        return log_softmax(logits)

    def decode(self, samples):
        (self.encoding,) = self.encoder.run(None, {"input_features": compute_features(samples)})
        self.caches = [np.empty((1, 0, 16), np.float32)] * 2
        logits = self.predict(self.config["decoder_start_token_id"])
        languages = self.config["lang_to_id"].values()
        self.language = self.language or max(languages, key=lambda token: logits[token])
        self.predict(self.language)
        tokens, total, last = [], 0, self.task
        while len(tokens) < 224:
            scores = self.restrict(self.predict(last), tokens)
            last, total = int(scores.argmax()), total + scores.max()
            if last == self.config["eos_token_id"]:
                break
            tokens.append(last)
        return total / (len(tokens) + 1), tokens

    def transcribe(self, samples):
        text, windows, offset = "", [], 0
        while offset < len(samples):
            window = samples[offset : offset + WINDOW]
            mean, tokens = self.decode(window)
            windows.append((offset, pytest.approx(mean, abs=2e-4), tokens))
            places = [k for k, token in enumerate(tokens) if token >= self.zero]
            times = [min((tokens[k] - self.zero) * STEP, len(window)) for k in places]
            done = times[-2] if len(times) % 2 and len(times) > 1 else len(window)
            if len(times) == 1:
                places, times = [0, len(tokens)], [*times, done]
            for k in range(1, len(times), 2):
                words = self.tokenizer.decode(tokens[places[k - 1] + 1 : places[k]])
                if words and times[k - 1] < times[k]:
                    start, end = (offset + np.array(times[k - 1 : k + 1])) / RATE
                    text += f"[{start:7.2f} {end:7.2f}]{words}\n"
            offset += done
        return text, windows


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ([], {}),
        (["--language=en"], {"language": "en"}),
        (["--language=de", "--translate"], {"language": "de", "task": "translate"}),
    ],
)
def test_a_long_recording_is_transcribed_as_by_onnxruntime(babbler, options, settings):
    samples = wavfile.read(babbler.source / "sound.wav")[1] / 32768
    text, windows = transcribe(babbler, "sound.wav", *options)
    assert (text, windows) == Reference(babbler.source / "model", **settings).transcribe(samples)
    assert text and len(windows) >= 3


def play(rate):
    """Two seconds of tones below 3 kHz, which every rate holds."""
    time = np.arange(2 * rate) / rate
    tones = sum(np.sin(2 * np.pi * hertz * time * (1 + time / 9)) for hertz in range(90, 2000, 170))
    return tones * np.sin(np.pi * time) ** 4 / 30


@pytest.mark.parametrize(
    ("rate", "gains", "dtype"),
    [(8000, [1], "f4"), (44100, [0.5, 1.5], "i4"), (48000, [2, 0, 1, 1, -1, 3], "f4")],
)
def test_any_rate_and_channels_sound_the_same(babbler, rate, gains, dtype, tmp_path):
    samples = np.outer(play(rate), gains) * (2**31 if dtype == "i4" else 1)
    wavfile.write(tmp_path / "a.wav", rate, samples.astype(dtype))
    expected = Reference(babbler.source / "model").transcribe(play(RATE))
    assert transcribe(babbler, tmp_path / "a.wav") == expected


def test_a_pipe_and_the_shortest_files_are_read(babbler, tmp_path):
    script = 'cat sound.wav | "$0" model -'
    piped = execute("sh", "-c", script, babbler.folder / "transcribe", cwd=babbler.source)
    assert piped.stdout == transcribe(babbler, "sound.wav")[0]
    for length in [0, 1]:
        samples = np.full(length, 0.5, np.float32)
        wavfile.write(tmp_path / "a.wav", RATE, samples)
        expected = Reference(babbler.source / "model").transcribe(samples)
        assert transcribe(babbler, tmp_path / "a.wav") == expected


def test_mistakes_are_explained(babbler, tmp_path):
    def complain(*words):
        return babbler.run("transcribe", *words, status=1).stderr

    assert "usage" in babbler.run("transcribe", "sound.wav", status=2).stderr
    assert "prepare.py: Format not recognised" in complain("model", "prepare.py")
    assert "no language xx" in complain("--language=xx", "model", "sound.wav")
    assert "tokenizer.json: cannot open" in complain(tmp_path, "sound.wav")
    wavfile.write(tmp_path / "a.wav", RATE, np.float32([0, np.nan, 0]))
    assert "not a number" in complain("model", tmp_path / "a.wav")

    path = shutil.copytree(babbler.source / "model", tmp_path / "model") / "generation_config.json"
    config = json.loads(path.read_text())
    path.write_text(json.dumps(config | {"no_timestamps_token_id": 50363}))
    assert "does not fit" in complain(path.parent, "sound.wav")
    path.write_text(json.dumps(config | {"lang_to_id": {}}))
    assert "only English" in complain("--translate", path.parent, "sound.wav")


@pytest.mark.pretrained
def test_whisper_transcribes_as_in_transformers(tmp_path):
    import torch
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    project = build(tmp_path, "whisper-tiny")
    processor = WhisperProcessor.from_pretrained("openai/whisper-tiny")
    network = WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny")

    wavfile.write(tmp_path / "short.wav", RATE, np.float32(speak()))
    text, ((_, _, tokens),) = transcribe(project, tmp_path / "short.wav")
    features = processor(speak(), sampling_rate=RATE, return_tensors="np").input_features
    np.testing.assert_allclose(compute_features(speak()), features, atol=1e-4)
    (expected,) = network.generate(torch.from_numpy(features), return_timestamps=True).tolist()
    assert tokens == expected
    assert text.split("]")[1] == processor.decode(expected, skip_special_tokens=True) + "\n"

    # Each sentence is heard once, although the first window ends within one.
    sentences = {
        "morning": "ɡˈʊd mˈɔːɹnɪŋ, ænd wˈɛlkʌm tə ðə sˈɪɾi.",  # noqa: RUF001
        "weather": "ðə wˈɛðɚ ɪz vˈɛɹi kˈoʊld tədˈeɪ.",  # noqa: RUF001
        "children": "ðə tʃˈɪldɹən ɑːɹ plˈeɪɪŋ ɪnðə ɡˈɑːɹdən.",  # noqa: RUF001
        "music": "ʃiː lˈaɪks tə lˈɪsən tə mjˈuːzɪk æt nˈaɪt.",  # noqa: RUF001
        "station": "ðə tɹˈeɪn lˈiːvz ðə stˈeɪʃən æt sˈɛvən.",  # noqa: RUF001
        "window": "plˈiːz ˈoʊpən ðə wˈɪndoʊ bᵻfˌoːɹ juː ɡˈoʊ.",  # noqa: RUF001
        "brother": "maɪ bɹˈʌðɚ wˈɜːks ɪn ɐ lˈɑːɹdʒ hˈɑːspɪɾəl.",  # noqa: RUF001
    }
    rate = 44100
    sound = np.zeros((40 * rate, 2), np.float32)
    for index, phonemes in enumerate(sentences.values()):
        spoken, start = speak(phonemes, rate), int(5.8 * index * rate)
        sound[start : start + len(spoken), index % 2] = spoken
    wavfile.write(tmp_path / "long.wav", rate, sound)
    text, windows = transcribe(project, tmp_path / "long.wav")
    assert len(windows) > 1
    assert re.findall("|".join(sentences), text.lower()) == list(sentences)
