"""Inference through .pt2, beside eager PyTorch and torch.compile's Inductor, all in f32.

Inductor has frozen weights and an empty cache. Each compile time runs from the module to its first
result, so it includes the tracing.
"""

import argparse
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from measure import format_seconds, median_seconds, print_header, print_row
from trainers.cases import BUILD

sys.path.insert(0, str(BUILD / "python"))

Network = tuple[Any, Any]  # a module, and its input


def make_classifier(name: str) -> Network:
    import torch
    import torchvision

    network, images = torchvision.models.get_model(name), torch.randn(2, 3, 224, 224)
    # Random weights need fitting statistics, or values fade to denormals.
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    network(images)
    return network, images[:1]


def make_transformer(name: str, part: str = "", shape: tuple[int, ...] = (1, 128)) -> Network:
    import torch
    from transformers import AutoModel

    network = AutoModel.from_pretrained(name, dtype="float32")
    network.config.use_cache = False
    x = torch.randint(1000, shape) if len(shape) == 2 else torch.randn(shape)
    return network.get_submodule(part), x


NETWORKS: dict[str, Callable[[], Network]] = {
    "resnet18": partial(make_classifier, "resnet18"),
    "mobilenet_v3": partial(make_classifier, "mobilenet_v3_large"),
    "convnext": partial(make_classifier, "convnext_tiny"),
    "vit": partial(make_transformer, "google/vit-base-patch16-224", shape=(1, 3, 224, 224)),
    "bert": partial(make_transformer, "google-bert/bert-base-uncased"),
    "t5_encoder": partial(make_transformer, "google-t5/t5-small", "encoder"),
    "whisper_encoder": partial(make_transformer, "openai/whisper-tiny", "encoder", (1, 80, 3000)),
    "smollm2": partial(make_transformer, "HuggingFaceTB/SmolLM2-135M-Instruct"),
}


def compare(name: str, thread_counts: list[int], seconds: float, folder: Path) -> list[list[float]]:
    """Prints a row for each number of threads. Gives its ratios of time and of compile time."""
    import numpy as np
    import tenon
    import torch
    from torch.utils._pytree import tree_leaves

    network, x = NETWORKS[name]()
    expected = tree_leaves(network.eval()(x))[0].numpy()
    start, library = time.perf_counter(), folder / f"{name}.so"
    tenon.compile(network, x, library=library, flags=["--cpu=native"])(x)
    own_compiling = time.perf_counter() - start
    ratios = []
    for threads in thread_counts:
        torch.set_num_threads(threads)
        torch.compiler.reset()
        start, inductor = time.perf_counter(), torch.compile(network)
        inductor(x)
        compiling = time.perf_counter() - start
        engines = [tenon.load(library, threads=threads), network, inductor]
        for engine in engines:
            error = np.abs(np.asarray(tree_leaves(engine(x))[0]) - expected).max()
            if not error <= 1e-3 * np.abs(expected).max():
                raise SystemExit(f"{name}: {type(engine).__name__} is off by {error}")
        calls = {position: partial(engine, x) for position, engine in enumerate(engines)}
        own, *peers = median_seconds(calls, seconds).values()
        ratios.append([min(peers) / own, compiling / own_compiling])
        times = map(format_seconds, [own, *peers])
        both = f"{own_compiling:.1f} / {compiling:.1f} s"
        print_row([name, threads, *times, f"{ratios[-1][0]:.2f}x", both, f"{ratios[-1][1]:.1f}x"])
    return ratios


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench pytorch", description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(NETWORKS), help=", ".join(NETWORKS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1.5, help="for each engine and row")
    options = parser.parse_args(argv)
    if unknown := set(options.networks) - set(NETWORKS):
        parser.error(f"there is no network {min(unknown)}; choose from {', '.join(NETWORKS)}")

    titles = ["Tenon", "Eager", "Inductor", "vs the faster", "Compiling", "Sooner"]
    print_header(["Network", "Threads", *titles])
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"TORCHINDUCTOR_CACHE_DIR": folder, "TORCHINDUCTOR_FREEZING": "1"}
        import torch

        torch.set_grad_enabled(False)
        torch.compile(lambda x: x + 1)(torch.ones(8))  # Its first use looks for a C++ compiler.
        rows = [
            compare(name, options.threads, options.seconds, Path(folder))
            for name in options.networks
        ]
    for threads, ratios in zip(options.threads, zip(*rows, strict=True), strict=True):
        speed, sooner = (math.prod(each) ** (1 / len(each)) for each in zip(*ratios, strict=True))
        print_row(["Geometric mean", threads, "", "", "", f"{speed:.2f}x", "", f"{sooner:.1f}x"])
