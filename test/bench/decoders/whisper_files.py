"""Whisper tiny as ONNX files and in whisper.cpp's format, and a recording for it."""

import json
import shutil
import struct
from pathlib import Path

import numpy as np
import onnx
import speech
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from scipy.io import wavfile

RATE = 16000
# So small a model mishears some words, and differently with and without times, but none of these.
SENTENCES = {
    "The weather is very cold today.": "ðə wˈɛðɚ ɪz vˈɛɹi kˈoʊld tədˈeɪ.",  # noqa: RUF001
    "The children are playing in the garden.": "ðə tʃˈɪldɹən ɑːɹ plˈeɪɪŋ ɪnðə ɡˈɑːɹdən.",  # noqa: RUF001
    "She likes to listen to music at night.": "ʃiː lˈaɪks tə lˈɪsən tə mjˈuːzɪk æt nˈaɪt.",  # noqa: RUF001
    "Please open the window before you go.": "plˈiːz ˈoʊpən ðə wˈɪndoʊ bᵻfˌoːɹ juː ɡˈoʊ.",  # noqa: RUF001
}

# From transformers' names to whisper.cpp's, in this order.
RENAMINGS = {
    "model.": "",
    "layers": "blocks",
    "self_attn": "attn",
    "encoder_attn": "cross_attn",
    "final_layer_norm": "mlp_ln",
    "encoder.layer_norm": "encoder.ln_post",
    "layer_norm": "ln",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "out",
    "fc1": "mlp.0",
    "fc2": "mlp.2",
    "embed_positions.weight": "positional_embedding",
    "embed_tokens": "token_embedding",
}


def write_recording(path: Path) -> None:
    pause = np.zeros(RATE // 2)
    pieces = [piece for sounds in SENTENCES.values() for piece in (speech.speak(sounds), pause)]
    wavfile.write(path, RATE, np.concatenate(pieces).astype(np.float32))


def write_onnx(folder: Path) -> None:
    """The files of the example's prepare.py, less the attention matrices among their outputs."""
    folder.mkdir()
    for file in "tokenizer.json", "generation_config.json", "preprocessor_config.json":
        shutil.copyfile(hf_hub_download("Xenova/whisper-tiny", file), folder / file)
    for file in "encoder_model.onnx", "decoder_model_merged.onnx":
        model = onnx.load(hf_hub_download("Xenova/whisper-tiny", f"onnx/{file}"))
        outputs = model.graph.output
        for unused in [output for output in outputs if "attentions" in output.name]:
            outputs.remove(unused)
        onnx.save(model, folder / file)


def read_mel_filters(settings: Path) -> np.ndarray:
    """[bands, frequencies]"""
    from transformers.audio_utils import mel_filter_bank

    config = json.loads(settings.read_text())
    sizes = config["n_fft"] // 2 + 1, config["feature_size"]
    return mel_filter_bank(*sizes, 0, RATE / 2, RATE, "slaney", "slaney").T.astype(np.float32)


def write_ggml(path: Path) -> None:
    """With matrices of f16: whisper.cpp aborts in its convolutions on a file of f32."""
    from transformers.convert_slow_tokenizer import bytes_to_unicode

    def download(file: str) -> Path:
        return Path(hf_hub_download("openai/whisper-tiny", file))

    def pack(*numbers: int) -> bytes:
        return struct.pack(f"<{len(numbers)}i", *numbers)

    config = json.loads(download("config.json").read_text())
    sizes = ["vocab_size"]
    for side, part in ("source", "encoder"), ("target", "decoder"):
        sizes += [f"max_{side}_positions", "d_model", f"{part}_attention_heads", f"{part}_layers"]
    filters = read_mel_filters(download("preprocessor_config.json"))
    vocabulary = json.loads(download("vocab.json").read_text())
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    with path.open("wb") as file:
        file.write(b"lmgg" + pack(*(config[size] for size in sizes), len(filters), True))
        file.write(pack(*filters.shape) + filters.tobytes() + pack(len(vocabulary)))
        for token in sorted(vocabulary, key=vocabulary.get):
            file.write(pack(len(token)) + bytes(byte_of[letter] for letter in token))
        for name, value in load_file(download("model.safetensors")).items():
            for old, new in RENAMINGS.items():
                name = name.replace(old, new)
            is_half = value.ndim > 1 and "positional" not in name
            if "conv" in name and value.ndim == 1:
                value = value[:, None]
            file.write(pack(value.ndim, len(name), is_half, *value.shape[::-1]) + name.encode())
            file.write(value.astype(np.float16 if is_half else np.float32).tobytes())
