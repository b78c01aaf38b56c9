"""The Python package of the build tree, and small models for it."""

import sys
from typing import Any

import onnx
import pytest
from onnx_support import add_weights
from support import BUILD

PACKAGES = BUILD / "python"
if not PACKAGES.exists():
    pytest.skip("this build has no TENON_BUILD_PYTHON", allow_module_level=True)
sys.path.insert(0, str(PACKAGES))

import tenon  # noqa: E402


def parse(graph: str, **weights: Any) -> bytes:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
    return add_weights(model, weights).SerializeToString()


__all__ = ["PACKAGES", "parse", "tenon"]
