"""The networks that are timed, each with its inputs."""

import sys
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import contenders
import numpy as np
import onnx
from contenders import CompiledModel, Problem

sys.path.append(str(contenders.SOURCE / "test" / "models" / "support"))
import pretrained  # noqa: E402

Inputs = dict[str, np.ndarray]

# The geometric means are over these.
GROUPS = {
    "the first families": [*pretrained.CLASSIFIERS, "minilm"],
    "the other families": list(pretrained.OTHER_FAMILIES),
}

# Each case's entry of pretrained.MODELS, and that of its form with dynamic dimensions.
EXPORTED: dict[str, tuple[str, str | None]] = {
    **{name: (name, f"{name}_torchscript") for name in pretrained.CLASSIFIERS},
    "minilm": ("minilm", "minilm"),
    "vit": ("vit_dynamo", "vit_dynamo"),
    "distilgpt2": ("distilgpt2_dynamo", "distilgpt2_dynamo"),
    "silero": ("silero", "silero"),
    **{name: (name, None) for name in pretrained.OTHER_FAMILIES},
}


@dataclass
class Case:
    name: str
    problem: Problem  # with every dimension fixed
    dynamic_path: Path | None

    @cached_property
    def f32(self) -> CompiledModel:
        return CompiledModel(self.problem)

    @cached_property
    def bf16(self) -> CompiledModel:
        return CompiledModel(self.problem, "--precision=bf16")


def declared_shapes(path: Path) -> dict[str, list[int | str]]:
    graph = onnx.load(path, load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    return {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in graph.input
        if value.name not in weights
    }


def find_dims(path: Path, inputs: Inputs) -> dict[str, int]:
    return {
        declared: extent
        for name, shape in declared_shapes(path).items()
        for declared, extent in zip(shape, inputs[name].shape, strict=True)
        if isinstance(declared, str)
    }


def make_case(name: str, path: Path, inputs: Inputs | None, dynamic: Path | None = None) -> Case:
    """Without `inputs`, they are random f32, and a named dimension is 1."""
    inputs = inputs or {
        name: pretrained.noise(*(1 if isinstance(extent, str) else extent for extent in shape))
        for name, shape in declared_shapes(path).items()
    }
    dims = find_dims(path, inputs)
    problem = replace(contenders.make_problem(path, inputs), dims=dims)
    return Case(name, problem, path if dims else dynamic)


def load_case(name: str) -> Case:
    """`name` is one of EXPORTED, or the path of an ONNX file."""
    if name in EXPORTED:
        fixed, dynamic = EXPORTED[name]
        inputs = pretrained.MODELS[fixed].sample_inputs()
        other = pretrained.fetch(dynamic) if dynamic else None
        return make_case(name, pretrained.fetch(fixed), inputs, other)
    path = Path(name).resolve()
    return make_case(path.stem, path, None)


def load_empty_case(folder: Path) -> Case:
    path = folder / "empty.onnx"
    onnx.save(onnx.parser.parse_model(contenders.EMPTY_GRAPH), path)
    return make_case("empty", path, None)


def cache_folder(name: str) -> Path:
    folder = pretrained.cache_folder() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
