"""Compiles machine-learning models to native code, and calls them on arrays.

model = tenon.compile("model.onnx")
scores = model(image)
"""

from ._compiler import CompileError, compile
from ._loader import load
from ._model import Model, TensorInfo
from ._runtime import VERSION

__all__ = ["CompileError", "Model", "TensorInfo", "__version__", "compile", "load"]
__version__ = VERSION
