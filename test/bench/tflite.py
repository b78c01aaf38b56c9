"""TFLite models at batch 1 beside LiteRT with XNNPACK."""

import argparse
import statistics
import sys
from pathlib import Path

import contenders
from ai_edge_litert.interpreter import Interpreter
from measure import format_seconds, median_seconds, print_header, print_row

sys.path.append(str(contenders.SOURCE / "test" / "models" / "support"))
import tflite_support  # noqa: E402


def make_problem(path: Path, threads: int) -> contenders.Problem:
    """With the results of LiteRT's reference kernels."""
    inputs = {}
    details = tflite_support.open_litert(path).get_input_details()
    for detail, array in zip(details, tflite_support.sample_inputs(path), strict=True):
        inputs[detail["name"]] = contenders.aligned_like(array)
        inputs[detail["name"]][...] = array
    expected = tflite_support.run_litert(path, list(inputs.values()))
    return contenders.Problem(path, inputs, expected, threads)


def litert(problem: contenders.Problem) -> Interpreter:
    """The default interpreter, which hands what it can to XNNPACK. Its inputs stay in place."""
    interpreter = Interpreter(str(problem.path), num_threads=problem.threads)
    inputs = list(problem.inputs.values())
    tflite_support.prepare(interpreter, inputs)
    tflite_support.invoke(interpreter, inputs)
    return interpreter


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench tflite", description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help=".tflite files")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1.0, help="for each engine and row")
    options = parser.parse_args(argv)

    print_header(["Model", "Threads", "Tenon", "LiteRT", "vs LiteRT"])
    for threads in options.threads:
        speedups = []
        for path in options.models:
            problem = make_problem(path.resolve(), threads)
            tenon = contenders.tenon(problem)
            tenon.call()
            # XNNPACK rounds in its own way, so only Tenon is held to the reference kernels.
            tflite_support.assert_matches(tenon.results(), problem.expected, 1e-3, steps=1)
            calls = {"Tenon": tenon.call, "LiteRT": litert(problem).invoke}
            times = median_seconds(calls, options.seconds)
            speedups.append(times["LiteRT"] / times["Tenon"])
            cells = map(format_seconds, times.values())
            print_row([path.stem, threads, *cells, f"{speedups[-1]:.2f}x"])
        print_row(
            ["geometric mean", threads, "", "", f"{statistics.geometric_mean(speedups):.2f}x"]
        )
