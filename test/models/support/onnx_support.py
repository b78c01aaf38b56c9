"""Writing small ONNX models as text, and the ways in which the tool can run them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support import run_model

Arrays = Sequence[np.ndarray]

# The importer alone, then each op compiled by itself, then everything.
each_engine = pytest.mark.parametrize("engine", ["--reference", "-O0", None])


def parse(text: str, opset: int = 21) -> onnx.ModelProto:
    """`text` starts at the graph's inputs."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    return onnx.parser.parse_model(f"{header} graph {text}")


def add_weights(model: onnx.ModelProto, weights: Mapping[str, np.ndarray]) -> onnx.ModelProto:
    for name, values in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    return model


def save(model: onnx.ModelProto, folder: Path) -> Path:
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    return path


def run(
    model: onnx.ModelProto,
    inputs: Arrays | dict[str, np.ndarray],
    folder: Path,
    *flags: str | None,
) -> Arrays:
    return run_model(save(model, folder), inputs, folder, *filter(None, flags))


def open_session(model: onnx.ModelProto | Path, log_level: int = 3) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = log_level
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options)


def run_onnxruntime(model: onnx.ModelProto | Path, inputs: dict[str, np.ndarray]) -> Arrays:
    return open_session(model).run(None, inputs)


def assert_same(actual: Arrays, expected: Arrays, tolerance: float = 0.0) -> None:
    """Floats may differ by `tolerance` times the largest expected magnitude."""
    for have, want in zip(actual, expected, strict=True):
        assert (have.dtype, have.shape) == (want.dtype, want.shape)
        if tolerance and want.dtype.kind == "f":
            largest = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(have, want, rtol=0, atol=tolerance * largest)
        else:
            np.testing.assert_array_equal(have, want)


def write_data_set(folder: Path, number: int, inputs: Arrays, outputs: Arrays) -> None:
    """Saves arrays in the layout that `tenon check --data` reads."""
    folder = folder / f"test_data_set_{number}"
    folder.mkdir()
    for kind, arrays in [("input", inputs), ("output", outputs)]:
        for position, array in enumerate(arrays):
            onnx.save_tensor(onnx.numpy_helper.from_array(array), folder / f"{kind}_{position}.pb")
