"""Writes a language model and its tokenizer into the folder `model`."""

import argparse
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx

FOLDER = Path("model")
HEAD_SIZE, WIDTH, POSITIONS = 16, 64, 4096

# One layer, with four heads of queries to two of keys, and the interface of the builder's models.
GRAPH = """
<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
babbler (int64[batch_size, sequence_length] input_ids,
         int64[batch_size, total_sequence_length] attention_mask,
         float[batch_size, 2, past_sequence_length, kv_cache_dim] "past_key_values.0.key",
         float[batch_size, 2, past_sequence_length, kv_cache_dim] "past_key_values.0.value")
    => (float[batch_size, sequence_length, tokens] logits,
        float[batch_size, 2, total_sequence_length, kv_cache_dim] "present.0.key",
        float[batch_size, 2, total_sequence_length, kv_cache_dim] "present.0.value")
    <int64[1] ones = {1}, int64 one = {1}> {
  lengths = ReduceSum <keepdims = 0> (attention_mask, ones)
  wide_last = Sub (lengths, ones)
  last = Cast <to = 6> (wide_last)
  shape = Shape (attention_mask)
  wide_total = Gather (shape, one)
  total = Cast <to = 6> (wide_total)
  embedded = Gather (embedding, input_ids)
  packed = MatMul (embedded, projection)
  attended, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention
      <num_heads = 4, kv_num_heads = 2, do_rotary = 1>
      (packed, "", "", "past_key_values.0.key", "past_key_values.0.value", last, total, cos, sin)
  hidden = Add (embedded, attended)
  logits = MatMul (hidden, head)
}
"""


def make_babbler() -> None:
    """Needs tokenizers. The weights are random, and the tokenizer learns from the graph's text."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=512,
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([GRAPH], trainer)

    random, tokens = np.random.default_rng(0), tokenizer.get_vocab_size()
    angles = np.outer(np.arange(POSITIONS), 1e4 ** -np.linspace(0, 1, HEAD_SIZE // 2))
    weights = {
        "embedding": random.normal(0, 1, (tokens, WIDTH)),
        "projection": random.normal(0, 0.25, (WIDTH, 8 * HEAD_SIZE)),
        "head": random.normal(0, 0.15, (WIDTH, tokens)),
        "cos": np.cos(angles),
        "sin": np.sin(angles),
    }
    weights["head"][:, tokenizer.token_to_id("<|im_end|>")] *= 1.6  # so that answers end
    model = onnx.parser.parse_model(GRAPH)
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value.astype("f4"), name))

    FOLDER.mkdir(exist_ok=True)
    onnx.save(model, FOLDER / "model.onnx")
    tokenizer.save(str(FOLDER / "tokenizer.json"))
    config = {"model": {"decoder": {"head_size": HEAD_SIZE}}}
    (FOLDER / "genai_config.json").write_text(json.dumps(config))


def build_smollm2(precision: str) -> None:
    """Needs onnxruntime-genai, onnx-ir, torch and transformers, and downloads 270 MB."""
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
    options = ["-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-p", precision, "-e", "cpu"]
    subprocess.run(
        [*builder, *options, "-o", str(FOLDER), "--extra_options", "hf_token=false"], check=True
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["babbler", "smollm2"], nargs="?", default="babbler")
    parser.add_argument("--precision", choices=["int4", "fp32"], default="int4", help="of smollm2")
    arguments = parser.parse_args()
    if arguments.model == "smollm2":
        build_smollm2(arguments.precision)
    else:
        make_babbler()
