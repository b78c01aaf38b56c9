"""Concat, split and elementwise graphs on one thread, beside other engines and a plain copy."""

import argparse
import os
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import contenders
import numpy as np
import onnx
from contenders import EMPTY_GRAPH, Contender, Problem
from measure import format_seconds, median_seconds, print_header, print_row

WORKLOADS = Path(__file__).parent / "workloads"
COMPILERS = ["XLA", "IREE"]

# Each case is a workload and values for its dynamic dimensions.
CASES: dict[str, tuple[str, dict[str, int]]] = {
    **{
        name: (name, {})
        for name in "box_decode box_iou dense_join lstm_gates rope swiglu rotate_points "
        "bgr_normalize odd_join half_gate int_butterfly".split()
    },
    "cache_append": ("cache_append", {"batch": 1, "past": 255, "fresh": 3}),
    **{
        f"join_columns_{left}_{right}": ("join_columns", {"rows": 1 << 15, "a": left, "b": right})
        for left, right in [(1, 1), (2, 2), (3, 3)]
    },
    **{f"place_points_{k}": ("place_points", {"rows": 1 << 16, "k": k}) for k in (2, 3)},
    "swap_halves_1KB": ("swap_halves", {"rows": 1}),
    "swap_halves_64KB": ("swap_halves", {"rows": 64}),
    "swap_halves_64MB": ("swap_halves", {"rows": 1 << 16}),
    "swap_halves_1GB": ("swap_halves", {"rows": 1 << 20}),
}

Engines = dict[str, Callable[[Problem], Contender]]


def load_problem(text: str, dims: dict[str, int], folder: Path) -> Problem:
    model = onnx.parser.parse_model(text)
    path = folder / f"{model.graph.name}.onnx"
    onnx.save(model, path)
    random = np.random.default_rng(0)
    inputs = {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [
            dims[dim.dim_param] if dim.dim_param else dim.dim_value for dim in tensor.shape.dim
        ]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        numbers = random.random(shape, np.float32) * 4 - 2
        inputs[value.name] = (numbers * 1000 if dtype.kind == "i" else numbers).astype(dtype)
    return contenders.make_problem(path, inputs)


def measure(problem: Problem, engines: Engines, seconds: float) -> dict[str, float]:
    # These own the memory that their calls point to.
    prepared = {name: engine(problem) for name, engine in engines.items()}
    for name, contender in prepared.items():
        contenders.check(name, contender, problem)
    calls = {name: contender.call for name, contender in prepared.items()}
    return median_seconds({**calls, "memcpy": contenders.memcpy(problem)}, seconds)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench elementwise", description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seconds", type=float, default=0.4, help="for each engine and case")
    parser.add_argument(
        "--peers", nargs="*", choices=COMPILERS, default=COMPILERS, help="beside ONNX Runtime"
    )
    options = parser.parse_args(argv)

    # XLA sizes its thread pool by the cores that it may use when it starts.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    engines: Engines = {"Tenon": contenders.tenon, "ORT": contenders.onnx_runtime}
    if options.peers:
        import compilers

        available = {"XLA": compilers.xla, "IREE": compilers.iree_cpu}
        engines |= {name: available[name] for name in options.peers}

    ratios: dict[str, list[float]] = {"ORT": [], "best compiler": []}
    print_header(["Graph", *engines, "memcpy", "vs ORT", "vs best compiler", "time / memcpy"])
    with tempfile.TemporaryDirectory() as folder:
        overhead = measure(load_problem(EMPTY_GRAPH, {}, Path(folder)), engines, 0.3)
        for case in options.cases:
            workload, dims = CASES[case]
            text = (WORKLOADS / f"{workload}.onnxtxt").read_text()
            times = measure(load_problem(text, dims, Path(folder)), engines, options.seconds)
            # Where the work drowns in the noise of the overhead, no ratio can be had.
            is_measurable = times["Tenon"] > 2 * overhead["Tenon"]
            if is_measurable:
                times = {name: seconds - overhead[name] for name, seconds in times.items()}
            compiler = min((times[name] for name in COMPILERS if name in times), default=0)
            speedups = [seconds / times["Tenon"] for seconds in (times["ORT"], compiler)]
            for values, speedup in zip(ratios.values(), speedups, strict=True):
                if is_measurable and speedup > 0:
                    values.append(speedup)
            print_row(
                [case if is_measurable else f"{case} (with call overhead)"]
                + [format_seconds(seconds) for seconds in times.values()]
                + [f"{speedup:.2f}x" if speedup > 0 else "" for speedup in speedups]
                + [f"{times['Tenon'] / times['memcpy']:.2f}"]
            )
    print()
    for name, values in ratios.items():
        if values:
            print(
                f"Against {name}: median {statistics.median(values):.2f}x, geometric mean "
                f"{statistics.geometric_mean(values):.2f}x, least {min(values):.2f}x."
            )
    print("Call overhead:", ", ".join(f"{n} {format_seconds(s)}" for n, s in overhead.items()))
