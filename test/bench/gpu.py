"""Writes the GPU benchmark as a bundle for a machine with a GPU and PyTorch, and without LLVM.

There, unpack it and run `python3 tenon-gpu-bench/compare.py`.
"""

import argparse
import hashlib
import json
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import onnx

BENCH = Path(__file__).resolve().parent
sys.path += [str(BENCH.parent / "models" / "support"), str(BENCH / "bundle")]
import pretrained  # noqa: E402
from device_model import link_runtime  # noqa: E402
from gpu_support import DEVICES, wgpu_library  # noqa: E402
from support import tenon  # noqa: E402

Case = dict[str, Any]

# Each case is a workload, and the changes to its text that make it several times a GPU's caches.
GRAPHS: dict[str, tuple[str, dict[str, str]]] = {
    **{
        name: (name, changes)
        for name, changes in {
            "box_decode": {"[1,3,40": "[128,3,40", "[1,4800": "[128,4800", "{1, 48": "{128, 48"},
            "box_iou": {"512": "8192"},
            "dense_join": {"[1,": "[256,"},
            "lstm_gates": {"[64,": "[32768,"},
            "rope": {"[1,16": "[256,16"},
            "swiglu": {"[128,": "[16384,"},
            "rotate_points": {"100003": "30000001"},
            "bgr_normalize": {"241,321": "4321,3841"},
            "odd_join": {"1021": "500009"},
            "half_gate": {"[256,": "[32768,"},
            "int_butterfly": {"[512,": "[100000,"},
            "cache_append": {},
        }.items()
    },
    "swap_halves": ("swap_halves", {}),
    "swap_halves_1KB": ("swap_halves", {"rows": "1"}),
}
# These stay dynamic in the compiled code.
DIMS = {"batch": 64, "past": 1023, "fresh": 3, "rows": 1 << 18}

# For each input: its type, its shape and the range of its values.
NETWORKS: dict[str, dict[str, tuple[str, list[int], tuple[int, int]]]] = {
    "resnet50": {"image": ("float32", [1, 3, 224, 224], (-2, 2))},
    "minilm": {
        "input_ids": ("int64", [1, 128], (1000, 30000)),
        "attention_mask": ("int64", [1, 128], (1, 1)),
        "token_type_ids": ("int64", [1, 128], (0, 0)),
    },
}

SCRIPTS = [
    BENCH / "bundle" / "compare.py",
    BENCH / "bundle" / "torch_models.py",
    BENCH / "measure.py",
    *(
        BENCH.parent / "models" / "support" / f"{name}.py"
        for name in ("device_model", "loaded_model", "support")
    ),
]


def describe_input(dtype: str, shape: list[int], values: tuple[int, int]) -> Case:
    return {"dtype": dtype, "shape": shape, "range": values}


def make_graph_case(name: str, folder: Path) -> tuple[Path, Case]:
    workload, changes = GRAPHS[name]
    text = (BENCH / "workloads" / f"{workload}.onnxtxt").read_text()
    for old, new in changes.items():
        text = text.replace(old, new)
    model = onnx.parser.parse_model(text)
    onnx.save(model, folder / f"{name}.onnx")
    inputs = []
    for value in model.graph.input:
        tensor = value.type.tensor_type
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        shape = [DIMS.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        values = (-2000, 2000) if dtype.kind == "i" else (-2, 2)
        inputs.append(describe_input(dtype.name, shape, values))
    graph = {
        "inputs": [value.name for value in model.graph.input],
        "outputs": [value.name for value in model.graph.output],
        "constants": {
            t.name: onnx.numpy_helper.to_array(t).tolist() for t in model.graph.initializer
        },
        "nodes": [
            {
                "op": node.op_type,
                "inputs": list(node.input),
                "outputs": list(node.output),
                "attributes": {attribute.name: attribute.i for attribute in node.attribute},
            }
            for node in model.graph.node
        ],
    }
    return folder / f"{name}.onnx", {"name": name, "inputs": inputs, "graph": graph}


def make_network_case(name: str) -> tuple[Path, Case]:
    ports = NETWORKS[name]
    recipe = hashlib.sha256((BENCH / "bundle" / "torch_models.py").read_bytes()).hexdigest()[:8]
    path = pretrained.cache_folder() / f"{name}_seeded_{recipe}.onnx"
    if not path.exists():
        import numpy as np
        import torch_exports
        import torch_models

        inputs = {port: np.ones(shape, dtype) for port, (dtype, shape, _) in ports.items()}
        network = torch_exports.Wrapper(*torch_models.build_network(name))
        path.parent.mkdir(parents=True, exist_ok=True)
        torch_exports.export(network, inputs, ["result"], {}, False, path.with_suffix(".partial"))
        path.with_suffix(".partial").replace(path)
    return path, {"name": name, "inputs": [describe_input(*port) for port in ports.values()]}


def compile_case(model: Path, name: str, backend: str, bundle: Path) -> list[str]:
    """The library's name and its weights', which backends share if they are the same."""
    library = bundle / f"{name}_{backend}.so"
    flags = ["--device", backend, "--name", "model", "--weights", "file"]
    tenon("compile", model, *flags, "-o", library)
    library.with_suffix(".h").unlink()
    weights = library.with_suffix(".weights")
    digest = hashlib.sha256(weights.read_bytes()).hexdigest()[:8]
    return [library.name, weights.replace(bundle / f"{name}_{digest}.weights").name]


def main(argv: list[str]) -> None:
    names = [*GRAPHS, *NETWORKS]
    parser = argparse.ArgumentParser(prog="./dev bench gpu", description=__doc__)
    parser.add_argument("cases", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--device", nargs="+", choices=DEVICES, default=DEVICES)
    parser.add_argument("-o", "--output", type=Path, default=Path("build/tenon-gpu-bench.tar.gz"))
    options = parser.parse_args(argv)
    if unknown := set(options.cases) - set(names):
        parser.error(f"there is no case {', '.join(sorted(unknown))}")

    with tempfile.TemporaryDirectory() as scratch:
        bundle = Path(scratch) / "tenon-gpu-bench"
        bundle.mkdir()
        cases = []
        for name in options.cases:
            model, case = (
                make_graph_case(name, Path(scratch)) if name in GRAPHS else make_network_case(name)
            )
            files = {device: compile_case(model, name, device, bundle) for device in options.device}
            cases.append(case | {"files": files})
        manifest = {"backends": options.device, "cases": cases}
        (bundle / "manifest.json").write_text(json.dumps(manifest, indent=1))
        link_runtime(bundle / "libtenon.so")
        if "webgpu" in options.device:
            shutil.copy(wgpu_library(), bundle / "libwgpu_native.so")
        for script in SCRIPTS:
            shutil.copy(script, bundle)
        with tarfile.open(options.output, "w:gz", compresslevel=3) as archive:
            archive.add(bundle, bundle.name)
    print(f"{options.output}: {options.output.stat().st_size / 2**20:.0f} MiB")
