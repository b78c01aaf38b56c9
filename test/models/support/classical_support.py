"""Compares a classical model with ONNX Runtime, whose results may be strings and dictionaries."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx_support import assert_same, open_session, save
from support import inspect, run_model, tenon


def as_tenon_gives_it(result: Any, labels: list[str]) -> np.ndarray:
    if isinstance(result, list):
        assert all(set(map(str, row)) == set(labels) for row in result)
        rows = [{str(key): score for key, score in row.items()} for row in result]
        return np.array([[row[label] for label in labels] for row in rows], np.float32)
    if result.dtype == object:
        return np.array([labels.index(text) for text in result.flat]).reshape(result.shape)
    assert not labels
    return result


def assert_matches_onnxruntime(
    model: onnx.ModelProto,
    batches: Iterable[np.ndarray],
    folder: Path,
    *flags: str,
    tolerance: float = 1e-5,
) -> None:
    """Compiles once, and runs each batch."""
    library, session = folder / "model.so", open_session(model, log_level=4)
    tenon("compile", save(model, folder), "-o", library, "--cpu=native", *flags)
    labels = [output.get("labels", []) for output in inspect(library)["outputs"]]
    for x in batches:
        results = session.run(None, {model.graph.input[0].name: x})
        expected = [as_tenon_gives_it(*pair) for pair in zip(results, labels, strict=True)]
        assert_same(run_model(library, [x], folder), expected, tolerance)
