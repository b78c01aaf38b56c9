"""Models that were compiled to shared libraries for a GPU, called in this process.

Once link_runtime() has made its library, this needs neither the build nor LLVM.
"""

import ctypes
import math
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import numpy as np
from loaded_model import MAX_RANK, TYPES, Options, Tensor, describe
from support import BUILD, execute


class DeviceError(Exception):
    pass


class Allocator(ctypes.Structure):
    _fields_ = [("self", c_void_p), ("call", c_void_p)]


class DeviceInfo(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("driver", c_char_p), ("is_gpu", c_int32)]


class Weights(ctypes.Structure):
    _fields_ = [("module", c_void_p), ("error", c_char_p), ("reserved", c_int64 * 30)]


class Step(ctypes.Structure):
    _fields_ = [
        ("name", c_char_p),
        ("index", c_int32),
        *((name, c_int64) for name in ("start_ns", "duration_ns", "flops", "bytes")),
    ]


class DeviceContextOptions(Options):
    _fields_ = [("device", c_void_p)]


def link_runtime(path: Path) -> Path:
    """The runtime with both backends, whose archives have their shared code in common."""
    archives = [BUILD / "lib" / f"libtenon_{name}.a" for name in ("runtime", "opencl", "webgpu")]
    whole = ["-Wl,--whole-archive,--allow-multiple-definition", *archives, "-Wl,--no-whole-archive"]
    execute("cc", "-shared", *whole, "-pthread", "-ldl", "-o", path)
    return path


class Device:
    def __init__(self, runtime: Path, backend: str):
        self.api = api = ctypes.CDLL(str(runtime.resolve()), ctypes.RTLD_GLOBAL)
        api.tenon_device_error.restype = api.tenon_context_error.restype = c_char_p
        api.tenon_device_describe.restype = ctypes.POINTER(DeviceInfo)
        api.tenon_device_allocator.restype = Allocator
        api.tenon_tensor_size.restype = c_int64
        find_backend = getattr(api, f"tenon_{backend}_backend")
        find_backend.restype = c_void_p
        self.handle = c_void_p()
        self.check(api.tenon_device_open(c_void_p(find_backend()), None, byref(self.handle)))
        self.allocator = api.tenon_device_allocator(self.handle)
        info = api.tenon_device_describe(self.handle).contents
        self.description = f"{info.name.decode()} ({info.driver.decode()})"
        self.is_gpu = bool(info.is_gpu)

    def check(self, status: int) -> None:
        if status:
            raise DeviceError(self.api.tenon_device_error().decode(errors="replace"))

    def copy(self, to: int, source: int, size: int) -> None:
        pointers = c_void_p(to), c_void_p(source)
        self.check(self.api.tenon_device_copy(self.handle, *pointers, c_size_t(size)))

    def upload(self, arrays: Sequence[np.ndarray]) -> ctypes.Array[Tensor]:
        """Dense tensors on the device, which the caller frees."""
        tensors = describe(arrays)
        for tensor, array in zip(tensors, arrays, strict=True):
            self.check(self.api.tenon_tensor_allocate(byref(tensor), byref(self.allocator)))
            dense = np.ascontiguousarray(array)
            self.copy(tensor.data, dense.ctypes.data, dense.nbytes)
        return tensors

    def download(self, tensors: ctypes.Array[Tensor]) -> list[np.ndarray]:
        arrays = make_arrays(tensors)
        for tensor, array in zip(tensors, arrays, strict=True):
            self.copy(array.ctypes.data, tensor.data, array.nbytes)
        return arrays

    def free(self, tensors: ctypes.Array[Tensor]) -> None:
        for tensor in tensors:
            self.api.tenon_tensor_free(byref(tensor), byref(self.allocator))


def make_arrays(tensors: ctypes.Array[Tensor]) -> list[np.ndarray]:
    """All bits are set, so that an element that is never written shows."""
    types = list(TYPES.values())
    arrays = [np.empty(tensor.shape[: tensor.rank], types[tensor.dtype]) for tensor in tensors]
    for array in arrays:
        array.reshape(-1).view(np.uint8).fill(0xFF)
    return arrays


class DeviceModel:
    """`library` was compiled with `--name model`. Failures raise DeviceError."""

    def __init__(self, device: Device, library: Path, weights: Path | None = None):
        self.api = api = device.api
        loaded = ctypes.CDLL(str(library.resolve()))
        self.module = c_void_p(ctypes.addressof(c_int32.in_dll(loaded, "model_module")))
        self.weights = Weights()
        if weights:
            if api.tenon_weights_open(byref(self.weights), self.module, bytes(weights)):
                raise DeviceError(self.weights.error.decode())
            self.module = c_void_p(self.weights.module)
        options = DeviceContextOptions(ctypes.sizeof(DeviceContextOptions), device=device.handle)
        self.context = c_void_p()
        device.check(api.tenon_context_create(self.module, byref(options), byref(self.context)))

    def close(self) -> None:
        self.api.tenon_context_destroy(self.context)
        self.api.tenon_weights_close(byref(self.weights))

    def check(self, status: int) -> None:
        if status:
            raise DeviceError(self.api.tenon_context_error(self.context).decode(errors="replace"))

    def make_outputs(self, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        tensors = (Tensor * self.api.tenon_module_output_count(self.module))()
        self.check(
            self.api.tenon_infer_outputs(
                self.context, describe(inputs), len(inputs), tensors, len(tensors)
            )
        )
        return make_arrays(tensors)

    def call(self, inputs: ctypes.Array[Tensor], outputs: ctypes.Array[Tensor]) -> None:
        self.check(self.api.tenon_call(self.context, inputs, len(inputs), outputs, len(outputs)))

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        outputs = self.make_outputs(inputs)
        self.call(describe(inputs), describe(outputs))
        for position, largest in enumerate(outputs):
            view = Tensor()
            if self.api.tenon_context_get_output(self.context, position, byref(view)) == 0:
                real = view.shape[: view.rank]
                data = ctypes.string_at(view.data, math.prod(real) * largest.itemsize)
                outputs[position] = np.frombuffer(data, largest.dtype).reshape(real)
                continue
            shape = (c_int64 * MAX_RANK)()
            self.check(self.api.tenon_context_output_shape(self.context, position, shape))
            real = shape[: largest.ndim]
            outputs[position] = largest.ravel()[: math.prod(real)].reshape(real)
        return outputs

    def profile(self, inputs: ctypes.Array[Tensor], outputs: ctypes.Array[Tensor]) -> list[Step]:
        steps = []
        callback = ctypes.CFUNCTYPE(None, c_void_p, ctypes.POINTER(Step))(
            lambda _, step: steps.append(Step.from_buffer_copy(step.contents))
        )
        self.api.tenon_context_profile(self.context, callback, None)
        try:
            self.call(inputs, outputs)
        finally:
            self.api.tenon_context_profile(self.context, None, None)
        return steps
