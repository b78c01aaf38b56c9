"""Times the models of this bundle beside ONNX Runtime, on more and more threads.

Needs NumPy and ONNX Runtime. docs/performance.md in Tenon's source has the method.
"""

import argparse
import ctypes
import json
import os
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import contenders
import numpy as np
import onnxruntime
from measure import format_seconds, median_seconds, print_header, print_row

HERE = Path(__file__).resolve().parent


def time_steps(model: contenders.LoadedLibrary, problem: contenders.Problem) -> np.ndarray:
    """The median seconds of each step in a call."""
    context = model.open(problem.threads)
    call = model.bind(context, problem).call
    samples = np.zeros((9, len(model.description["steps"])), np.int64)
    for totals in samples:
        model.library.start_timing(context, ctypes.c_void_p(totals.ctypes.data))
        call()
    model.library.stop_counting(context)
    return np.median(samples, 0) / 1e9


def print_losses(model: contenders.LoadedLibrary, problem: contenders.Problem, most: int) -> None:
    """The kernels that lose most against a perfect division. A profiled loop takes turns."""
    alone, shared = (time_steps(model, replace(problem, threads=count)) for count in (1, most))
    kinds = [
        f"{' '.join(step['ops'][:4])} to {step['shape']} {step['scope']}"
        for step in model.description["steps"]
    ]
    members = {kind: np.array(kinds) == kind for kind in kinds}
    losses = Counter({kind: (shared - alone / most)[own].sum() for kind, own in members.items()})
    print(f"\n{problem.path.stem}, profiled: {alone.sum() / shared.sum():.1f}x\n")
    print_header(["Kernel", "Steps", "1 thread", f"{most} threads", "Gain"])
    for kind, _ in losses.most_common(14):
        times = [seconds[members[kind]].sum() for seconds in (alone, shared)]
        gain = f"{times[0] / max(times[1], 1e-9):.1f}x"
        print_row([kind, kinds.count(kind), *map(format_seconds, times), gain])


def load(case: Any) -> tuple[contenders.LoadedLibrary, contenders.Problem]:
    name = case["name"]
    problem = contenders.make_problem(HERE / f"{name}.onnx", dict(np.load(HERE / f"{name}.npz")))
    model = contenders.LoadedLibrary(HERE / f"{name}.so", case["module"])
    return model, replace(problem, dims=case["dims"])


def print_gains(case: Any, counts: list[int], seconds: float) -> None:
    model, problem = load(case)
    calls = {}
    for count in counts:
        own = replace(problem, threads=count)
        engines = {"Tenon": model.bind(model.open(count), own), "ORT": contenders.onnx_runtime(own)}
        for engine, contender in engines.items():
            contenders.check(engine, contender, problem, case["tolerance"])
            calls[engine, count] = contender.call
    times = median_seconds(calls, seconds, rounds=3)
    for engine in "Tenon", "ORT":
        first = times[engine, counts[0]]
        gains = (f"{first / times[engine, count]:.2f}x" for count in counts[1:])
        last = times[engine, counts[-1]]
        print_row([case["name"], engine, format_seconds(first), *gains, format_seconds(last)])


def main() -> None:
    cpus = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    doublings = [1 << power for power in range(cpus.bit_length())]
    parser.add_argument("--threads", type=int, nargs="+", default=doublings)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each cell")
    parser.add_argument("--profile", action="store_true", help="also print what scales worst")
    options = parser.parse_args()
    cases, counts = json.loads((HERE / "manifest.json").read_text()), options.threads

    print(f"{cpus} CPUs, ONNX Runtime {onnxruntime.__version__}\n")
    gains = (f"Gain on {count}" for count in counts[1:])
    print_header(["Model", "Engine", f"Time on {counts[0]}", *gains, f"Time on {counts[-1]}"])
    for case in cases:
        print_gains(case, counts, options.seconds)
    for case in cases if options.profile else ():
        print_losses(*load(case), counts[-1])


if __name__ == "__main__":
    main()
