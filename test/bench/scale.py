"""How the tool's CPU time and peak memory grow with the number of nodes."""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from measure import format_bytes, print_header, print_row

sys.path.append(str(Path(__file__).parents[1] / "models" / "support"))
large_graphs = importlib.import_module("large_graphs")

BUILD = Path(os.environ.get("TENON_BUILD_DIR", Path(__file__).parents[2] / "build"))
COMPILE = ["compile", "--cpu", "native", "-o", "model.o"]

Writer = Callable[[int, Path], Path]


def run_tool(command: Sequence[str], model: Path) -> str:
    """Gives the cost of a command. A child of this process would inherit its peak memory, so a
    small one stands between."""
    report = model.parent / "cost.txt"
    tool = [str(BUILD.resolve() / "bin" / "tenon"), command[0], str(model), *command[1:]]
    words = ["time", "-f%U %S %M", f"-o{report}", *tool]
    subprocess.run(words, check=True, stdout=subprocess.DEVNULL, cwd=model.parent)
    user, system, peak = map(float, report.read_text().split())
    return f"{user + system:.1f} s, {format_bytes(1024 * peak)}"


def onnx_writer(family: str, *, is_dynamic: bool = False) -> Writer:
    def write(nodes: int, folder: Path) -> Path:
        return Path(large_graphs.write_model(family, nodes, folder, is_dynamic=is_dynamic))

    return write


def converted(write_source: Writer, name: str) -> Writer:
    def write(nodes: int, folder: Path) -> Path:
        run_tool(["convert", "-o", name], write_source(nodes, folder))
        return folder / name

    return write


def list_commands() -> dict[str, tuple[Sequence[str], Writer]]:
    residual = onnx_writer("residual")
    return {
        "`compile -O0`": ([*COMPILE, "-O0"], residual),
        "`compile --grad @weights`": ([*COMPILE, "--grad", "@weights"], residual),
        "`compile --device opencl`": (["compile", "--device", "opencl", "-o", "model.o"], residual),
        "`check`": (["check"], residual),
        "`inspect`": (["inspect"], residual),
        "`inspect`, from .tenon": (["inspect"], converted(residual, "model.tenon")),
        "`inspect`, from .json": (["inspect"], converted(residual, "model.json")),
        "`inspect`, from .tflite": (["inspect"], large_graphs.write_residual_tflite),
        "`convert` to .json": (["convert", "-o", "model.json"], residual),
    }


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench scale", description=__doc__)
    names = [*large_graphs.FAMILIES, "commands"]
    parser.add_argument("rows", nargs="*", metavar="FAMILY", help=f"of {', '.join(names)}")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1000, 10_000, 50_000])
    parser.add_argument("--dynamic", action="store_true", help="leave the families' rows dynamic")
    options = parser.parse_args(arguments)
    if unknown := set(options.rows) - set(names):
        parser.error(f"there is no family {min(unknown)}")

    rows: dict[str, tuple[Sequence[str], Writer]] = {}
    for name in options.rows or names:
        if name == "commands":
            rows |= list_commands()
        else:
            rows[name] = (COMPILE, onnx_writer(name, is_dynamic=options.dynamic))
    print_header(["", *(f"{nodes:,} nodes" for nodes in options.nodes)])
    for name, (command, write) in rows.items():
        with tempfile.TemporaryDirectory() as folder:
            print_row([name, *(run_tool(command, write(n, Path(folder))) for n in options.nodes)])
