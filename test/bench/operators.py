"""Single operators and small graphs at real sizes, static and dynamic, beside ONNX Runtime."""

import argparse
import fnmatch
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import contenders
import onnx
import sweep
from contenders import CompiledModel, Contender
from measure import format_seconds, median_seconds, print_header, print_row

SLOW = 0.8
# How much longer than its static form a dynamic one may take.
DYNAMIC_MARGIN = 1.1

Times = dict[str, float]


class Failure(Exception):
    pass


def measure(case: sweep.Case, options: argparse.Namespace, folder: Path) -> Times:
    tensors = sweep.make_tensors(case)
    inputs = {name: tensor.values for name, tensor in tensors.items() if tensor.axes is not None}
    paths = {"static": folder / "static.onnx"}
    if any(isinstance(axis, str) for tensor in tensors.values() for axis in tensor.axes or []):
        paths["dynamic"] = folder / "dynamic.onnx"
    for form, path in paths.items():
        onnx.save(sweep.make_model(case, tensors, form == "dynamic"), path)
    problem = contenders.make_problem(paths["static"], inputs, options.threads)

    engines: dict[str, Contender] = {"ORT": contenders.onnx_runtime(problem)}
    contexts = []
    try:
        for form, path in paths.items():
            model = CompiledModel(replace(problem, path=path), cpu=options.cpu)
            contexts.append((model, model.open(options.threads)))
            engine = engines[form] = model.bind(contexts[-1][1], problem)
            if engine.call() != 0 or not contenders.is_right(engine, problem, case.tolerance):
                raise Failure(f"the {form} form is wrong")
        calls = {name: engine.call for name, engine in engines.items()}
        clock = time.thread_time if options.cpu_time else time.perf_counter
        return median_seconds(calls, options.seconds, options.rounds, clock)
    except subprocess.CalledProcessError as error:
        raise Failure(f"the {form} form does not compile") from error
    finally:
        for model, context in contexts:
            model.library.tenon_context_destroy(context)


def list_ratios(ratios: Iterable[tuple[str, float]]) -> str:
    ordered = sorted(ratios, key=lambda pair: pair[1])
    return ", ".join(f"{name} {ratio:.2f}x" for name, ratio in ordered) or "none"


def summarize(results: dict[str, Times]) -> None:
    for form in "static", "dynamic":
        ratios = {
            name: times["ORT"] / times[form] for name, times in results.items() if form in times
        }
        if not ratios:
            continue
        mean = statistics.geometric_mean(ratios.values())
        share = statistics.mean(ratio >= 1 for ratio in ratios.values())
        print(
            f"\n{form.capitalize()}, {len(ratios)} cases: a geometric mean of {mean:.2f}x ORT, "
            f"and {share:.0%} at 1x or better."
        )
        print(f"Under {SLOW}x: {list_ratios(pair for pair in ratios.items() if pair[1] < SLOW)}.")
    ratios = {
        name: times["static"] / times["dynamic"]
        for name, times in results.items()
        if "dynamic" in times
    }
    if ratios:
        behind = [pair for pair in ratios.items() if pair[1] < 1 / DYNAMIC_MARGIN]
        print(
            f"\nDynamic against static: a geometric mean of "
            f"{statistics.geometric_mean(ratios.values()):.2f}x, and "
            f"{1 - len(behind) / len(ratios):.0%} within {DYNAMIC_MARGIN - 1:.0%}."
        )
        print(f"The others: {list_ratios(behind)}.")


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench operators", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="parts of FAMILY/CASE, which may have *")
    parser.add_argument("--list", action="store_true", help="print the cases, and run none")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.06, help="for each engine and case")
    parser.add_argument("--rounds", type=int, default=3, help="the turns that each engine gets")
    parser.add_argument("--cpu", default="native", help="as for tenon compile")
    parser.add_argument(
        "--cpu-time", action="store_true", help="time by the thread's clock, on a busy machine"
    )
    options = parser.parse_args(argv)
    if options.cpu_time and options.threads > 1:
        parser.error("--cpu-time sees only one thread")
    cases = {
        name: case
        for name, case in sweep.list_cases().items()
        if any(fnmatch.fnmatch(name, f"*{pattern}*") for pattern in options.patterns or [""])
    }
    if not cases:
        parser.error("no case matches; see --list")
    if options.list:
        print(*(f"{name}: {case.nodes}" for name, case in cases.items()), sep="\n")
        return

    results: dict[str, Times] = {}
    print_header(["Case", "ORT", "Static", "Dynamic", "Static vs ORT", "Dynamic vs ORT"])
    with tempfile.TemporaryDirectory() as folder:
        for name, case in cases.items():
            try:
                times = results[name] = measure(case, options, Path(folder))
            except Failure as failure:
                print_row([name, failure, "", "", "", ""])
                continue
            own = [times.get(form) for form in ("static", "dynamic")]
            print_row(
                [name, format_seconds(times["ORT"])]
                + [format_seconds(seconds) if seconds else "" for seconds in own]
                + [f"{times['ORT'] / seconds:.2f}x" if seconds else "" for seconds in own]
            )
    summarize(results)
    if len(results) < len(cases):
        raise SystemExit(f"failed: {', '.join(name for name in cases if name not in results)}")
