"""What a network costs besides its calls: to compile, and for a new process to get a result."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import contenders
import numpy as np
import onnx
import onnxruntime
from contenders import Problem

HERE = Path(__file__).parent
ROUNDS = 5


@dataclass
class Cost:
    seconds: float
    peak_bytes: int


@dataclass
class Footprint:
    model_bytes: int
    compilation: Cost
    first_result: dict[str, Cost]


def measure_process(command: list[str], folder: Path) -> Cost:
    """A child of this process would inherit its peak memory, so a small one stands between."""
    report = folder / "peak.txt"
    start = time.perf_counter()
    subprocess.run(["time", "-f%M", f"-o{report}", *command], check=True, stdout=subprocess.DEVNULL)
    return Cost(time.perf_counter() - start, 1024 * int(report.read_text()))


def write_problem(problem: Problem, folder: Path) -> None:
    graph = onnx.load(problem.path, load_external_data=False).graph
    outputs = zip((value.name for value in graph.output), problem.expected, strict=True)
    rows = [
        f"{{{json.dumps(name)}, {onnx.helper.np_dtype_to_tensor_dtype(array.dtype)}, "
        f"{array.nbytes}, {array.ndim}, {{{', '.join(map(str, array.shape or [0]))}}}}}"
        for name, array in [*problem.inputs.items(), *outputs]
    ]
    (folder / "inputs").write_bytes(b"".join(array.tobytes() for array in problem.inputs.values()))
    (folder / "problem.h").write_text(
        f"#define MODEL_FILE {json.dumps(str(problem.path))}\n"
        f"#define INPUT_FILE {json.dumps(str(folder / 'inputs'))}\n"
        f"enum {{ INPUT_COUNT = {len(problem.inputs)}, OUTPUT_COUNT = {len(graph.output)} }};\n"
        f"static const Tensor TENSORS[] = {{{', '.join(rows)}}};\n"
    )


def build_programs(folder: Path) -> dict[str, Path]:
    programs = {"Tenon": folder / "with_tenon", "ORT": folder / "with_ort"}
    main = HERE / "first_result.c"
    contenders.link_with_model(folder, programs["Tenon"], main, HERE / "first_result_tenon.c")
    # The package has the library under its full version, but not under the name that it asks for.
    library = folder / "libonnxruntime.so.1"
    library.symlink_to(next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")))
    sources = [main, HERE / "first_result_ort.c", library]
    flags = ["-O2", f"-I{folder}", f"-Wl,-rpath,{folder}"]
    subprocess.run(["cc", *flags, *sources, "-o", programs["ORT"]], check=True)
    return programs


def time_first_result(program: Path, expected: np.ndarray) -> float:
    start = time.perf_counter()
    with subprocess.Popen([program], stdout=subprocess.PIPE) as process:
        assert process.stdout
        result = process.stdout.read(expected.nbytes)
        seconds = time.perf_counter() - start
    found = np.frombuffer(result, expected.dtype)
    if not contenders.matches(found, expected.ravel()):
        raise SystemExit(f"{program.name} gives a wrong result")
    return seconds


def size_with_external_data(path: Path) -> int:
    return sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*"))


def measure_footprint(problem: Problem, starts: bool) -> Footprint:
    """Files are in the page cache, as they are for a program that starts often."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compilation = measure_process(
            contenders.compile_command(problem, folder / "model.o"), folder
        )
        footprint = Footprint(size_with_external_data(problem.path), compilation, {})
        if not starts:
            return footprint
        write_problem(problem, folder)
        programs = build_programs(folder)
        os.sync()  # Writing the new files back would disturb the timing.
        peaks = {name: measure_process([str(path)], folder) for name, path in programs.items()}
        rounds = [
            {name: time_first_result(path, problem.expected[0]) for name, path in programs.items()}
            for _ in range(ROUNDS)
        ]
        for name, peak in peaks.items():
            seconds = statistics.median(times[name] for times in rounds)
            footprint.first_result[name] = Cost(seconds, peak.peak_bytes)
        return footprint
