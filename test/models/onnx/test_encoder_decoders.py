"""Whisper's and T5's merged decoders, as Optimum writes them, against ONNX Runtime."""

import re
from functools import partial

import numpy as np
import pytest
from loaded_model import LoadedModel
from onnx_support import assert_same, open_session
from pretrained import download, export_with_optimum, fetch
from speech import speak
from support import inspect

pytestmark = pytest.mark.pretrained


def encode(path, inputs, folder):
    expected = open_session(path).run(None, inputs)
    actual = LoadedModel(path, folder)(*inputs.values())
    assert_same(actual, expected, 1e-3)
    return actual[0]


def decode(path, given, prompt, end, flags, folder):
    """Greedy tokens up to `end`. Each step's logits must be ONNX Runtime's."""
    session = open_session(path)
    ports = session.get_inputs()
    # The usual first call.
    empty = {
        port.name: np.empty((1, port.shape[1], 0, port.shape[3]), np.float32)
        for port in ports
        if port.name.startswith("past_key_values")
    }
    compiled = LoadedModel(path, folder, *flags)
    if flags:
        assert all(state["in_place"] for state in inspect(path, *flags)["states"])

    def renew(caches, outputs, later):
        """After the first call, what the file gives for the encoder's caches is a placeholder."""
        pairs = zip(caches.items(), outputs, strict=False)
        return {name: old if later and "encoder" in name else new for (name, old), new in pairs}

    tokens, theirs, ours = list(prompt), empty, empty
    while tokens[-1] != end:
        later = len(tokens) > len(prompt)
        inputs = given | {
            "input_ids": np.int64([tokens[-1:] if later else tokens]),
            "use_cache_branch": np.array([later]),
        }
        expected, *present = session.run(None, inputs | theirs)
        theirs = renew(theirs, present, later)
        inputs |= {} if flags else ours
        logits, *present = compiled(*(inputs[port.name] for port in ports if port.name in inputs))
        ours = renew(ours, present, later)
        assert_same([logits], [expected], 1e-4)
        tokens.append(int(logits[0, -1].argmax()))
        assert len(tokens) < 64
    return tokens


STATES = ["--state", "past_key_values.*.*=present.*.*"]
STATES += ["--max-dim", "past_decoder_sequence_length=64"]


@pytest.mark.parametrize("with_states", [False, True])
def test_whisper_transcribes(with_states, tmp_path):
    from transformers import WhisperProcessor

    encoder, decoder = (
        fetch(f"whisper_{name}", partial(download, "Xenova/whisper-tiny", f"onnx/{file}.onnx"))
        for name, file in [("encoder", "encoder_model"), ("merged", "decoder_model_merged")]
    )
    processor = WhisperProcessor.from_pretrained("openai/whisper-tiny")
    features = processor(speak(), sampling_rate=16000, return_tensors="np").input_features
    given = {"encoder_hidden_states": encode(encoder, {"input_features": features}, tmp_path)}
    *prompt, end = processor.tokenizer.convert_tokens_to_ids(
        ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>", "<|endoftext|>"]
    )
    flags = [*STATES, "--max-dim", "encoder_sequence_length_out=1500"] if with_states else []
    text = processor.decode(
        decode(decoder, given, prompt, end, flags, tmp_path), skip_special_tokens=True
    )
    # In any engine, the smallest Whisper mishears some of this voice's words.
    assert re.fullmatch(r" the quick brown .* over the lazy \w+\.", text.lower())


@pytest.mark.parametrize("with_states", [False, True])
def test_t5_translates(with_states, tmp_path):
    from transformers import AutoTokenizer

    source = "google-t5/t5-small"
    encoder, decoder = (
        fetch(f"t5_{name}", partial(export_with_optimum, source, f"{file}.onnx"))
        for name, file in [("encoder", "encoder_model"), ("merged", "decoder_model_merged")]
    )
    tokenizer = AutoTokenizer.from_pretrained(source)
    ids = np.int64([tokenizer.encode("translate English to German: The house is wonderful.")])
    mask = np.ones_like(ids)
    encoding = encode(encoder, {"input_ids": ids, "attention_mask": mask}, tmp_path)
    given = {"encoder_attention_mask": mask, "encoder_hidden_states": encoding}
    prompt, end = [tokenizer.pad_token_id], tokenizer.eos_token_id
    tokens = decode(decoder, given, prompt, end, STATES if with_states else [], tmp_path)
    assert tokenizer.decode(tokens, skip_special_tokens=True) == "Das Haus ist wunderbar."
