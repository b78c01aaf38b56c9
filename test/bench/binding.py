"""What a call from Python costs beyond the model's own time, on a model that takes almost none."""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from measure import Call, format_seconds, median_seconds, print_header, print_row

BUILD = Path(os.environ.get("TENON_BUILD_DIR", Path(__file__).parents[2] / "build"))
GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
add (float[n, 4] a, float[n, 4] b) => (float[n, 4] c) { c = Add (a, b) }
"""


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench binding", description=__doc__)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each row")
    parser.add_argument("--torch", action="store_true", help="also pass PyTorch's tensors")
    options = parser.parse_args(arguments)
    sys.path.insert(0, str(BUILD / "python"))
    tenon = importlib.import_module("tenon")

    contents = onnx.parser.parse_model(GRAPH).SerializeToString()
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "add.so"
        model = tenon.compile(contents, library=library)
        command = [f"{BUILD}/bin/tenon", "bench", str(library), "--json", "--threads=1"]
        native = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    session = onnxruntime.InferenceSession(contents)
    a, b, c = np.ones((3, 37, 4), np.float32)
    strided = np.ones((4, 37), np.float32).T

    calls: dict[str, Call] = {
        "`model(a, b)`": lambda: model(a, b),
        "`model(a=a, b=b)`": lambda: model(a=a, b=b),
        "`model(a, b, out=c)`": lambda: model(a, b, out=c),
        "`model(a, b)`, `b` transposed": lambda: model(a, strided),
        "NumPy's `a + b`": lambda: a + b,
        "ONNX Runtime's `session.run`": lambda: session.run(None, {"a": a, "b": b}),
    }
    if options.torch:
        x, y = importlib.import_module("torch").ones(2, 37, 4)
        calls["`model(x, y)` on PyTorch's tensors"] = lambda: model(x, y)
    print_header(["Call", "Time"])
    print_row(["`tenon_call` from C", format_seconds(native["median_us"] * 1e-6)])
    for name, seconds in median_seconds(calls, options.seconds).items():
        print_row([name, format_seconds(seconds)])
