"""Real networks as ONNX files, downloaded and exported on first use.

`python test/models/support/pretrained.py [NAME...]` fills the cache and prints each file's path.
"""

import importlib.metadata
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

Inputs = dict[str, np.ndarray]

EXPORTERS = ["torchscript", "dynamo"]
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# distilgpt2's keys and values, each [batch, heads, length, depth].
CACHE = [f"{layer}.{part}" for layer in range(6) for part in ("key", "value")]
HEADS, DEPTH = 12, 64


def cache_folder() -> Path:
    build = os.environ.get("TENON_BUILD_DIR") or Path(__file__).parents[3] / "build"
    return Path(os.environ.get("TENON_MODEL_CACHE") or Path(build) / "models")


def noise(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def image_inputs(batch: int = 1, height: int = 224, width: int = 224) -> Inputs:
    return {"image": noise(batch, 3, height, width)}


def detection_inputs(batch: int = 1, height: int = 224, width: int = 224) -> Inputs:
    """Every image but the first is padded on the right."""
    mask = np.ones((batch, height, width), np.int64)
    mask[1:, :, width * 2 // 3 :] = 0
    return {**image_inputs(batch, height, width), "mask": mask}


def speech_inputs(batch: int = 1) -> Inputs:
    return {"features": noise(batch, 80, 3000) / 2}


def text_inputs(batch: int = 1, length: int = 128) -> Inputs:
    """Random tokens. Every row but the first ends in padding."""
    random = np.random.default_rng(0)
    lengths = random.integers(1, length + 1, (batch, 1))
    lengths[0] = length
    return {
        "input_ids": random.integers(1000, 30000, (batch, length), dtype=np.int64),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
        "token_type_ids": np.zeros((batch, length), dtype=np.int64),
    }


def token_inputs(tokens: np.ndarray, past: int) -> Inputs:
    """What a decoder takes besides its cache, for `tokens` that follow `past` others."""
    batch, length = tokens.shape
    return {
        "input_ids": tokens,
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length), (batch, 1)),
    }


def decoder_inputs(batch: int = 1, length: int = 1, past: int = 127) -> Inputs:
    cache = {
        f"past.{name}": noise(batch, HEADS, past, DEPTH, seed=seed)
        for seed, name in enumerate(CACHE)
    }
    return token_inputs(text_inputs(batch, length)["input_ids"], past) | cache


def voice_inputs(batch: int = 1) -> Inputs:
    """32 ms at 16 kHz, after the 64 samples that came before."""
    return {"input": noise(batch, 576) / 10, "state": noise(2, batch, 128), "sr": np.array(16000)}


@dataclass(frozen=True)
class Network:
    builder: str  # a function of torch_exports.py, which is slow to import
    source: str
    sample_inputs: Callable[..., Inputs]
    dynamic_axes: Mapping[str, Mapping[int, str]]
    # Arguments of `sample_inputs`. The exporter sees the first, and would fix an extent of 1.
    sizes: Sequence[tuple[int, ...]]
    outputs: Sequence[str] = ("logits",)


def classifier(builder: str, source: str) -> Network:
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    return Network(builder, source, image_inputs, axes, [(2, 96, 128), (1, 224, 224), (3, 75, 113)])


CLASSIFIERS = {
    **{name: classifier("timm_classifier", f"{name}.a1_in1k") for name in ["resnet18", "resnet50"]},
    **{
        name: classifier("torchvision_classifier", name)
        for name in ["mobilenet_v2", "shufflenet_v2_x1_0", "densenet121", "squeezenet1_1"]
    },
}

# Families that the first were not: squeeze-excite, grouped, large-kernel, and a wide encoder.
OTHER_FAMILIES = {
    **{
        name: classifier("torchvision_classifier", name)
        for name in [
            *("efficientnet_b0", "mobilenet_v3_large", "regnet_y_800mf"),
            *("resnext50_32x4d", "convnext_tiny"),
        ]
    },
    "bert": Network("text_encoder", "google-bert/bert-base-uncased", text_inputs, {}, [()]),
}

# Each is exported by both exporters, with every dimension that it allows left dynamic.
NETWORKS = {
    **CLASSIFIERS,
    "vit": Network(
        "vision_transformer",
        "google/vit-base-patch16-224",
        image_inputs,
        {"image": {0: "batch"}},
        [(2,), (1,)],
    ),
    "detr": Network(
        "detector",
        "facebook/detr-resnet-50",
        detection_inputs,
        {"image": {0: "batch", 2: "height", 3: "width"}}
        | {"mask": {0: "batch", 1: "height", 2: "width"}},
        [(2, 96, 128), (1, 224, 301), (3, 75, 113)],
        ["logits", "boxes"],
    ),
    "whisper": Network(
        "speech_encoder",
        "openai/whisper-tiny",
        speech_inputs,
        {"features": {0: "batch"}},
        [(2,), (1,)],
        ["encoding"],
    ),
    "distilgpt2": Network(
        "decoder",
        "distilbert/distilgpt2",
        decoder_inputs,
        {name: {0: "batch", 1: "length"} for name in ("input_ids", "position_ids")}
        | {"attention_mask": {0: "batch", 1: "total"}}
        | {f"past.{name}": {0: "batch", 2: "past"} for name in CACHE},
        [(2, 3, 5), (1, 1, 127), (3, 17, 0)],
        ["logits", *(f"present.{name}" for name in CACHE)],
    ),
}


def export(network: Network, exporter: str, path: Path) -> None:
    import torch_exports

    torch_exports.export(
        getattr(torch_exports, network.builder)(network.source),
        network.sample_inputs(*network.sizes[0]),
        network.outputs,
        network.dynamic_axes,
        exporter == "dynamo",
        path,
    )


def download(repository: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


def export_with_optimum(repository: str, file: str, path: Path) -> None:
    """`./dev models` keeps Optimum, and the older packages that it needs, in a folder apart."""
    options = ["--model", repository, "--task", "text2text-generation-with-past"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [sys.executable, "-m", "optimum.exporters.onnx", *options, folder],
            env=os.environ | {"PYTHONPATH": str(Path(sys.prefix) / "optimum")},
            check=True,
        )
        shutil.copyfile(Path(folder) / file, path)


def copy_silero(file: str, path: Path) -> None:
    """Its makers publish it in a Python package, which is slow to import."""
    package = importlib.metadata.distribution("silero-vad")
    shutil.copyfile(str(package.locate_file(f"silero_vad/data/{file}")), path)


@dataclass(frozen=True)
class Model:
    write: Callable[[Path], None]
    sample_inputs: Callable[..., Inputs]
    sizes: Sequence[tuple[int, ...]]


def exported(network: Network, exporter: str) -> Model:
    return Model(partial(export, network, exporter), network.sample_inputs, network.sizes)


MODELS = {
    # For one 224x224 image or 128 tokens, as these are usually deployed and measured.
    **{
        name: exported(replace(network, dynamic_axes={}, sizes=[()]), "torchscript")
        for name, network in (CLASSIFIERS | OTHER_FAMILIES).items()
    },
    "minilm": Model(
        partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
        text_inputs,
        [(1, 128), (1, 1), (3, 2), (1, 7), (2, 33), (5, 64), (1, 255), (2, 512)],
    ),
    "silero": Model(partial(copy_silero, "silero_vad_16k_op15.onnx"), voice_inputs, [(1,), (3,)]),
    # It branches on the sampling rate, and does not name its dimensions.
    "silero_any_rate": Model(partial(copy_silero, "silero_vad.onnx"), voice_inputs, [(1,), (3,)]),
    **{
        f"{name}_{exporter}": exported(network, exporter)
        for name, network in NETWORKS.items()
        for exporter in EXPORTERS
    },
}


def fetch(name: str, write: Callable[[Path], None] | None = None) -> Path:
    """The path of a model's ONNX file. One that is not among MODELS needs `write`."""
    path = cache_folder() / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Tests run in parallel, and must never see half a model: its external data arrives first.
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            (write or MODELS[name].write)(Path(folder) / path.name)
            for file in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
                file.replace(path.parent / file.name)
    return path


def fetch_smollm2(precision: str) -> Path:
    """The folder that ONNX Runtime GenAI's builder writes for "int4" or "fp32".

    It has model.onnx with its data, genai_config.json and tokenizer.json.
    """
    path = cache_folder() / f"smol_genai_{precision}"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
            options = ["-m", SMOLLM2, "-p", precision, "-e", "cpu", "-o", path.name]
            options += ["--extra_options", "hf_token=false"]
            subprocess.run([*builder, *options], cwd=folder, check=True)
            # Another test may have finished first.
            if not path.exists():
                (Path(folder) / path.name).rename(path)
    return path


if __name__ == "__main__":
    for model_name in sys.argv[1:] or MODELS:
        print(fetch(model_name), flush=True)
