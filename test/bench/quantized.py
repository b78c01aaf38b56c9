"""Quantized networks at batch 1, beside ONNX Runtime's integers and Tenon's own direct f32."""

import argparse
from dataclasses import replace

import contenders
import numpy as np
from contenders import CompiledModel
from inference.cases import load_case, make_case
from measure import format_bytes, format_seconds, median_seconds, print_header, print_row

# isort: split
import quantized_networks  # inference.cases has put its folder on the path

# Two correct implementations differ by a few steps; test_quantized_onnx.py is stricter.
TOLERANCE = 0.1


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench quantized", description=__doc__)
    names = list(quantized_networks.NETWORKS)
    parser.add_argument("models", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1.0, help="for each engine and row")
    parser.add_argument("--cpu", default="native", help="as for tenon compile")
    options = parser.parse_args(argv)
    if unknown := set(options.models) - set(names):
        parser.error(f"there is no {', '.join(sorted(unknown))}; the models are {', '.join(names)}")

    print_header(["Model", "Weights", "Threads", "Tenon", "ORT", "vs ORT", "Tenon f32", "vs f32"])
    for name in options.models:
        path, inputs = quantized_networks.fetch(name), quantized_networks.sample_inputs(name)
        exact = quantized_networks.open_exact_session(path).run(None, inputs)
        quantized = replace(make_case(name, path, inputs).problem, expected=exact)
        original = load_case(quantized_networks.NETWORKS[name][0]).problem
        integers = CompiledModel(quantized, cpu=options.cpu)
        floats = CompiledModel(original, "--no-winograd", cpu=options.cpu)
        weights = format_bytes(integers.description["weight_bytes"])
        for threads in options.threads:
            tenon = integers.bind(integers.open(threads), quantized)
            contenders.check("Tenon", tenon, quantized, TOLERANCE)
            # A contender owns the buffers that its call writes.
            engines = [
                tenon,
                contenders.onnx_runtime(replace(quantized, threads=threads)),
                floats.bind(floats.open(threads), original),
            ]
            calls = {position: engine.call for position, engine in enumerate(engines)}
            own, *others = median_seconds(calls, options.seconds).values()
            cells = [(format_seconds(other), f"{other / own:.2f}x") for other in others]
            print_row([name, weights, threads, format_seconds(own), *np.ravel(cells)])
