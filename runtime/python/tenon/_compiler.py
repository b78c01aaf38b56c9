"""Runs the `tenon` program, so that LLVM stays out of this process."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ._loader import PathLike, load
from ._model import Model


class CompileError(Exception):
    """The compiler refused a model or an option. The message is the compiler's own."""


def find_tool() -> str:
    """The program that was installed with this package, or else the one on PATH."""
    packages = Path(__file__).absolute().parents[1]
    folders = [packages / "bin"]  # pip install --target
    if packages.match("lib*/python*/*-packages"):
        folders.append(packages.parents[2] / "bin")
    tool = shutil.which("tenon", path=os.pathsep.join(map(str, folders))) or shutil.which("tenon")
    if not tool:
        raise CompileError(
            "this installation has no compiler; put the program `tenon` on PATH, or compile a "
            "NAME.so elsewhere and use tenon.load"
        )
    return tool


def as_list(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def as_paths(paths: PathLike | Sequence[PathLike]) -> list[str]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [os.fspath(path) for path in listed]


def save_constants(constants: Mapping[str, ArrayLike], folder: Path) -> Iterator[str]:
    for position, (name, value) in enumerate(constants.items()):
        path = folder / f"constant_{position}.npy"
        np.save(path, value, allow_pickle=False)
        yield f"--const={name}={path}"


def compile(
    model: PathLike | bytes,
    *,
    dims: Mapping[str, int] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    lengths: Mapping[str, int | None] | None = None,
    constants: Mapping[str, ArrayLike] | None = None,
    outputs: str | Sequence[str] = (),
    state: Mapping[str, str] | None = None,
    state_type: Literal["f32", "f16"] = "f32",
    max_dims: Mapping[str, int] | None = None,
    max_sizes: Mapping[str, int] | None = None,
    operators: PathLike | Sequence[PathLike] = (),
    link: PathLike | Sequence[PathLike] = (),
    grad: str | Sequence[str] = (),
    loss: Literal["mse", "cross-entropy"] | None = None,
    device: Literal["cpu", "opencl", "webgpu"] = "cpu",
    flags: Sequence[str] = (),
    library: PathLike | None = None,
    threads: int = 0,
    seed: int = 0,
) -> Model:
    """Compiles a model file, or the bytes of one, and loads the result.

    Args:
        dims: Fixes dynamic dimensions, such as {"batch": 1}.
        shapes: Fixes the shapes of inputs.
        lengths: Fixes the lengths of inputs that are sequences. None leaves an optional one out.
        constants: Makes inputs constants.
        outputs: Tensors to compute instead of the model's outputs. A name may have `*`, and a
            slice such as "logits[:, -1:]".
        state: Inputs that the model is to keep, and for each the output that is its next value.
        state_type: What states of float32 are stored as.
        max_dims: How far each dimension of a state may grow.
        max_sizes: Bounds for the extents of tensors that depend on data.
        operators: Files that define your own operators: ONNX functions, or JSON.
        link: Shared libraries with the C functions that those declare.
        grad: The inputs and weights to differentiate: names, globs or "@weights".
        loss: A loss to attach to the first output.
        device: Where the model runs. Its inputs and outputs are the CPU's arrays either way.
        flags: Any other flags of `tenon compile`.
        library: Keeps the code, as this NAME.so. It then runs on any CPU of this architecture,
            and is otherwise made for this machine's alone.
        threads: How many threads a call may use. 0 is one for each CPU.
        seed: Of the random numbers that the model draws.
    """
    if isinstance(flags, str):
        raise TypeError('flags is a list of words, such as ["--cpu", "portable"]')
    if library is not None and Path(library).suffix != ".so":
        raise ValueError(f"library is {os.fspath(library)}, but must end in .so")
    with tempfile.TemporaryDirectory(prefix="tenon-") as temporary:
        folder = Path(temporary)
        if isinstance(model, bytes):
            (folder / "model").write_bytes(model)
            model = folder / "model"
        code = library or folder / f"{Path(model).stem}.so"
        command = [find_tool(), "compile", f"-o={os.fspath(code)}"]
        if device != "cpu":
            command.append(f"--device={device}")
        elif not library:
            command.append("--cpu=native")
        limits = [("--max-dim", max_dims), ("--max-size", max_sizes)]
        for flag, pairs in [("--dim", dims), ("--state", state), *limits]:
            command += [f"{flag}={name}={value}" for name, value in (pairs or {}).items()]
        for name, shape in (shapes or {}).items():
            command.append(f"--shape={name}={'x'.join(map(str, shape))}")
        for name, length in (lengths or {}).items():
            command.append(f"--length={name}={'none' if length is None else length}")
        command += save_constants(constants or {}, folder)
        command += [f"--output-tensor={name}" for name in as_list(outputs)]
        command += [f"--operators={path}" for path in as_paths(operators)]
        command += [f"--link={path}" for path in as_paths(link)]
        command += [f"--grad={name}" for name in as_list(grad)]
        command += [f"--state-type={state_type}"] if state_type != "f32" else []
        command += [f"--loss={loss}"] if loss else []
        command += [*flags, "--", os.fspath(model)]
        process = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
        if process.returncode:
            lines = process.stderr.replace(f"{folder}{os.sep}", "").splitlines()
            message = "\n".join(line.removeprefix("error: ") for line in lines)
            raise CompileError(message or f"the compiler ended with status {process.returncode}")
        return load(code, threads=threads, seed=seed)
