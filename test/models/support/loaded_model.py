"""A compiled object, linked with the runtime into this process and called on NumPy views."""

import ctypes
import math
import mmap
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from enum import IntEnum
from pathlib import Path

import ml_dtypes
import numpy as np
from support import RUNTIME, execute, tenon

MAX_RANK = 8

# In the order of tenon_dtype.
TYPES = {
    "bool": np.dtype(bool),
    **{f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)},
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "complex64": np.dtype(np.complex64),
    "complex128": np.dtype(np.complex128),
}


class Status(IntEnum):
    OK = 0
    INVALID_ARGUMENT = 1
    TYPE_MISMATCH = 2
    SHAPE_MISMATCH = 3
    OVERLAP = 4
    INDEX_OUT_OF_RANGE = 5
    OUT_OF_MEMORY = 6
    UNSUPPORTED_CPU = 7
    DEVICE_ERROR = 20
    STATE_FULL = 21
    OPERATOR_FAILED = 22


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", c_void_p),
        ("dtype", c_int32),
        ("rank", c_int32),
        ("offset", c_int64),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
    ]


class Options(ctypes.Structure):
    _fields_ = [
        ("size", c_size_t),
        ("allocator", c_void_p * 2),
        ("executor", c_void_p * 3),
        ("cpu_variant", c_char_p),
    ]


class CallError(Exception):
    def __init__(self, status: int, message: str):
        super().__init__(f"{Status(status).name}: {message}")


def describe(arrays: Sequence[np.ndarray]) -> ctypes.Array[Tensor]:
    """Each view is given from its lowest address, so that a reversed one has an offset."""
    tensors = (Tensor * len(arrays))()
    for tensor, array in zip(tensors, arrays, strict=True):
        strides = [stride // array.itemsize for stride in array.strides]
        tensor.offset = sum(
            -stride * max(extent - 1, 0)
            for stride, extent in zip(strides, array.shape, strict=True)
            if stride < 0
        )
        tensor.data = array.ctypes.data - tensor.offset * array.itemsize
        tensor.dtype = list(TYPES.values()).index(array.dtype)
        tensor.rank = array.ndim
        tensor.shape[: array.ndim] = array.shape
        tensor.strides[: array.ndim] = strides
    return tensors


class LoadedModel:
    """Calls raise CallError for any status but success."""

    def __init__(self, model: Path, folder: Path, *flags: object, cpu: str = "native"):
        tenon("compile", model, "--cpu", cpu, "-o", folder / "model.o", *flags)
        # The loader would hand back an earlier library of the same path.
        path = folder / f"model_{len(list(folder.glob('*.so')))}.so"
        runtime = ["-Wl,--whole-archive", RUNTIME, "-Wl,--no-whole-archive"]
        if "--device" in flags:
            runtime.append(RUNTIME.with_name(f"libtenon_{flags[flags.index('--device') + 1]}.a"))
        # Otherwise a runtime that another test has loaded globally would stand in for this one.
        runtime.append("-Wl,-Bsymbolic")
        execute("cc", "-shared", folder / "model.o", *runtime, "-lm", "-o", path)
        self.library = ctypes.CDLL(str(path))
        self.library.tenon_context_error.restype = c_char_p
        self.module = byref(c_int32.in_dll(self.library, "model_module"))
        self.context = c_void_p()
        assert self.use_variant(None)

    def use_variant(self, name: str | None) -> bool:
        """Whether this CPU can run it."""
        options = Options(ctypes.sizeof(Options), cpu_variant=name.encode() if name else None)
        context = c_void_p()
        if self.library.tenon_context_create(self.module, byref(options), byref(context)):
            return False
        self.library.tenon_context_destroy(self.context)
        self.context = context
        return True

    def check(self, status: int) -> None:
        if status:
            raise CallError(status, self.library.tenon_context_error(self.context).decode())

    def call(self, inputs: Sequence[np.ndarray], outputs: Sequence[np.ndarray]) -> None:
        self.check(
            self.library.tenon_call(
                self.context, describe(inputs), len(inputs), describe(outputs), len(outputs)
            )
        )

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Allocates the outputs, each against a guard page."""
        tensors = (Tensor * self.library.tenon_module_output_count(self.module))()
        self.check(
            self.library.tenon_infer_outputs(
                self.context, describe(inputs), len(inputs), tensors, len(tensors)
            )
        )
        types = list(TYPES.values())
        outputs = [guarded(np.ones(t.shape[: t.rank], types[t.dtype])) for t in tensors]
        self.call(inputs, outputs)
        return [self.trim(index, output) for index, output in enumerate(outputs)]

    def trim(self, index: int, output: np.ndarray) -> np.ndarray:
        """The part of an output's buffer that the last call filled, in its real shape."""
        view = Tensor()
        if self.library.tenon_context_get_output(self.context, index, byref(view)) == 0:
            real = view.shape[: view.rank]
            data = ctypes.string_at(view.data, math.prod(real) * output.itemsize)
            return np.frombuffer(data, output.dtype).reshape(real)
        shape = (c_int64 * MAX_RANK)()
        self.check(self.library.tenon_context_output_shape(self.context, index, shape))
        extents = shape[: output.ndim]
        return output.reshape(-1)[: math.prod(extents)].reshape(extents)

    def reset(self) -> None:
        self.check(self.library.tenon_context_reset(self.context))

    def set_seed(self, seed: int, call: int = 0) -> None:
        numbers = c_uint64(seed), c_uint64(call)
        self.check(self.library.tenon_context_set_seed(self.context, *numbers))

    def get_state(self, index: int) -> np.ndarray:
        """A view of the context's memory."""
        tensor = Tensor()
        self.check(self.library.tenon_context_get_state(self.context, index, byref(tensor)))
        dtype = list(TYPES.values())[tensor.dtype]
        first = np.frombuffer((ctypes.c_char * dtype.itemsize).from_address(tensor.data), dtype)
        strides = [stride * dtype.itemsize for stride in tensor.strides[: tensor.rank]]
        return np.lib.stride_tricks.as_strided(first, tensor.shape[: tensor.rank], strides)

    def set_state(self, index: int, value: np.ndarray) -> None:
        self.check(self.library.tenon_context_set_state(self.context, index, describe([value])))


def guarded(array: np.ndarray, at_start: bool = False) -> np.ndarray:
    """A dense copy that ends, or starts, at a page that cannot be touched."""
    page = mmap.PAGESIZE
    span = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, span + 2 * page), np.uint8)
    for guard in (0, page + span):
        assert ctypes.CDLL(None).mprotect(c_void_p(memory.ctypes.data + guard), page, 0) == 0
    start = page if at_start else page + span - array.nbytes
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def sample(type_name: str, shape: Sequence[int], seed: int = 0) -> np.ndarray:
    """Small whole numbers, which every type holds exactly."""
    random = np.random.default_rng(seed)
    parts = random.integers(0, 2 if type_name == "bool" else 100, (2, *shape))
    values = parts[0] + 1j * parts[1] if type_name.startswith("complex") else parts[0]
    return np.asarray(values).astype(TYPES[type_name])
