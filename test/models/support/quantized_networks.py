"""Networks quantized with ONNX Runtime's tools, and a session that computes them exactly."""

import logging
import sys
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pretrained
from onnxruntime import quantization
from onnxruntime.quantization import QuantType
from pretrained import Inputs

logging.getLogger().setLevel(logging.ERROR)


class Samples:
    """Calibration data, in the form that the tools read."""

    def __init__(self, samples: Iterable[Inputs]):
        self.samples = iter(samples)

    def get_next(self) -> Inputs | None:
        return next(self.samples, None)


def quantize_static(source: Path, path: Path, samples: Iterable[Inputs], **options: Any) -> None:
    quantization.quantize_static(source, path, Samples(samples), **options)


def quantize_classifier(source: Path, path: Path, **options: Any) -> None:
    images = np.random.default_rng(1).standard_normal((4, 1, 3, 224, 224), np.float32)
    quantize_static(source, path, ({"image": image} for image in images), **options)


quantize_unsigned = partial(quantize_classifier, activation_type=QuantType.QUInt8)

# Each has the float network that it is made from, and how.
NETWORKS: dict[str, tuple[str, Callable[[Path, Path], None]]] = {
    "resnet18_qdq": ("resnet18", quantize_classifier),
    # Unsigned activations are what ONNX Runtime is fastest with on x86.
    "resnet18_qdq_unsigned": ("resnet18", quantize_unsigned),
    "resnet18_qdq_per_channel": ("resnet18", partial(quantize_unsigned, per_channel=True)),
    "resnet18_qoperator": (
        "resnet18",
        partial(quantize_unsigned, quant_format=quantization.QuantFormat.QOperator),
    ),
    "minilm_dynamic": ("minilm", quantization.quantize_dynamic),
}


def fetch(name: str) -> Path:
    path = pretrained.cache_folder() / f"{name}.onnx"
    if not path.exists():
        original, write = NETWORKS[name]
        source = pretrained.fetch(original)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            write(source, Path(folder) / path.name)
            (Path(folder) / path.name).replace(path)
    return path


def sample_inputs(name: str, *size: int) -> Inputs:
    model = pretrained.MODELS[NETWORKS[name][0]]
    return model.sample_inputs(*(size or model.sizes[0]))


def open_exact_session(path: Path) -> onnxruntime.InferenceSession:
    """Its integer kernels, but not those that saturate on x86 without VNNI."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(str(path), options)


if __name__ == "__main__":
    for network in sys.argv[1:] or NETWORKS:
        print(fetch(network), flush=True)
