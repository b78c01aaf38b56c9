"""The share of ONNX's node tests that Tenon passes, beside ONNX Runtime's: `./dev node-suite`.

Both are held to the tolerances of `tenon check`.
"""

import argparse
import ctypes
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from node_cases import find_difference, find_node_cases, list_tensors, read_values
from onnx_support import open_session
from support import TOOL


def try_tenon(case: Path) -> str:
    """Why it fails, or nothing."""
    command = [TOOL, "check", case / "model.onnx", "--data", case]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    return process.stderr.strip() or "it crashed" if process.returncode else ""


def is_foreign(declared: onnx.ValueInfoProto) -> bool:
    """Whether it is a tensor of a type that NumPy lacks, and `InferenceSession.run` with it."""
    return bool(declared.type.tensor_type.elem_type >= onnx.TensorProto.BFLOAT16)


def to_value(array: np.ndarray) -> Any:
    tensor = onnx.numpy_helper.from_array(array)
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    ctypes.memmove(value.data_ptr(), tensor.raw_data, len(tensor.raw_data))
    return value


def from_value(value: Any) -> np.ndarray:
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    tensor = onnx.TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data)
    return onnx.numpy_helper.to_array(tensor)


def widen(array: np.ndarray) -> np.ndarray:
    """An array of a small type as its numbers, so that any NaN will do for another."""
    return array.astype(np.float64) if array.itemsize == 1 else array


def try_onnxruntime(case: Path) -> str:
    model = onnx.load(case / "model.onnx")
    inputs = dict(
        zip((port.name for port in model.graph.input), read_values(case, "input"), strict=False)
    )
    try:
        session = open_session(model, log_level=4)
        if any(map(is_foreign, [*model.graph.input, *model.graph.output])):
            values = {name: to_value(array) for name, array in inputs.items()}
            outputs = [from_value(value) for value in session.run_with_ort_values(None, values)]
        else:
            outputs = session.run(None, inputs)
    except Exception as error:  # its errors have no base class of their own
        return str(error)
    found, expected = list_tensors(outputs), list_tensors(read_values(case, "output"))
    if len(found) != len(expected):
        return f"it gives {len(found)} tensors for {len(expected)}"
    pairs = zip(found, expected, strict=True)
    return "; ".join(filter(None, (find_difference(widen(a), widen(b)) for a, b in pairs)))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev node-suite", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for cases")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="say why each case fails")
    engines = {"tenon": try_tenon, "onnxruntime": try_onnxruntime}
    parser.add_argument("--engine", nargs="+", choices=engines, default=engines)
    options = parser.parse_args()
    cases = sorted(c for c in find_node_cases().iterdir() if re.search(options.pattern, c.name))
    print(f"onnx {onnx.__version__}, ONNX Runtime {onnxruntime.__version__}: {len(cases)} cases")
    for name in options.engine:
        with ThreadPoolExecutor(options.jobs) as pool:
            reasons = list(pool.map(engines[name], cases))
        for case, reason in zip(cases, reasons, strict=True):
            if reason and options.verbose:
                print(f"{name} {case.name}: {reason.splitlines()[0]}")
        passed = reasons.count("")
        print(f"{name}: {passed} pass, {passed / max(len(cases), 1):.1%}", flush=True)


if __name__ == "__main__":
    main()
