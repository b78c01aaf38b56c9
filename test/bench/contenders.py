"""Tenon and its peers behind one interface. Each is set up once, and called its fastest way."""

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from measure import Call

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TENON_BUILD_DIR") or SOURCE / "build")
TOOL = BUILD / "bin" / "tenon"

OPEN_CONTEXT = """
#include "model.h"
tenon_context *open_context(int threads) {
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  tenon_thread_pool *pool = NULL;
  if (threads > 1 && tenon_thread_pool_create(threads, NULL, &pool) == TENON_OK)
    options.executor = tenon_thread_pool_executor(pool);
  tenon_context *context = NULL;
  tenon_context_create(&model_module, &options, &context);
  return context;
}
"""


@dataclass
class Problem:
    path: Path
    inputs: dict[str, np.ndarray]
    expected: list[np.ndarray]
    threads: int = 1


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


def check(name: str, contender: Contender, problem: Problem) -> None:
    contender.call()
    for found, expected in zip(contender.results(), problem.expected, strict=True):
        tolerance = 1e-3 * float(np.abs(expected).max()) if expected.dtype.kind == "f" else 0
        if found.shape != expected.shape or not np.abs(found - expected).max() <= tolerance:
            raise SystemExit(f"{name} gives a wrong result for {problem.path.name}")


def bind_onnx(problem: Problem) -> tuple[list[np.ndarray], list[int]]:
    """The inputs in the model's order, and the values of its named dimensions."""
    graph = onnx.load(problem.path).graph
    declared = [value for value in graph.input if value.name in problem.inputs]
    inputs = [problem.inputs[value.name] for value in declared]
    dims = {
        dim.dim_param: extent
        for value, array in zip(declared, inputs, strict=True)
        for dim, extent in zip(value.type.tensor_type.shape.dim, array.shape, strict=True)
        if dim.dim_param
    }
    return inputs, list(dims.values())


def tenon(problem: Problem, dims: list[int] | None = None) -> Contender:
    """The typed entry point of an object compiled for this CPU, its dimensions left dynamic. For a
    model that is not ONNX, `dims` has their values, and the inputs are in order."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "open.c").write_text(OPEN_CONTEXT)
        runtime, include = BUILD / "lib" / "libtenon_runtime.a", SOURCE / "runtime" / "include"
        commands: list[list[str | Path]] = [
            [TOOL, "compile", problem.path, "-o", "model.o", "--cpu", "native"],
            [
                "cc",
                "-shared",
                "-fPIC",
                "-I",
                include,
                "open.c",
                "model.o",
                runtime,
                "-pthread",
                "-o",
                "model.so",
            ],
        ]
        for command in commands:
            subprocess.run(command, cwd=folder, check=True)
        library = ctypes.CDLL(str(folder / "model.so"))

    inputs, dims = bind_onnx(problem) if dims is None else (list(problem.inputs.values()), dims)
    outputs = [aligned_like(array) for array in problem.expected]
    library.open_context.restype = ctypes.c_void_p
    arguments = (
        ctypes.c_void_p(library.open_context(problem.threads)),
        *map(ctypes.c_int64, dims),
        *(ctypes.c_void_p(array.ctypes.data) for array in inputs + outputs),
    )
    run = library.model_run
    return Contender(lambda: run(*arguments), lambda: outputs)


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def onnx_runtime(problem: Problem) -> Contender:
    """With every optimization, and inputs and outputs bound in advance."""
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
