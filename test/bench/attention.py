"""Grouped-query attention, 8 heads over 2 of width 64, beside ONNX Runtime and PyTorch."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import contenders
import numpy as np
import onnx
import torch
from contenders import CompiledModel, Contender, Problem
from measure import format_bytes, format_seconds, median_seconds, print_header, print_row

HEADS = {"q": 8, "k": 2, "v": 2}


def make_problem(tokens: int, is_causal: bool, folder: Path) -> Problem:
    ports = ", ".join(f"float[1,{heads},{tokens},64] {name}" for name, heads in HEADS.items())
    text = f"""<ir_version: 10, opset_import: ["" : 23]>
        attention ({ports}) => (float[1,8,{tokens},64] y) {{
        y = Attention<is_causal = {int(is_causal)}>(q, k, v) }}"""
    onnx.save(onnx.parser.parse_model(text), folder / "attention.onnx")
    random = np.random.default_rng(0)
    inputs = {
        name: random.standard_normal((1, heads, tokens, 64), np.float32)
        for name, heads in HEADS.items()
    }
    return contenders.make_problem(folder / "attention.onnx", inputs)


def pytorch(problem: Problem, is_causal: bool) -> Contender:
    torch.set_num_threads(problem.threads)
    q, k, v = map(torch.from_numpy, problem.inputs.values())

    def call() -> torch.Tensor:
        attend = torch.nn.functional.scaled_dot_product_attention
        return attend(q, k, v, is_causal=is_causal, enable_gqa=True)

    return Contender(call, lambda: [call().numpy()])


def compare(tokens: int, is_causal: bool, options: argparse.Namespace, folder: Path) -> None:
    problem = make_problem(tokens, is_causal, folder)
    model = CompiledModel(problem, cpu=options.cpu)
    for threads in options.threads:
        shared = replace(problem, threads=threads)
        engines = {
            "Tenon": model.bind(model.open(threads), shared),
            "ORT": contenders.onnx_runtime(shared),
            "PyTorch": pytorch(shared, is_causal),
        }
        for name, engine in engines.items():
            contenders.check(name, engine, shared)
        calls = {name: engine.call for name, engine in engines.items()}
        own, *others = median_seconds(calls, options.seconds).values()
        case = [tokens, "causal" if is_causal else "full", threads]
        times = map(format_seconds, [own, *others])
        arena = format_bytes(model.description["arena"]["size"])
        print_row([*case, *times, f"{min(others) / own:.2f}x", arena])


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench attention", description=__doc__)
    parser.add_argument("tokens", type=int, nargs="*", default=[512, 4096])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=2.0, help="for each engine and row")
    parser.add_argument("--cpu", default="native", help="as for tenon compile")
    options = parser.parse_args(argv)
    titles = ["Tokens", "Mask", "Threads", "Tenon", "ORT", "PyTorch", "vs fastest peer", "Arena"]
    print_header(titles)
    with tempfile.TemporaryDirectory() as folder:
        for tokens in options.tokens:
            for is_causal in False, True:
                compare(tokens, is_causal, options, Path(folder))
