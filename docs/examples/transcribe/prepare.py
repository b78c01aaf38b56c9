"""Writes a speech model into the folder `model`, and sound.wav, which is 70 s of chirps."""

import argparse
import json
import shutil
import wave
from pathlib import Path

import numpy as np
import onnx

FOLDER = Path("model")
RATE, BANDS, WIDTH = 16000, 80, 16

# One layer each, with the interfaces of Optimum's exports of Whisper.
ENCODER = """
<ir_version: 10, opset_import: ["": 21]>
encoder (float[batch_size, feature_size, encoder_sequence_length] input_features)
    => (float[batch_size, 1500, 16] last_hidden_state) {
  mixed = Conv <pads = [1, 1], strides = [2]> (input_features, filters)
  bent = Sin (mixed)
  last_hidden_state = Transpose <perm = [0, 2, 1]> (bent)
}
"""
DECODER = """
<ir_version: 10, opset_import: ["": 21]>
decoder (int64[batch_size, decoder_sequence_length] input_ids,
         float[batch_size, 1500, 16] encoder_hidden_states,
         float[batch_size, past_decoder_sequence_length, 16] "past_key_values.0.decoder.key",
         float[batch_size, encoder_sequence_length_out, 16] "past_key_values.0.encoder.key",
         bool[1] use_cache_branch)
    => (float[batch_size, decoder_sequence_length, tokens] logits,
        float[batch_size, total, 16] "present.0.decoder.key",
        float[batch_size, heard, 16] "present.0.encoder.key") {
  embedded = Gather (embedding, input_ids)
  logits, "present.0.decoder.key", "present.0.encoder.key" = If (use_cache_branch) <
    then_branch = later () => (later_logits, later_written, later_heard) {
      later_written = Concat <axis = 1> ("past_key_values.0.decoder.key", embedded)
      later_heard = Identity ("past_key_values.0.encoder.key")
      LATER
    },
    else_branch = first () => (first_logits, first_written, first_heard) {
      first_written = Identity (embedded)
      first_heard = MatMul (encoder_hidden_states, projection)
      FIRST
    }>
}
"""
# The keys serve as values too.
ATTEND = """
  {0}_keys = Transpose <perm = [0, 2, 1]> ({0})
  {0}_scores = MatMul ({1}, {0}_keys)
  {0}_shares = Softmax ({0}_scores)
  {0}_found = MatMul ({0}_shares, {0})
  {0}_hidden = Add ({1}, {0}_found)
"""


def write_branch(name: str) -> str:
    return (
        f"{name}_query = MatMul (embedded, projection)"
        + ATTEND.format(f"{name}_written", f"{name}_query")
        + ATTEND.format(f"{name}_heard", f"{name}_written_hidden")
        + f"{name}_scores = MatMul ({name}_heard_hidden, head)\n"
        + f"{name}_logits = Add ({name}_scores, bias)"
    )


def save(text: str, weights: dict[str, np.ndarray], file: str) -> None:
    model = onnx.parser.parse_model(text)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value.astype("f4"), name))
    onnx.save(model, FOLDER / file)


def make_babbler() -> None:
    """Needs tokenizers. The weights are random, and each token of text is one byte."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: k for k, letter in enumerate(alphabet)}, []))
    tokenizer.decoder = decoders.ByteLevel()
    names = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe"]
    names += ["nospeech", "notimestamps"]
    tokenizer.add_special_tokens([f"<|{name}|>" for name in names])
    tokenizer.save(str(FOLDER / "tokenizer.json"))
    ids = {name: len(alphabet) + k for k, name in enumerate(names)}
    config = {
        "decoder_start_token_id": ids["startoftranscript"],
        "eos_token_id": ids["endoftext"],
        "no_timestamps_token_id": ids["notimestamps"],
        "lang_to_id": {f"<|{name}|>": ids[name] for name in ["en", "de"]},
        "task_to_id": {name: ids[name] for name in ["translate", "transcribe"]},
        "suppress_tokens": [k for k, letter in enumerate(alphabet) if ord(letter) > 255],
    }
    (FOLDER / "generation_config.json").write_text(json.dumps(config))
    (FOLDER / "preprocessor_config.json").write_text(json.dumps({"feature_size": BANDS}))

    random, first_time = np.random.default_rng(0), tokenizer.get_vocab_size()
    tokens = first_time + 1501
    save(ENCODER, {"filters": random.normal(0, 0.2, (WIDTH, BANDS, 3))}, "encoder_model.onnx")
    bias = np.zeros(tokens)
    bias[first_time:] = np.linspace(0, -12, 1501)  # so that a window has several segments
    bias[ids["endoftext"]] = 8
    weights = {
        "embedding": random.normal(0, 1, (tokens, WIDTH)),
        "projection": random.normal(0, 0.25, (WIDTH, WIDTH)),
        "head": random.normal(0, 0.7, (WIDTH, tokens)),
        "bias": bias,
    }
    text = DECODER.replace("LATER", write_branch("later")).replace("FIRST", write_branch("first"))
    save(text, weights, "decoder_model_merged.onnx")


def download_whisper() -> None:
    """Needs huggingface_hub, and downloads 150 MB."""
    from huggingface_hub import hf_hub_download

    files = ["onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx", "tokenizer.json"]
    for file in [*files, "generation_config.json", "preprocessor_config.json"]:
        shutil.copyfile(hf_hub_download("Xenova/whisper-tiny", file), FOLDER / Path(file).name)


def write_sound() -> None:
    time = np.arange(70 * RATE) / RATE
    phase = 2 * np.pi * (400 * time + 100 * np.sin(time) + 1000 * np.sin(time / 7))
    samples = sum(np.sin(k * phase) / k for k in range(1, 10)) * np.sin(2 * time) ** 2 / 4
    with wave.open("sound.wav", "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())


if __name__ == "__main__":
    makers = {"babbler": make_babbler, "whisper-tiny": download_whisper}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=makers, nargs="?", default="babbler")
    make = makers[parser.parse_args().model]
    FOLDER.mkdir(exist_ok=True)
    make()
    write_sound()
