"""Whole networks at batch 1 beside ONNX Runtime, and how long each takes to compile."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import contenders
import numpy as np
from measure import format_seconds, median_seconds, print_header, print_row

sys.path.append(str(contenders.SOURCE / "test" / "models"))
import pretrained  # noqa: E402


def time_compile(path: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(
            [contenders.TOOL, "compile", path, "-o", f"{folder}/model.o", "--cpu", "native"],
            check=True,
        )
        return time.perf_counter() - start


def load(name: str) -> tuple[Path, dict[str, np.ndarray]]:
    if name in pretrained.MODELS:
        return pretrained.fetch(name), pretrained.MODELS[name].sample_inputs()
    random = np.random.default_rng(0)
    declared = contenders.open_session(Path(name), 1).get_inputs()
    return Path(name).resolve(), {i.name: random.random(i.shape, np.float32) for i in declared}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench networks", description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=list(pretrained.MODELS),
        help=f"{', '.join(pretrained.MODELS)}, or an ONNX file with f32 inputs of fixed shapes",
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1.5, help="for each engine and row")
    options = parser.parse_args(argv)

    print_header(["Model", "Threads", "Tenon", "ORT", "vs ORT", "Compile"])
    for name in options.models:
        path, inputs = load(name)
        compile_time = f"{time_compile(path):.1f} s"
        for threads in options.threads:
            problem = contenders.make_problem(path, inputs, threads)
            engines = {"Tenon": contenders.tenon(problem), "ORT": contenders.onnx_runtime(problem)}
            for engine, contender in engines.items():
                contenders.check(engine, contender, problem)
            calls = {engine: contender.call for engine, contender in engines.items()}
            times = median_seconds(calls, options.seconds, pause=0.15 if threads > 1 else 0)
            speedup = f"{times['ORT'] / times['Tenon']:.2f}x"
            print_row(
                [path.stem, threads, *map(format_seconds, times.values()), speedup, compile_time]
            )
