"""Writes the models of other libraries to files that the compiler reads.

A library that has not been imported cannot have made the model, so none is imported here.
"""

import copy
import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any


def export(module: Any, example_inputs: Any, dynamic_shapes: Any) -> Any:
    """The examples are a tuple of arguments, a mapping of keywords, or one tensor."""
    if example_inputs is None:
        raise TypeError("a torch.nn.Module needs example_inputs, with which it is traced")
    arguments: list[Any] = []
    keywords = {}
    if isinstance(example_inputs, Mapping):
        keywords = dict(example_inputs)
    elif isinstance(example_inputs, tuple | list):
        arguments += example_inputs
    else:
        arguments.append(example_inputs)
    torch = sys.modules["torch"]
    importlib.import_module("._shapes", __package__)
    return torch.export.export(module, tuple(arguments), keywords, dynamic_shapes=dynamic_shapes)


def save_program(program: Any, path: Path) -> Path:
    program = copy.copy(program)
    program.example_inputs = None  # They would be pickled, and nothing reads them.
    sys.modules["torch"].export.save(program, path)
    return path


def save_model(model: Any, example_inputs: Any, dynamic_shapes: Any, folder: Path) -> Path:
    """The path of a file with the model, which is in `folder` unless the model is a path."""
    torch, onnx = sys.modules.get("torch"), sys.modules.get("onnx")
    if torch and isinstance(model, torch.nn.Module):
        return save_program(export(model, example_inputs, dynamic_shapes), folder / "model.pt2")
    if example_inputs is not None or dynamic_shapes is not None:
        raise TypeError("example_inputs and dynamic_shapes are only for a torch.nn.Module")
    if torch and isinstance(model, torch.export.ExportedProgram):
        return save_program(model, folder / "model.pt2")
    if onnx and isinstance(model, onnx.ModelProto):
        # One message ends at 2 GiB. Saving the weights apart takes them out of the model.
        onnx.save(copy.deepcopy(model), folder / "model.onnx", save_as_external_data=True)
        return folder / "model.onnx"
    if isinstance(model, bytes):
        (folder / "model").write_bytes(model)
        return folder / "model"
    if isinstance(model, str | os.PathLike):
        return Path(model)
    raise TypeError(
        f"the model is a {type(model).__name__}, but must be a path, bytes, an onnx.ModelProto, "
        "a torch.nn.Module or a torch.export.ExportedProgram"
    )


def save_evaluation(
    given: Any, model: Any, example_inputs: Any, dynamic_shapes: Any, folder: Path
) -> Path:
    """The same for the second mode of `model`. True stands for that module after its eval()."""
    folder.mkdir()
    torch = sys.modules.get("torch")
    given = model if given is True and torch and isinstance(model, torch.nn.Module) else given
    if given is True:
        raise TypeError("eval=True is only for a torch.nn.Module; give the model for evaluation")
    if not (torch and isinstance(given, torch.nn.Module)):
        return save_model(given, None, None, folder)
    modes = [(part, part.training) for part in given.modules()]
    try:
        given.eval()
        return save_model(given, example_inputs, dynamic_shapes, folder)
    finally:
        for part, training in modes:
            part.training = training
