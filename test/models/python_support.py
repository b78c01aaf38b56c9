"""The Python package of the build tree, and small models for it."""

import sys
from typing import Any

import onnx
import pytest
from support import BUILD

PACKAGES = BUILD / "python"
if not PACKAGES.exists():
    pytest.skip("this build has no TENON_BUILD_PYTHON", allow_module_level=True)
sys.path.insert(0, str(PACKAGES))

import tenon  # noqa: E402


def parse(graph: str, **weights: Any) -> bytes:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    for name, value in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    return model.SerializeToString()


__all__ = ["PACKAGES", "parse", "tenon"]
