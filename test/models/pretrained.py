"""Real networks as ONNX files, downloaded and exported on first use.

`python test/models/pretrained.py [NAME...]` fills the cache and prints each file's path.
"""

import os
import shutil
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, np.ndarray]

IMAGE_SHAPE = (1, 3, 224, 224)


def cache_folder() -> Path:
    build = os.environ.get("TENON_BUILD_DIR") or Path(__file__).parents[2] / "build"
    return Path(os.environ.get("TENON_MODEL_CACHE") or Path(build) / "models")


def image_inputs() -> Inputs:
    return {"image": np.random.default_rng(0).standard_normal(IMAGE_SHAPE, dtype=np.float32)}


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


def export_classifier(network: Any, path: Path) -> None:
    import torch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            (torch.zeros(IMAGE_SHAPE),),
            path,
            input_names=["image"],
            output_names=["logits"],
            opset_version=17,
            dynamo=False,
        )


def export_timm(name: str, path: Path) -> None:
    import timm

    export_classifier(timm.create_model(f"hf_hub:timm/{name}", pretrained=True), path)


def export_torchvision(name: str, path: Path) -> None:
    """The architecture with seeded random weights."""
    import torch
    import torchvision

    torch.manual_seed(0)
    network = torchvision.models.get_model(name)
    # With their initial statistics, the batch norms would let the signal die out on the way.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        network.train()(torch.randn(2, *IMAGE_SHAPE[1:]))
    export_classifier(network, path)


def download(repository: str, file: str, path: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), path)


@dataclass(frozen=True)
class Model:
    write: Callable[[Path], None]
    sample_inputs: Callable[..., Inputs]


MODELS = {
    "resnet18": Model(partial(export_timm, "resnet18.a1_in1k"), image_inputs),
    "resnet50": Model(partial(export_timm, "resnet50.a1_in1k"), image_inputs),
    "minilm": Model(partial(download, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), text_inputs),
    **{
        name: Model(partial(export_torchvision, name), image_inputs)
        for name in ["mobilenet_v2", "shufflenet_v2_x1_0", "densenet121", "squeezenet1_1"]
    },
}


def fetch(name: str) -> Path:
    """The path of a model's ONNX file."""
    path = cache_folder() / f"{name}.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Tests run in parallel, and must never see half a file.
        unfinished = path.with_suffix(f".{os.getpid()}.tmp")
        MODELS[name].write(unfinished)
        unfinished.replace(path)
    return path


if __name__ == "__main__":
    for model_name in sys.argv[1:] or MODELS:
        print(fetch(model_name), flush=True)
