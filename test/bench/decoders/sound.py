"""Whisper from a sound file to text: the transcribe example, whisper.cpp and ONNX Runtime."""

import argparse
import ctypes
import json
import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import contenders
import numpy as np
import scipy.fft
from measure import format_seconds, median_of_turns, print_header, print_row
from scipy.io import wavfile
from tokenizers import Tokenizer

from . import whisper_files
from .engines import HERE, locate
from .models import fetch
from .whisper_files import RATE

Transcriber = Callable[[Path], str]

EXAMPLES = contenders.SOURCE / "docs" / "examples"
# As in the example's CMakeLists.txt.
FLAGS = {
    "encoder": "encoder_model.onnx --shape input_features=1x80x3000",
    "decoder": """decoder_model_merged.onnx --state past_key_values.*=present.* --dim batch_size=1
        --max-dim past_decoder_sequence_length=448 --max-dim encoder_sequence_length_out=1500
        --dim decoder_sequence_length=1 --output-tensor logits""",
}
FRAME, HOP, WINDOW, MAX_TOKENS = 400, 160, 30 * RATE, 224


def build_example(model: Path, folder: Path, cpu: str | None) -> ctypes.CDLL:
    objects = [folder / f"{name}.o" for name in FLAGS]
    for output in objects:
        flags = [*FLAGS[output.stem].split(), *([f"--cpu={cpu}"] if cpu else [])]
        tool = contenders.TOOL.resolve()
        subprocess.run([tool, "compile", *flags, "-o", output], cwd=model, check=True)
    packages = ["icu-uc", "icu-i18n", "kissfft-float", "sndfile", "soxr"]
    libraries = subprocess.check_output(["pkg-config", "--cflags", "--libs", *packages], text=True)
    runtime = contenders.SOURCE / "runtime" / "include"
    includes = [folder, EXAMPLES / "common", EXAMPLES / "transcribe", runtime]
    options = ["-std=c++20", "-O3", "-shared", "-fPIC", *(f"-I{path}" for path in includes)]
    code = [HERE / "transcribe.cpp", *objects, contenders.BUILD / "lib" / "libtenon_runtime.a"]
    path = folder / "transcribe.so"
    subprocess.run(["c++", *options, *code, *libraries.split(), "-pthread", "-o", path], check=True)
    library = ctypes.CDLL(str(path))
    library.open_transcriber.restype = ctypes.c_void_p
    library.transcribe.restype = ctypes.c_char_p
    return library


def tenon(library: ctypes.CDLL, model: Path, threads: int) -> Transcriber:
    words = [b"transcribe", b"--language=en", b"--threads=%d" % threads, bytes(model)]
    arguments = (ctypes.c_char_p * len(words))(*words)
    handle = ctypes.c_void_p(library.open_transcriber(len(words), arguments))
    return lambda sound: library.transcribe(handle, bytes(sound)).decode()


def whisper_cpp(path: Path, flash: bool, threads: int) -> Transcriber:
    """Greedy, with no times and no second try."""
    # Built from source, the package looks for its libraries in the folder where that was done.
    for name in "ggml-base", "ggml-cpu", "ggml", "whisper":
        ctypes.CDLL(str(locate("pywhispercpp", f"lib{name}.so")))
    import pywhispercpp.model

    model = pywhispercpp.model.Model(
        str(path),
        redirect_whispercpp_logs_to=None,
        context_params={"flash_attn": flash, "use_gpu": False},
        n_threads=threads,
        language="en",
        no_timestamps=True,
        temperature_inc=0.0,
        print_progress=False,
    )
    return lambda sound: " ".join(part.text for part in model.transcribe(wavfile.read(sound)[1]))


class OnnxRuntime:
    """One window, greedy and with no times."""

    def __init__(self, model: Path, threads: int):
        self.encoder = contenders.open_session(model / "encoder_model.onnx", threads)
        self.decoder = contenders.open_session(model / "decoder_model_merged.onnx", threads)
        self.filters = whisper_files.read_mel_filters(model / "preprocessor_config.json")
        self.tokenizer = Tokenizer.from_file(str(model / "tokenizer.json"))
        self.config = json.loads((model / "generation_config.json").read_text())
        self.outputs = [output.name for output in self.decoder.get_outputs()]

    def compute_features(self, samples: np.ndarray) -> np.ndarray:
        padded = np.pad(np.pad(samples, (0, WINDOW - len(samples))), FRAME // 2, "reflect")
        frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[:WINDOW:HOP]
        spectrum = scipy.fft.rfft(frames * np.hanning(FRAME + 1)[:-1].astype(np.float32))
        levels = np.log10(np.maximum(self.filters @ (np.abs(spectrum) ** 2).T, 1e-10))
        return np.maximum(levels, levels.max() - 8)[None] / 4 + 1

    def __call__(self, sound: Path) -> str:
        features = self.compute_features(wavfile.read(sound)[1])
        (encoding,) = self.encoder.run(None, {"input_features": features})
        start = ["startoftranscript", "en", "transcribe", "notimestamps"]
        inputs = {
            "input_ids": np.array([[self.tokenizer.token_to_id(f"<|{word}|>") for word in start]]),
            "encoder_hidden_states": encoding,
            "use_cache_branch": np.array([False]),
        }
        for cache in self.decoder.get_inputs():
            if cache.name.startswith("past"):
                inputs[cache.name] = np.empty((1, cache.shape[1], 0, cache.shape[3]), np.float32)
        # Only the first call writes the caches of cross-attention.
        wanted, later = self.outputs, [name for name in self.outputs if ".encoder." not in name]
        tokens: list[int] = []
        while len(tokens) < MAX_TOKENS:
            logits, *caches = self.decoder.run(wanted, inputs)
            scores = logits[0, -1]
            scores[self.config["suppress_tokens"]] = -np.inf
            if (token := int(scores.argmax())) == self.config["eos_token_id"]:
                break
            tokens.append(token)
            for name, cache in zip(wanted[1:], caches, strict=True):
                inputs[name.replace("present", "past_key_values")] = cache
            inputs |= {"input_ids": np.array([[token]]), "use_cache_branch": np.array([True])}
            wanted = later
        return self.tokenizer.decode(tokens)


def check(name: str, text: str) -> None:
    spoken = " ".join(whisper_files.SENTENCES)
    if re.findall("[a-z]+", text.lower()) != re.findall("[a-z]+", spoken.lower()):
        raise SystemExit(f"{name} does not write the words that were spoken, but: {text}")


def compare(options: argparse.Namespace) -> None:
    sound = fetch("sentences.wav", whisper_files.write_recording)
    model = fetch("whisper_tiny_onnx", whisper_files.write_onnx)
    ggml = fetch("whisper_tiny_f16.bin", whisper_files.write_ggml)
    with tempfile.TemporaryDirectory() as folder:
        library = build_example(model, Path(folder), options.cpu)
    openers: dict[str, Callable[[int], Transcriber]] = {
        "Tenon": partial(tenon, library, model),
        "ORT": partial(OnnxRuntime, model),
        "whisper.cpp": partial(whisper_cpp, ggml, False),
        "whisper.cpp flash": partial(whisper_cpp, ggml, True),
    }
    print_header(["Sound", "Threads", *openers, "vs fastest peer"])
    length = f"{len(wavfile.read(sound)[1]) / RATE:.0f} s"
    for threads in options.threads:
        calls = {name: partial(opener(threads), sound) for name, opener in openers.items()}
        for name, call in calls.items():
            check(name, call())
        own, *others = median_of_turns(calls, options.rounds).values()
        print_row(
            [length, threads, *map(format_seconds, [own, *others]), f"{min(others) / own:.2f}x"]
        )
