"""A compiled object on a tape of tenon/grad.h, in this process, called on NumPy arrays."""

import ctypes
import itertools
import math
from ctypes import POINTER, byref, c_char_p, c_double, c_int32, c_int64, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from loaded_model import TYPES, Tensor, describe
from support import RUNTIME, execute, tenon

NEEDS_GRADIENT = 1
NUMBERS = itertools.count()


class TapeError(Exception):
    pass


class ParameterInfo(ctypes.Structure):
    _fields_ = [("id", c_uint64), ("scope", c_char_p), ("name", c_char_p), ("is_buffer", c_int32)]


def link_for_training(model: Path, folder: Path, *flags: object) -> ctypes.CDLL:
    tenon("compile", model, "--cpu=native", "-o", folder / "model.o", *flags)
    # The loader would hand back an earlier library of the same path.
    path = folder / f"tape_{next(NUMBERS)}.so"
    libraries = [RUNTIME.with_name("libtenon_grad.a"), RUNTIME]
    libraries = ["-Wl,--whole-archive", *libraries, "-Wl,--no-whole-archive"]
    if "--device" in flags:
        libraries.append(RUNTIME.with_name(f"libtenon_{flags[flags.index('--device') + 1]}.a"))
    execute("cc", "-shared", folder / "model.o", *libraries, "-lm", "-o", path)
    library = ctypes.CDLL(str(path))
    library.tenon_tape_error.restype = c_char_p
    library.tenon_tape_parameter.restype = POINTER(ParameterInfo)
    return library


class Tape:
    """A tape with one model. A variable is its handle, and any status but success raises."""

    def __init__(self, library: ctypes.CDLL, options: Any = None):
        self.library, self.tape, self.model = library, c_void_p(), c_void_p()
        assert library.tenon_tape_create(options, byref(self.tape)) == 0
        module = byref(c_int32.in_dll(library, "model_module"))
        self.do("model_create", self.tape, module, None, byref(self.model))

    def do(self, function: str, *arguments: object) -> None:
        if getattr(self.library, f"tenon_{function}")(*arguments):
            raise TapeError(self.library.tenon_tape_error(self.tape).decode())

    def create(self, value: np.ndarray, flags: int = 0) -> c_uint64:
        variable = c_uint64()
        self.do("variable_create", self.tape, describe([value]), flags, byref(variable))
        return variable

    def read(self, variable: c_uint64, part: str = "value") -> np.ndarray:
        view = Tensor()
        self.do(f"variable_{part}", self.tape, variable, byref(view))
        shape, dtype = view.shape[: view.rank], list(TYPES.values())[view.dtype]
        data = ctypes.string_at(view.data, math.prod(shape) * dtype.itemsize)
        return np.frombuffer(data, dtype).reshape(shape)

    def call(self, *inputs: np.ndarray | c_uint64, outputs: int = 1) -> list[c_uint64]:
        given = [x if isinstance(x, c_uint64) else self.create(x) for x in inputs]
        results = (c_uint64 * outputs)()
        handles = (c_uint64 * len(given))(*given)
        self.do("model_call", self.model, handles, len(given), results, outputs)
        return [c_uint64(handle) for handle in results]

    def backward(self, *results: c_uint64) -> None:
        self.do("tape_backward", self.tape, (c_uint64 * len(results))(*results), None, len(results))

    def reset(self) -> None:
        self.library.tenon_tape_reset(self.tape)

    def step(self, rate: float, momentum: float = 0) -> None:
        """One of SGD, after which the tape is ready for the next."""
        self.do("sgd_step", self.tape, None, 0, (c_double * 4)(rate, momentum))
        self.library.tenon_tape_zero_gradients(self.tape)
        self.reset()

    def list_parameters(self) -> dict[str, ParameterInfo]:
        count = self.library.tenon_tape_parameter_count(self.tape)
        found = [self.library.tenon_tape_parameter(self.tape, k).contents for k in range(count)]
        return {info.name.decode(): info for info in found}

    def parameter(self, name: str) -> c_uint64:
        variable = c_uint64()
        self.do("model_parameter", self.model, name.encode(), byref(variable))
        return variable

    def values(self) -> dict[str, np.ndarray]:
        return {name: self.read(self.parameter(name)) for name in self.list_parameters()}

    def gradients(self) -> dict[str, np.ndarray]:
        names = [name for name, info in self.list_parameters().items() if not info.is_buffer]
        return {name: self.read(self.parameter(name), "gradient") for name in names}

    def assign(self, name: str, value: np.ndarray) -> None:
        self.do("parameter_assign", self.tape, self.parameter(name), describe([value]))

    def get_state(self, name: str) -> c_uint64:
        variable = c_uint64()
        self.do("model_get_state", self.model, name.encode(), byref(variable))
        return variable

    def set_state(self, name: str, variable: c_uint64) -> None:
        self.do("model_set_state", self.model, name.encode(), variable)

    def set_training(self, on: bool) -> None:
        self.do("model_set_training", self.model, int(on))

    def save(self, path: Path) -> None:
        self.do("checkpoint_save", self.tape, bytes(path), c_int64(0))

    def load(self, path: Path) -> None:
        self.do("checkpoint_load", self.tape, bytes(path), None)
