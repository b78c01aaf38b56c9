"""What --quantize does to SmolLM2's predictions, beside llama.cpp's formats of the same size."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import numpy as np
import onnx
from gguf import GGMLQuantizationType as Kind
from inference.cases import pretrained
from loaded_model import LoadedModel
from measure import print_header, print_row
from onnx import numpy_helper
from onnx_support import open_session
from support import inspect

Predict = Callable[[np.ndarray], np.ndarray]
STATES = ["--state", "past_key_values.*=present.*", "--max-dim", "past_sequence_length=1024"]
STATES += ["--dim", "batch_size=1", "--dim", "kv_cache_dim=64"]


def read_passages(count: int, length: int) -> np.ndarray:
    """From the language reference that Python ships."""
    from transformers import AutoTokenizer

    text = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    tokens = AutoTokenizer.from_pretrained(pretrained.SMOLLM2).encode(text, verbose=False)
    starts = np.linspace(0, len(tokens) - length, count, dtype=int)
    return np.array([[tokens[start : start + length]] for start in starts], np.int64)


def in_onnx_runtime(model: onnx.ModelProto) -> Predict:
    session = open_session(model)
    caches = {port.name: np.empty((1, 3, 0, 64), np.float32) for port in session.get_inputs()[2:]}
    return lambda tokens: session.run(
        ["logits"], {"input_ids": tokens, "attention_mask": np.ones_like(tokens), **caches}
    )[0]


def in_tenon(path: Path, folder: Path, flags: list[str]) -> tuple[Predict, int]:
    compiled = LoadedModel(path, folder, *STATES, *flags)

    def predict(tokens: np.ndarray) -> np.ndarray:
        compiled.reset()
        return compiled(tokens, np.ones_like(tokens))[0]

    return predict, inspect(path, *STATES, *flags)["weight_bytes"]


def as_llama_cpp_rounds(path: Path, kind: Kind) -> tuple[Predict, int]:
    """Its weights, as floats again. Like llama-quantize, this gives the tied embeddings 8 bits."""
    model, size = onnx.load(path), 0
    for tensor in model.graph.initializer:
        is_table = 49152 in tensor.dims
        if len(tensor.dims) != 2 or not (is_table or "MatMul" in tensor.name):
            continue
        weights, own = numpy_helper.to_array(tensor), Kind.Q8_0 if is_table else kind
        is_transposed = tensor.dims[0] != 49152
        blocks = gguf.quantize(weights.T.copy() if is_transposed else weights, own)
        rounded, size = gguf.dequantize(blocks, own), size + blocks.nbytes
        tensor.raw_data = (rounded.T if is_transposed else rounded).tobytes()
    return in_onnx_runtime(model), size


def find_log_odds(predict: Predict, tokens: np.ndarray) -> np.ndarray:
    logits = predict(tokens)[0, :-1]
    logits = logits - logits.max(1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(1, keepdims=True))


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench perplexity", description=__doc__)
    parser.add_argument("--passages", type=int, default=16, help="of 256 tokens each")
    passages = read_passages(parser.parse_args(argv).passages, 256)
    path = pretrained.fetch_smollm2("fp32") / "model.onnx"
    floats = in_onnx_runtime(onnx.load(path))
    truths = [find_log_odds(floats, tokens) for tokens in passages]

    def report(name: str, predict: Predict | None, size: int) -> None:
        losses, divergences = [], []
        for tokens, truth in zip(passages, truths, strict=True):
            odds = find_log_odds(predict, tokens) if predict else truth
            losses.append(-np.take_along_axis(odds, tokens.T[1:], 1).mean())
            divergences.append((np.exp(truth) * (truth - odds)).sum(1).mean())
        perplexity = f"{np.exp(np.mean(losses)):.2f}"
        print_row([name, f"{size / 2**20:.1f} MiB", perplexity, f"{np.mean(divergences):.4f}"])

    print_header(["Weights", "Size", "Perplexity", "KL divergence from f32"])
    report("f32", None, path.with_suffix(".onnx.data").stat().st_size)
    with tempfile.TemporaryDirectory() as folder:
        for bits, kind in [("int8", Kind.Q8_0), ("int4", Kind.Q4_0)]:
            report(f"llama.cpp's {kind.name}", *as_llama_cpp_rounds(path, kind))
            for flags in ["--quantize", bits], ["--quantize", bits, "--precision", "int8"]:
                report(f"`{' '.join(flags)}`", *in_tenon(path, Path(folder), flags))
