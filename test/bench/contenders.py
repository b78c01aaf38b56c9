"""Tenon and its peers behind one interface. Each is set up once, and called its fastest way."""

import ctypes
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from measure import Call

SOURCE = Path(__file__).resolve().parent.parent.parent
BUILD = Path(os.environ.get("TENON_BUILD_DIR") or SOURCE / "build")
TOOL = BUILD / "bin" / "tenon"
HERE = Path(__file__).resolve().parent

# What a call costs with next to nothing to do.
EMPTY_GRAPH = """<ir_version: 9, opset_import: ["" : 18]>
empty (float[1] x) => (float[1] y) { y = Neg (x) }"""


@dataclass
class Problem:
    path: Path
    inputs: dict[str, np.ndarray]
    expected: list[np.ndarray]
    threads: int = 1
    # Values for the model's named dimensions, which every contender may then take to be fixed.
    dims: dict[str, int] = field(default_factory=dict)


@dataclass
class Contender:
    call: Call
    results: Callable[[], Sequence[np.ndarray]]


def aligned_like(array: np.ndarray) -> np.ndarray:
    """An uninitialized array on a cache line, as inference libraries allocate them."""
    memory = np.empty(array.nbytes + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)


def make_problem(path: Path, inputs: dict[str, np.ndarray], threads: int = 1) -> Problem:
    """ONNX Runtime's results are those that every contender must match."""
    aligned = {name: aligned_like(array) for name, array in inputs.items()}
    for name, array in inputs.items():
        aligned[name][...] = array
    return Problem(path, aligned, open_session(path, 1).run(None, aligned), threads)


def matches(found: np.ndarray, expected: np.ndarray, tolerance: float = 1e-3) -> bool:
    """Floats may differ by `tolerance` times the largest expected magnitude."""
    if expected.dtype.kind != "f" or expected.size == 0:
        return np.array_equal(found, expected)
    limit = tolerance * float(np.abs(expected).max())
    return found.shape == expected.shape and bool(np.abs(found - expected).max() <= limit)


def is_right(contender: Contender, problem: Problem, tolerance: float = 1e-3) -> bool:
    contender.call()
    pairs = zip(contender.results(), problem.expected, strict=True)
    return all(matches(found, expected, tolerance) for found, expected in pairs)


def check(name: str, contender: Contender, problem: Problem, tolerance: float = 1e-3) -> None:
    if not is_right(contender, problem, tolerance):
        raise SystemExit(f"{name} gives a wrong result for {problem.path.name}")


def compile_command(problem: Problem, output: Path, *flags: str, cpu: str = "native") -> list[str]:
    dims = [f"--dim={name}={extent}" for name, extent in problem.dims.items()]
    return [str(TOOL), "compile", str(problem.path), f"-o={output}", f"--cpu={cpu}", *dims, *flags]


def link_with_model(folder: Path, output: Path, *arguments: str | Path) -> None:
    """Builds C sources with the runtime and the model.o and model.h in `folder`."""
    includes = [f"-I{path}" for path in (folder, SOURCE / "runtime" / "include")]
    code: list[str | Path] = [
        folder / "model.o",
        BUILD / "lib" / "libtenon_runtime.a",
        "-pthread",
        "-lm",
    ]
    subprocess.run(["cc", "-O2", *includes, *arguments, *code, "-o", output], check=True)


def build_library(problem: Problem, path: Path, *flags: str, cpu: str = "native") -> Any:
    """Links the model with the runtime, and gives its description."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(compile_command(problem, folder / "model.o", *flags, cpu=cpu), check=True)
        link_with_model(folder, path, "-shared", "-fPIC", HERE / "contender.c")
    return json.loads(subprocess.check_output([TOOL, "inspect", path, "--json"]))


class LoadedLibrary:
    """What `build_library` has made, loaded once for any number of contenders."""

    def __init__(self, path: Path, description: Any):
        self.library, self.description = ctypes.CDLL(str(path)), description
        self.library.open_context.restype = ctypes.c_void_p
        self.library.count_largest.restype = ctypes.c_int64
        self.library.find_in_context.restype = ctypes.c_void_p
        self.library.stop_counting.restype = ctypes.c_int64

    def open(self, threads: int, variant: str | None = None) -> ctypes.c_void_p:
        """Null if this CPU cannot run the variant."""
        return ctypes.c_void_p(self.library.open_context(threads, variant and variant.encode()))

    def bind(self, context: ctypes.c_void_p, problem: Problem) -> Contender:
        """The typed entry point, on buffers that exist already."""
        declared = self.description["inputs"]
        inputs = [problem.inputs[tensor["name"]] for tensor in declared]
        extents = {
            name: extent
            for tensor, array in zip(declared, inputs, strict=True)
            for name, extent in zip(tensor["shape"], array.shape, strict=True)
        }
        dims = [ctypes.c_int64(extents[name]) for name in self.description["dims"]]
        buffers = {}
        for index, output in enumerate(self.description["outputs"]):
            like = problem.expected[index]
            if output.get("in_context"):
                continue
            if "largest_shape" in output:
                values = (ctypes.c_int64 * len(dims))(*dims)
                count = self.library.count_largest(context, values, index, len(problem.expected))
                like = np.empty(count, like.dtype)
            buffers[index] = aligned_like(like)
        arguments = (
            context,
            *dims,
            *(ctypes.c_void_p(array.ctypes.data) for array in [*inputs, *buffers.values()]),
        )

        def read(index: int, like: np.ndarray) -> np.ndarray:
            if index in buffers and "largest_shape" not in self.description["outputs"][index]:
                return buffers[index]
            return self.read_sized(context, index, like, buffers.get(index))

        run = self.library.model_run
        return Contender(
            lambda: run(*arguments), lambda: [read(*pair) for pair in enumerate(problem.expected)]
        )

    def read_sized(
        self, context: ctypes.c_void_p, index: int, like: np.ndarray, buffer: np.ndarray | None
    ) -> np.ndarray:
        """An output whose shape depends on data. Without a buffer, it is in the context."""
        shape = (ctypes.c_int64 * like.ndim)()
        self.library.tenon_context_output_shape(context, index, shape)
        result = np.empty(tuple(shape), like.dtype)
        if buffer is None:
            source = self.library.find_in_context(context, index)
        else:
            source = buffer.ctypes.data
        ctypes.memmove(result.ctypes.data, source, result.nbytes)
        return result

    def count_flops(self, problem: Problem) -> int:
        """Of the steps that one call takes."""
        context = self.open(1)
        contender = self.bind(context, problem)
        self.library.start_counting(context)
        contender.call()
        return self.library.stop_counting(context)


class CompiledModel(LoadedLibrary):
    def __init__(self, problem: Problem, *flags: str, cpu: str = "native"):
        with tempfile.TemporaryDirectory() as name:
            path = Path(name) / "model.so"
            super().__init__(path, build_library(problem, path, *flags, cpu=cpu))


def tenon(problem: Problem) -> Contender:
    model = CompiledModel(problem)
    return model.bind(model.open(problem.threads), problem)


def open_session(
    path: Path, threads: int, dims: dict[str, int] | None = None
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    for name, extent in (dims or {}).items():
        options.add_free_dimension_override_by_name(name, extent)
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def onnx_runtime(problem: Problem) -> Contender:
    """With every optimization, and inputs and outputs bound in advance."""
    try:
        session = open_session(problem.path, problem.threads, problem.dims)
    except onnxruntime.capi.onnxruntime_pybind11_state.Fail:
        # It trips over some branches that fixed dimensions let it inline.
        session = open_session(problem.path, problem.threads)
    binding = session.io_binding()
    outputs = [aligned_like(array) for array in problem.expected]
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy
    for name, array in problem.inputs.items():
        binding.bind_ortvalue_input(name, wrap(array))
    for output, array in zip(session.get_outputs(), outputs, strict=True):
        binding.bind_ortvalue_output(output.name, wrap(array))
    return Contender(lambda: session.run_with_iobinding(binding), lambda: outputs)


def memcpy(problem: Problem) -> Call:
    """A copy that moves as many bytes, read and written, as the problem's tensors hold."""
    size = sum(array.nbytes for array in [*problem.inputs.values(), *problem.expected]) // 2
    source, target = (aligned_like(np.empty(size, np.uint8)) for _ in range(2))
    source.fill(1)
    arguments = (ctypes.c_void_p(target.ctypes.data), ctypes.c_void_p(source.ctypes.data), size)
    copy = ctypes.CDLL(None).memcpy
    return lambda: (copy(*arguments), source, target)
