"""Compiles machine-learning models to native code, and calls them on arrays.

model = tenon.compile("model.onnx")
scores = model(image)
"""

from ._checkpoint import Checkpoint, OptimizerState, load_checkpoint, save_checkpoint
from ._compiler import CompileError, compile
from ._loader import load
from ._model import Model, TensorInfo
from ._runtime import VERSION

__all__ = [
    "Checkpoint",
    "CompileError",
    "Model",
    "OptimizerState",
    "TensorInfo",
    "__version__",
    "compile",
    "load",
    "load_checkpoint",
    "save_checkpoint",
]
__version__ = VERSION
