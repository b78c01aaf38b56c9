"""Runs the `tenon` program, so that LLVM stays out of this process."""

import mmap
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
from ._orders import NextOrder, NoNextOrderError
from ._sources import save_evaluation, save_model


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


def run_tool(command: Sequence[str], folder: Path, directory: str | None = None) -> None:
    """`folder` is left out of messages."""
    process = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        cwd=directory,
    )
    if process.returncode:
        lines = process.stderr.replace(f"{folder}{os.sep}", "").splitlines()
        message = "\n".join(line.removeprefix("error: ") for line in lines)
        raise CompileError(message or f"the compiler ended with status {process.returncode}")


def map_file(path: Path) -> bytes | mmap.mmap:
    """The contents, which outlive the file's name and take no memory until they are read."""
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""


class Recipe:
    """Repeats a command of `compile` for a higher order. It keeps the files that were written for
    the command, since the module or the arrays that they came from may change."""

    def __init__(self, command: Sequence[str], folder: Path, order: int, threads: int) -> None:
        self.command, self.folder, self.order, self.threads = command, folder, order, threads
        files = (path for path in folder.rglob("*") if path.is_file())
        self.files = {path.relative_to(folder): map_file(path) for path in files}
        self.directory = os.getcwd()
        self.identity = self.identify()

    def identify(self) -> tuple[int, int] | None:
        """What changes with a model's file of the user's own."""
        path = Path(self.directory, self.command[-1])
        if path.parent == self.folder or not path.exists():
            return None
        return path.stat().st_size, path.stat().st_mtime_ns

    def offer(self, model: Model, rise: int = 1) -> Model:
        if model._gradient:
            model._next_order = NextOrder(lambda: self.offer(self.compile(rise), rise + 1))
        return model

    def compile(self, rise: int) -> Model:
        *flags, _, path = self.command
        if self.identify() != self.identity:
            raise NoNextOrderError(f"{path} has changed or gone since it was compiled")
        with tempfile.TemporaryDirectory(prefix="tenon-") as temporary:
            folder = Path(temporary)
            for name, contents in self.files.items():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_bytes(contents)
            code = folder / "higher.so"
            words = [*flags, f"-o={code}", f"--order={self.order + rise}", "--", path]
            command = [word.replace(str(self.folder), temporary) for word in words]
            try:
                run_tool(command, folder, self.directory)
            except CompileError as error:
                raise NoNextOrderError(str(error)) from None
            return load(code, threads=self.threads)


def compile(
    model: object,
    example_inputs: object = None,
    *,
    dynamic_shapes: object = None,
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
    derivatives: str | Sequence[str] = (),
    order: int = 1,
    eval: object = None,
    memory_budget: int | str | None = None,
    device: Literal["cpu", "opencl", "webgpu"] = "cpu",
    flags: Sequence[str] = (),
    library: PathLike | None = None,
    threads: int = 0,
    seed: int = 0,
) -> Model:
    """Compiles a model and loads the result.

    Args:
        model: A path, the bytes of a file, an onnx.ModelProto, a torch.nn.Module or a
            torch.export.ExportedProgram.
        example_inputs: What a module is traced with: a tuple, a mapping of keywords, or a tensor.
        dynamic_shapes: Which of their extents may change, as for torch.export.export.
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
        derivatives: Inputs and weights. For each, the gradient of the first output's sum is a
            further output.
        order: With 2, the model is its own backward pass; see `Model.set_next_order`.
        eval: The same network in its mode for evaluation, which a plain call then runs. It is
            given as `model` is, or for a torch.nn.Module may be True.
        memory_budget: The most memory besides weights, in bytes or as text such as "300M". With
            `grad`, what does not fit is computed again.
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
        path = save_model(model, example_inputs, dynamic_shapes, folder)
        code = library or folder / f"{path.stem}.so"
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
        command += [f"--operators={file}" for file in as_paths(operators)]
        command += [f"--link={file}" for file in as_paths(link)]
        command += [f"--grad={name}" for name in as_list(grad)]
        command += [f"--state-type={state_type}"] if state_type != "f32" else []
        command += [f"--loss={loss}"] if loss else []
        command += [f"--derivative={name}" for name in as_list(derivatives)]
        command += [f"--order={order}"] if order != 1 else []
        if eval is not None and eval is not False:
            second = save_evaluation(eval, model, example_inputs, dynamic_shapes, folder / "eval")
            command.append(f"--eval={second}")
        command += [f"--memory-budget={memory_budget}"] if memory_budget is not None else []
        command += [*flags, "--", os.fspath(path)]
        recipe = Recipe(command, folder, order, threads)
        run_tool(command, folder)
        return recipe.offer(load(code, threads=threads, seed=seed))
