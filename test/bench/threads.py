"""Writes the benchmark of thread scaling as a bundle for a machine with many cores and no LLVM.

There, unpack it and run `python3 tenon-threads-bench/scaling.py`.
"""

import argparse
import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import contenders
import numpy as np
import onnx
from inference import cases
from inference.cases import pretrained

BENCH = Path(__file__).resolve().parent
SCRIPTS = [BENCH / "contenders.py", BENCH / "measure.py", BENCH / "bundle" / "scaling.py"]
DEFAULT_CASES = ["resnet50", "vit", "prefill", "minilm", "mobilenet_v2", "resnet18"]
PREFILL_TOKENS = 512


def repeat_corner(weight: np.ndarray) -> np.ndarray:
    """The same shape, filled with copies of a corner, so that the bundle compresses to little. No
    kernel's time depends on the values. Equal terms add up faster, which the scale makes up for."""
    if weight.size < 1 << 14:
        return weight
    period = 32
    corner = weight[(slice(period),) * weight.ndim]
    extents = zip(weight.shape, corner.shape, strict=True)
    filled = np.pad(corner, [(0, whole - part) for whole, part in extents], mode="wrap")
    if weight.dtype.kind != "f" or weight.ndim == 1:
        return filled
    return filled * weight.dtype.type(min(period / min(weight.shape[:2]), 1) ** 0.5)


def find_source(name: str) -> tuple[Path, cases.Inputs]:
    if name != "prefill":
        model = cases.EXPORTED[name][0]
        return pretrained.fetch(model), pretrained.MODELS[model].sample_inputs()
    path = pretrained.fetch_smollm2("int4") / "model.onnx"
    tokens = np.arange(PREFILL_TOKENS)[None]
    inputs = {port: np.zeros((1, 3, 0, 64), np.float32) for port in cases.declared_shapes(path)}
    return path, inputs | {"input_ids": tokens * 7, "attention_mask": np.ones_like(tokens)}


def add_case(name: str, bundle: Path, cpu: str) -> dict[str, object]:
    source, inputs = find_source(name)
    model, path = onnx.load(source), bundle / f"{name}.onnx"
    for tensor in model.graph.initializer:
        weight = repeat_corner(onnx.numpy_helper.to_array(tensor))
        tensor.CopyFrom(onnx.numpy_helper.from_array(weight, tensor.name))
    onnx.save(model, path)
    np.savez(bundle / f"{name}.npz", allow_pickle=False, **inputs)
    problem = contenders.Problem(path, inputs, [], dims=cases.find_dims(path, inputs))
    description = contenders.build_library(problem, bundle / f"{name}.so", cpu=cpu)
    # Each engine rounds the activations of a 4-bit model to bytes for itself.
    tolerance = 5e-2 if name == "prefill" else 1e-3
    return {"name": name, "dims": problem.dims, "tolerance": tolerance, "module": description}


def main(argv: list[str]) -> None:
    names = [*cases.EXPORTED, "prefill"]
    parser = argparse.ArgumentParser(prog="./dev bench threads", description=__doc__)
    parser.add_argument("cases", nargs="*", default=DEFAULT_CASES, help=", ".join(names))
    parser.add_argument("--cpu", default="portable", help="as for tenon compile")
    default = Path("build/tenon-threads-bench.tar.xz")
    parser.add_argument("-o", "--output", type=Path, default=default)
    options = parser.parse_args(argv)
    if unknown := set(options.cases) - set(names):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")

    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch) / "tenon-threads-bench"
        bundle.mkdir()
        manifest = [add_case(name, bundle, options.cpu) for name in options.cases]
        (bundle / "manifest.json").write_text(json.dumps(manifest))
        for script in SCRIPTS:
            shutil.copy(script, bundle)
        with tarfile.open(options.output, "w:xz", preset=1) as archive:
            archive.add(bundle, bundle.name)
    print(f"{options.output}: {options.output.stat().st_size / 2**20:.0f} MiB")
