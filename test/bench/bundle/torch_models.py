"""What the GPU benchmark runs, in PyTorch: the two networks, and small ONNX graphs node by node."""

import functools
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

Function = Callable[..., Sequence[torch.Tensor]]


def seed_weights(network: torch.nn.Module) -> None:
    """The same on every machine, so that PyTorch needs no file of them. A tensor has four values,
    so that Tenon's file compresses well. Norms keep their initial scales, which fold into the
    weights without adding values."""
    for name, parameter in network.named_parameters():
        if parameter.ndim == 1 and name.endswith("weight"):
            continue
        spread = 0.1 if parameter.ndim == 1 else parameter[0].numel() ** -0.5
        codebook = np.array([-3, -1, 1, 3], np.float32) * np.float32(spread / 5**0.5)
        bits = np.random.PCG64(zlib.crc32(name.encode())).random_raw(parameter.numel() // 8 + 1)
        choices = bits.view(np.uint8)[: parameter.numel()] & 3
        parameter.data = torch.from_numpy(codebook[choices]).reshape(parameter.shape)


def build_network(name: str) -> tuple[torch.nn.Module, Function]:
    """The network, and how to call it on a flat list of inputs."""
    if name == "resnet50":
        import torchvision

        network = torchvision.models.resnet50()
        seed_weights(network)
        return network.eval(), lambda network, image: (network(image),)

    from transformers import BertConfig, BertModel

    # The sizes of all-MiniLM-L6-v2.
    sizes = {"hidden_size": 384, "num_hidden_layers": 6, "intermediate_size": 1536}
    network = BertModel(BertConfig(**sizes, num_attention_heads=12), add_pooling_layer=False)
    seed_weights(network)
    return network.eval(), lambda network, *tokens: (network(*tokens).last_hidden_state,)


def split(x: torch.Tensor, sizes: Any = None, *, axis: int, num_outputs: int = 0) -> Any:
    return x.split(sizes, axis) if sizes else x.chunk(num_outputs, axis)


def maximum(x: torch.Tensor, y: torch.Tensor | float) -> torch.Tensor:
    return x.clamp(min=y) if isinstance(y, float) else torch.maximum(x, y)


OPERATORS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(torch, name.lower())
        for name in "Abs Add Div Mul Neg Pow Relu Reshape Sigmoid Sub Tanh".split()
    },
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Max": maximum,
    "Min": torch.minimum,
    "Split": split,
}


def run_graph(graph: Mapping[str, Any], *inputs: torch.Tensor) -> list[torch.Tensor]:
    values = graph["constants"] | dict(zip(graph["inputs"], inputs, strict=True))
    for node in graph["nodes"]:
        results = OPERATORS[node["op"]](*map(values.get, node["inputs"]), **node["attributes"])
        results = [results] if isinstance(results, torch.Tensor) else results
        values.update(zip(node["outputs"], results, strict=True))
    return [values[name] for name in graph["outputs"]]


def build(case: Mapping[str, Any], place: str) -> Function:
    if "graph" in case:
        return functools.partial(run_graph, case["graph"])
    network, call = build_network(case["name"])
    return functools.partial(call, network.to(place))
