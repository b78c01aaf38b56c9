"""The cases of `./dev bench operators`. Each other file here is a family, with a list `CASES`."""

import importlib
import pkgutil
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx

TYPES = {
    "bool": np.dtype(bool),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": np.dtype(f"f{size}") for size in (2, 4, 8)},
}
TENSOR = re.compile(r"(const )?(\w+)\[(.*)\](?: in (\S+?)\.\.(\S+))?")

Make = Callable[[np.random.Generator], np.ndarray]
Operand = str | tuple[str, Make] | float | Sequence[float] | np.ndarray | np.generic


@dataclass
class Case:
    name: str
    nodes: str
    operands: dict[str, Operand]
    opset: int
    tolerance: float


def case(
    name: str, nodes: str, /, *, opset: int = 21, tolerance: float = 1e-3, **operands: Operand
) -> Case:
    """`nodes` are in ONNX's text, with ";" between them. What they call y, y1, ... is an output.

    "f32[n=32,768]"            an input, whose first axis the dynamic form leaves open as n
    "i64[n=128] in 0..30000"   with values from that range, instead of -2..2
    ("f32[n=100,4]", make)     with the values that `make(random)` gives
    "const f32[768,768]"       a weight
    [0, 1], 0.5, an array      that constant; Python's numbers become i64 or f32
    """
    return Case(name, nodes, operands, opset, tolerance)


def list_cases() -> dict[str, Case]:
    """By "family/name"."""
    return {
        f"{module.name}/{one.name}": one
        for module in pkgutil.iter_modules(__path__)
        for one in importlib.import_module(f"{__name__}.{module.name}").CASES
    }


@dataclass
class Tensor:
    values: np.ndarray
    # Of an input: for each axis its extent, or its name in the dynamic form.
    axes: list[int | str] | None = None


def make_tensor(operand: Operand, random: np.random.Generator) -> Tensor:
    make: Make | None = None
    if isinstance(operand, tuple) and isinstance(operand[0], str):
        operand, make = operand
    if not isinstance(operand, str):
        values = np.asarray(operand)
        is_plain = not isinstance(operand, np.ndarray | np.generic) and values.dtype.kind == "f"
        return Tensor(values.astype(np.float32) if is_plain else values)
    match = TENSOR.fullmatch(operand)
    if not match:
        raise ValueError(f"{operand!r} describes no tensor")
    is_weight, name, extents, low, high = match.groups()
    dtype, axes = TYPES[name], [axis.strip().rpartition("=") for axis in extents.split(",") if axis]
    shape = [int(extent) for _, _, extent in axes]
    low, high = float(low or (0 if dtype.kind in "ub" else -2)), float(high or 2)
    if make:
        values = np.asarray(make(random)).reshape(shape)
    elif dtype.kind == "f":
        values = np.asarray(random.random(shape, np.float32) * (high - low) + low)
    else:
        values = random.integers(int(low), int(high), shape)
    named = [symbol or int(extent) for symbol, _, extent in axes]
    return Tensor(values.astype(dtype, copy=False), None if is_weight else named)


def make_tensors(one: Case) -> dict[str, Tensor]:
    random = np.random.default_rng(0)
    return {name: make_tensor(operand, random) for name, operand in one.operands.items()}


def make_model(one: Case, tensors: dict[str, Tensor], is_dynamic: bool) -> onnx.ModelProto:
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["" : {one.opset}, "com.microsoft" : 1]>
        sweep () => () {{ {one.nodes.replace(";", " ")} }}"""
    )
    graph = model.graph
    for name, tensor in tensors.items():
        if tensor.axes is None:
            graph.initializer.append(onnx.numpy_helper.from_array(tensor.values, name))
            continue
        element = onnx.helper.np_dtype_to_tensor_dtype(tensor.values.dtype)
        shape = tensor.axes if is_dynamic else tensor.values.shape
        graph.input.append(onnx.helper.make_tensor_value_info(name, element, shape))
    for name in (name for node in graph.node for name in node.output):
        if re.fullmatch(r"y\d*", name):
            graph.output.add(name=name)
    return model
