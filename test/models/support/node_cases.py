"""ONNX's node tests. The package has their generator, and not their files."""

import fcntl
import shutil
import warnings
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
