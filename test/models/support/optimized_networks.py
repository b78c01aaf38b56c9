"""Networks as ONNX Runtime's optimizers leave them, full of its own operators."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime
import pretrained
from onnxruntime import GraphOptimizationLevel, quantization


def optimize_transformer(model_type: str, source: Path, path: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), model_type).save_model_to_file(str(path))


def optimize_extended(source: Path, path: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(str(source), options)


def quantize_transformer(source: Path, path: Path) -> None:
    floats = path.with_name("floats.onnx")
    optimize_transformer("bert", source, floats)
    quantization.quantize_dynamic(floats, path, extra_options={"DefaultTensorType": 1})


# Each has the network that it is made from, and how.
NETWORKS: dict[str, tuple[str, Callable[[Path, Path], None]]] = {
    "minilm_transformers": ("minilm", partial(optimize_transformer, "bert")),
    "minilm_extended": ("minilm", optimize_extended),
    "minilm_transformers_dynamic": ("minilm", quantize_transformer),
    "distilgpt2_transformers": ("distilgpt2_torchscript", partial(optimize_transformer, "gpt2")),
    "mobilenet_v2_extended": ("mobilenet_v2", optimize_extended),
}


def get_cached(name: str, write: Callable[[Path], None]) -> Path:
    path = pretrained.cache_folder() / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            write(Path(folder) / path.name)
            (Path(folder) / path.name).replace(path)
    return path


def fetch(name: str) -> Path:
    original, write = NETWORKS[name]
    return get_cached(name, lambda path: write(pretrained.fetch(original), path))


def fetch_quantized_kokoro() -> Path:
    source = "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"
    return get_cached("kokoro_quantized", partial(pretrained.download, *source))


if __name__ == "__main__":
    for network in sys.argv[1:] or NETWORKS:
        print(fetch(network), flush=True)
