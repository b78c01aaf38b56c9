"""Ensembles of 500 trees of depth 8, on 32 features with missing values, beside ONNX Runtime."""

import argparse
import itertools
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import contenders
import lightgbm
import numpy as np
import onnx
import onnxmltools
import skl2onnx
import xgboost
from contenders import CompiledModel, Problem
from inference.cases import cache_folder
from measure import Call, format_seconds, median_seconds, print_header, print_row
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.ensemble import RandomForestClassifier

FEATURES, ROWS = 32, 10_000
SIZE = {"n_estimators": 500, "max_depth": 8, "random_state": 0}
INPUTS = [("x", FloatTensorType([None, FEATURES]))]


def sample(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Rows, and a target that is noisy enough to fill the trees."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((ROWS, FEATURES), np.float32)
    y = np.sin(x.sum(1) / 3) + x[:, 0] * x[:, 1] + random.standard_normal(ROWS)
    x[random.random(x.shape) < 0.05] = np.nan
    return x, y


def train_xgboost(x: np.ndarray, y: np.ndarray) -> onnx.ModelProto:
    trained = xgboost.XGBRegressor(learning_rate=0.05, n_jobs=1, **SIZE).fit(x, y)
    return onnxmltools.convert_xgboost(trained, initial_types=INPUTS)


def train_lightgbm(x: np.ndarray, y: np.ndarray) -> onnx.ModelProto:
    model = lightgbm.LGBMRegressor(num_leaves=256, min_child_samples=5, n_jobs=1, verbosity=-1)
    return onnxmltools.convert_lightgbm(model.set_params(**SIZE).fit(x, y), initial_types=INPUTS)


def train_forest(x: np.ndarray, y: np.ndarray) -> onnx.ModelProto:
    """Without a ZipMap, whose dictionaries would cost ONNX Runtime more time."""
    trained = RandomForestClassifier(**SIZE).fit(x, np.digitize(y, [-0.6, 0.6]))
    inputs = [("x", skl2onnx.common.data_types.FloatTensorType([None, FEATURES]))]
    return skl2onnx.convert_sklearn(trained, initial_types=inputs, options={"zipmap": False})


TRAINERS: dict[str, Callable[[np.ndarray, np.ndarray], onnx.ModelProto]] = {
    "xgboost": train_xgboost,
    "lightgbm": train_lightgbm,
    "random_forest": train_forest,
}


def find_model(name: str) -> Path:
    path = cache_folder("trees") / f"{name}.onnx"
    if not path.exists():
        onnx.save(TRAINERS[name](*sample(0)), path)
    return path


def time_compiling(problem: Problem, cpu: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = contenders.compile_command(problem, Path(folder) / "model.o", cpu=cpu)
        start = time.perf_counter()
        subprocess.run(command, check=True)
        return time.perf_counter() - start


def with_new_rows(call: Call, problem: Problem, x: np.ndarray) -> Call:
    """A row that repeats would teach the branch predictor its way through every tree."""
    rows, bound = itertools.cycle([row.data for row in x]), problem.inputs["x"][0].data

    def call_with_next() -> None:
        bound[:] = next(rows)
        call()

    return call_with_next


def compare(name: str, options: argparse.Namespace) -> None:
    path, (x, _) = find_model(name), sample(1)
    whole = contenders.make_problem(path, {"x": x})
    model, compiling = CompiledModel(whole, cpu=options.cpu), time_compiling(whole, options.cpu)
    for rows, threads in itertools.product(["1, repeated", "1", f"{ROWS:,}"], options.threads):
        is_single = rows in ("1, repeated", "1")
        problem = contenders.make_problem(path, {"x": x[:1]}) if is_single else whole
        problem = replace(problem, threads=threads)
        engines = {
            "Tenon": model.bind(model.open(threads), problem),
            "ORT": contenders.onnx_runtime(problem),
        }
        for engine, contender in engines.items():
            contenders.check(engine, contender, problem, 1e-5)
        calls = {
            engine: with_new_rows(contender.call, problem, x) if rows == "1" else contender.call
            for engine, contender in engines.items()
        }
        own, peer = median_seconds(calls, options.seconds).values()
        times = map(format_seconds, [own, peer])
        print_row([name, rows, threads, *times, f"{peer / own:.2f}x", f"{compiling:.1f} s"])


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench trees", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(TRAINERS), help=", ".join(TRAINERS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=2.0, help="for each engine and row")
    parser.add_argument("--cpu", default="native", help="as for tenon compile")
    options = parser.parse_args(argv)
    if unknown := set(options.models) - set(TRAINERS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    print_header(["Model", "Rows", "Threads", "Tenon", "ORT", "vs ORT", "Compiling"])
    for name in options.models:
        compare(name, options)
