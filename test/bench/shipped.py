"""What a product ships to run a PyTorch network: with Tenon, AOTInductor and ExecuTorch."""

import argparse
import subprocess
import sys
import tempfile
import zipfile
from importlib import import_module
from pathlib import Path
from typing import Any

import contenders
import torch
from measure import format_bytes, print_header, print_row
from pytorch import NETWORKS

EXECUTORCH = Path(sys.prefix) / "executorch"

Sizes = tuple[int, int]  # of the model with its weights, and of the libraries that it needs


def measure_stripped(libraries: list[Path], folder: Path) -> int:
    size = 0
    for library in libraries:
        subprocess.run(["strip", library, "-o", folder / "stripped"], check=True)
        size += (folder / "stripped").stat().st_size
    return size


def ship_tenon(program: Any, folder: Path) -> Sizes:
    """One library for any x86-64 CPU, with the runtime and a thread pool in it."""
    torch.export.save(program, folder / "model.pt2")
    problem = contenders.Problem(folder / "model.pt2", {}, [])
    contenders.build_library(problem, folder / "model.so", cpu="portable")
    return measure_stripped([folder / "model.so"], folder), 0


def ship_inductor(program: Any, folder: Path) -> Sizes:
    path = import_module("torch._inductor").aoti_compile_and_package(
        program, package_path=str(folder / "inductor.pt2")
    )
    with zipfile.ZipFile(path) as package:
        names = [name for name in package.namelist() if name.endswith(".so")]
        libraries = [Path(package.extract(name, folder)) for name in names]
    needed = [
        Path(torch.__file__).parent / "lib" / f"lib{name}.so" for name in ("torch_cpu", "c10")
    ]
    return measure_stripped(libraries, folder), measure_stripped(needed, folder)


def ship_executorch(program: Any, folder: Path) -> Sizes:
    """The library of kernels counts only if XNNPACK leaves some operator to it."""
    sys.path.append(str(EXECUTORCH))
    partitioners = import_module("executorch.backends.xnnpack.partition.xnnpack_partitioner")
    lowered = import_module("executorch.exir").to_edge_transform_and_lower(
        program, partitioner=[partitioners.XnnpackPartitioner()]
    )
    stored = lowered.to_executorch()
    parts = ["", "_backend_xnnpack", "_threadpool"]
    if stored.executorch_program.execution_plan[0].operators:
        parts.append("_kernels_optimized")
    needed = [EXECUTORCH / "executorch" / "lib" / f"libexecutorch{part}.so" for part in parts]
    return len(stored.buffer), measure_stripped(needed, folder)


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench shipped", description=__doc__)
    parser.add_argument("network", nargs="?", choices=NETWORKS, default="mobilenet_v3")
    network, x = NETWORKS[parser.parse_args(argv).network]()
    weights = sum(tensor.nbytes for tensor in network.state_dict().values())
    print(f"The weights take {format_bytes(weights)}.\n")
    print_header(["Engine", "Model", "Libraries", "In all"])
    engines = {"Tenon": ship_tenon, "AOTInductor": ship_inductor, "ExecuTorch": ship_executorch}
    for name, ship in engines.items():
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            sizes = ship(torch.export.export(network.eval(), (x,)), Path(folder))
        print_row([name, *map(format_bytes, [*sizes, sum(sizes)])])
