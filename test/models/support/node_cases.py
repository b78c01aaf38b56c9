"""ONNX's node tests. The package has their generator, and not their files."""

import fcntl
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from support import BUILD


def serialize(value: Any, declared: onnx.ValueInfoProto) -> bytes:
    if isinstance(value, onnx.TensorProto):
        return value.SerializeToString()
    kind = declared.type.WhichOneof("value")
    if kind == "tensor_type":
        return onnx.numpy_helper.from_array(np.asarray(value), declared.name).SerializeToString()
    convert = {"sequence_type": onnx.numpy_helper.from_list}.get(kind or "")
    return (convert or onnx.numpy_helper.from_optional)(value, declared.name).SerializeToString()


def write_cases(folder: Path) -> None:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)  # type: ignore[arg-type]
    for case in cases:
        assert case.model and case.data_sets
        graph = case.model.graph
        for number, (inputs, outputs) in enumerate(case.data_sets):
            data = folder / case.name / f"test_data_set_{number}"
            data.mkdir(parents=True)
            for role, values, ports in [
                ("input", inputs, graph.input),
                ("output", outputs, graph.output),
            ]:
                for position, (value, port) in enumerate(zip(values, ports, strict=False)):
                    (data / f"{role}_{position}.pb").write_bytes(serialize(value, port))
        onnx.save(case.model, folder / case.name / "model.onnx")


def find_node_cases() -> Path:
    """The folder of the cases, which the first caller fills."""
    folder = BUILD / f"onnx-{onnx.__version__}" / "node"
    folder.parent.mkdir(exist_ok=True)
    with open(folder.with_name("lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            shutil.rmtree(draft := folder.with_name("draft"), ignore_errors=True)
            write_cases(draft)
            draft.rename(folder)
    return folder


def read_values(case: Path, kind: str) -> list[Any]:
    """The inputs or the outputs of the first data set: arrays, lists of arrays, and None."""
    helper = onnx.numpy_helper
    readers: dict[str, Any] = {
        "tensor_type": (onnx.TensorProto, helper.to_array),
        "sequence_type": (onnx.SequenceProto, helper.to_list),
        "optional_type": (onnx.OptionalProto, helper.to_optional),
    }
    values = []
    for position, port in enumerate(getattr(onnx.load(case / "model.onnx").graph, kind)):
        if (path := case / "test_data_set_0" / f"{kind}_{position}.pb").exists():
            message, convert = readers[port.type.WhichOneof("value")]
            values.append(convert(message.FromString(path.read_bytes())))
    return values


def list_tensors(values: Sequence[Any]) -> list[np.ndarray]:
    """As compiled code has them: those of a sequence one by one, and no empty optional."""
    lists = (value if isinstance(value, list) else [value] for value in values if value is not None)
    return [tensor for tensors in lists for tensor in tensors]


def as_bytes(array: np.ndarray) -> np.ndarray:
    """An array of a type of 8 bits or fewer, as compiled code has it. Any other stays as it is."""
    name = array.dtype.name
    if name in ("int2", "int4", "uint2", "uint4"):
        return array.astype(name[:-1] + "8")
    return array.view(np.uint8) if name.startswith("float") and array.itemsize == 1 else array


def find_difference(found: np.ndarray, expected: np.ndarray) -> str:
    """With the tolerances of `tenon check`."""
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"it is {found.dtype}{found.shape}, not {expected.dtype}{expected.shape}"
    tolerances = {
        "float16": (4e-3, 2e-3, 1e-7),
        "bfloat16": (3e-2, 1.6e-2, 1e-7),
        "float32": (1e-3, 1e-4, 1e-7),
        "float64": (1e-7, 1e-10, 1e-15),
    }
    if found.dtype.name in tolerances:
        of_element, of_largest, absolute = tolerances[found.dtype.name]
        found, expected = found.astype(np.float64), expected.astype(np.float64)
        absolute += of_largest * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        is_close = np.isclose(found, expected, of_element, absolute, equal_nan=True)
    else:
        is_close = found == expected
    if np.all(is_close):
        return ""
    return f"it has {found[~is_close].flat[0]} for {expected[~is_close].flat[0]}"
