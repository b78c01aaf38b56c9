"""What the end-to-end tests share: running the tool, and building C programs with its output."""

import json
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

SOURCE = (Path(__file__).parent / "../../..").resolve()
BUILD = Path(os.environ.get("TENON_BUILD_DIR", SOURCE / "build")).resolve()
TOOL = BUILD / "bin" / "tenon"
RUNTIME = BUILD / "lib" / "libtenon_runtime.a"
INCLUDE = SOURCE / "runtime" / "include"
SHARED_MODELS = SOURCE.parent / "shared" / "models"
GOLDEN = SOURCE / "test" / "models" / "golden"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]

Process = subprocess.CompletedProcess[str]
Json = dict[str, Any]


def execute(*command: object, status: int = 0, **options: Any) -> Process:
    """Runs a program, which must exit with `status`, and gives the finished process."""
    words = [str(word) for word in command]
    process = subprocess.run(
        words, capture_output=True, text=True, errors="replace", check=False, **options
    )
    assert process.returncode == status, (
        f"{' '.join(words)} exited with {process.returncode}:\n{process.stdout}{process.stderr}"
    )
    return process


def tenon(*arguments: object, status: int = 0, **options: Any) -> Process:
    return execute(TOOL, *arguments, status=status, **options)


def inspect(model: object, *flags: object, **options: Any) -> Json:
    return json.loads(tenon("inspect", model, "--json", *flags, **options).stdout)


def convert(source: Path, target: Path) -> Path:
    tenon("convert", source, "-o", target)
    return target


def run_model(
    model: Path, inputs: Sequence[np.ndarray] | dict[str, np.ndarray], folder: Path, *flags: object
) -> list[np.ndarray]:
    """Runs a model or a NAME.so on a list or a dict of arrays, and gives the list of outputs."""
    folder = Path(folder)
    for stale in folder.glob("outputs/output_*.npy"):
        stale.unlink()
    named = inputs.items() if isinstance(inputs, dict) else ((None, array) for array in inputs)
    arguments = []
    for position, (name, array) in enumerate(named):
        path = folder / f"input_{position}.npy"
        np.save(path, array)
        arguments += ["--input", path if name is None else f"{name}={path}"]
    tenon("run", model, *arguments, "--output-dir", folder / "outputs", *flags)
    count = len(list(folder.glob("outputs/output_*.npy")))
    return [np.load(folder / "outputs" / f"output_{position}.npy") for position in range(count)]


def write_graph(
    path: Path,
    inputs: Mapping[str, tuple[str, Sequence[int | str]]],
    nodes: Sequence[Json],
    outputs: Sequence[str],
    constants: Iterable[Json] = (),
) -> Path:
    """Saves a graph in Tenon's JSON form. `inputs` maps each name to its type and shape."""
    graph = {
        "version": 1,
        "inputs": [
            {"name": name, "type": dtype, "shape": shape} for name, (dtype, shape) in inputs.items()
        ],
        "constants": list(constants),
        "nodes": nodes,
        "outputs": outputs,
    }
    path.write_text(json.dumps(graph, indent=1))
    return path


def node(op: str, inputs: Sequence[str], outputs: Sequence[str], **attributes: object) -> Json:
    """A node for `write_graph`. A string of names is split at its spaces."""
    inputs, outputs = (n.split() if isinstance(n, str) else n for n in (inputs, outputs))
    return {"op": op, "inputs": inputs, "outputs": outputs, **attributes}


def build_program(
    source: Path | str,
    objects: Sequence[Path],
    folder: Path,
    compiler: Sequence[str] = ("cc", "-std=c99"),
    flags: Sequence[str] = (),
) -> Path:
    """Builds a source file, or C text, against compiled models, whose headers are beside them."""
    if isinstance(source, str):
        (folder / "main.c").write_text(source)
        source = folder / "main.c"
    includes = [f"-I{path}" for path in [INCLUDE, *(Path(code).parent for code in objects)]]
    program = folder / "program"
    execute(
        *compiler, *STRICT, *includes, source, "-xnone", *objects, RUNTIME, *flags, "-o", program
    )
    return program


def list_seeds(count: int) -> range:
    """The seeds of a random test. TENON_SEEDS=FIRST:END asks for others."""
    first, end = os.environ.get("TENON_SEEDS", f"0:{count}").split(":")
    return range(int(first), int(end))
