"""Instructions, RAM and flash of quantized models on microcontrollers, under QEMU.

Each result must have the bits of LiteRT's reference kernels. All the figures are exact.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import contenders
from measure import print_header, print_row

sys.path.append(str(contenders.SOURCE / "test" / "models" / "support"))
import tiny_networks  # noqa: E402
from machines import MICROCONTROLLERS  # noqa: E402


def report(path: Path, cores: list[str], flags: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs = [tiny_networks.measure(path, core, Path(folder), *flags) for core in cores]
    sizes = [f"{size / 1000:.1f}" for size in (runs[0].ram, runs[0].flash)]
    print_row(
        [path.stem, *(f"{run.instructions / 1e6:.2f}" for run in runs), *sizes, runs[0].stack]
    )


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench firmware", description=__doc__)
    parser.add_argument(
        "models", nargs="*", type=Path, help=".tflite files (default: MLPerf Tiny's networks)"
    )
    parser.add_argument(
        "--cores",
        nargs="+",
        choices=MICROCONTROLLERS,
        default=["cortex-m4", "cortex-m55", "cortex-m0", "rv32"],
        help="the sizes are those of the first",
    )
    parser.add_argument("--memory-budget", metavar="BYTES")
    arguments = parser.parse_args(argv)
    flags = [f"--memory-budget={arguments.memory_budget}"] if arguments.memory_budget else []
    counts = [f"{core}, million" for core in arguments.cores]
    print_header(["Model", *counts, "RAM, KB", "Flash, KB", "Stack, bytes"])
    with tempfile.TemporaryDirectory() as folder:
        names = [*tiny_networks.TRAINED, *tiny_networks.TINY_NETWORKS]
        paths = arguments.models or [tiny_networks.find(name, Path(folder)) for name in names]
        for path in paths:
            if arguments.models or path.exists():
                report(path, arguments.cores, flags)
