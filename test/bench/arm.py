"""The inner loops of Arm's kernels, as llvm-mca estimates them. Nothing is run.

A cell has the products that a loop does in a cycle, and their share of what its multiplying
instruction would do alone.
"""

import argparse
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measure import print_header, print_row

sys.path.append(str(Path(__file__).parents[1] / "models" / "support"))

from inner_loops import Loop, estimate_cycles, find_loops
from onnx_support import save
from product_layers import LAYERS
from support import tenon


@dataclass(frozen=True)
class Core:
    title: str
    triple: str
    cpu: str
    # The CPU whose timings llvm-mca takes.
    model: str


AARCH64, CORTEX_M = "aarch64-linux-gnu", "arm-none-eabihf"
# LLVM times a Cortex-A76 as an A57, which has half the multipliers. The N1 is the A76 for servers.
APPLICATION_CORES = [
    Core("Cortex-A76, `baseline`", AARCH64, "baseline", "neoverse-n1"),
    Core("Cortex-A76, `portable`", AARCH64, "dotprod", "neoverse-n1"),
    Core("Neoverse V1, `portable`", AARCH64, "i8mm,dotprod,baseline", "neoverse-v1"),
    Core("Neoverse V1, by name", AARCH64, "neoverse-v1", "neoverse-v1"),
]
MICROCONTROLLERS = [
    Core(f"Cortex-{name}", CORTEX_M, f"cortex-{name.lower()}", f"cortex-{name.lower()}")
    for name in ("M4", "M7", "M55")
]

# Each instruction that multiplies, the best first, with its products and a spelling of it in which
# {0} is the number of the sums' register.
MULTIPLIERS = [
    (r"u?smmla", 32, "smmla v{0}.4s, v30.16b, v31.16b"),
    (r"sdot", 16, "sdot v{0}.4s, v30.16b, v31.16b"),
    (r"bfmmla", 16, "bfmmla v{0}.4s, v30.8h, v31.8h"),
    (r"bfdot", 8, "bfdot v{0}.4s, v30.8h, v31.8h"),
    (r"sm(ull|lal)2? v\d+\.8h", 8, "smlal v{0}.8h, v30.8b, v31.8b"),
    (r"sm(ull|lal)2? v\d+\.4s", 4, "smlal v{0}.4s, v30.4h, v31.4h"),
    (r"f(mla|mul) v", 4, "fmla v{0}.4s, v30.4s, v31.4s"),
    (r"m(la|ul) v", 4, "mla v{0}.4s, v30.4s, v31.4s"),
    (r"vmla(da)?va?t?\.s8", 16, "vmlava.s8 r0, q0, q1"),
    (r"smlad", 2, "smlad r{1}, r10, r11, r{1}"),
]


def find_main_loop(assembly: str, variant: str) -> tuple[Loop, int, int, str]:
    """The loop with the most of the best multiplier, their count, and that one's row."""
    loops = [loop for loop in find_loops(assembly) if variant in loop.function]
    for pattern, products, spelling in MULTIPLIERS:
        counts = [loop.count(pattern) for loop in loops]
        if count := max(counts):
            return loops[counts.index(count)], count, products, spelling
    raise SystemExit("no loop multiplies")


def describe(layer: str, core: Core, folder: Path, shows_loop: bool) -> str:
    flags = ["--target", core.triple, "--cpu", core.cpu, *LAYERS[layer].flags]
    assembly = tenon("compile", save(LAYERS[layer].make(), folder), *flags, "--emit", "asm").stdout
    first, *others = core.cpu.split(",")
    loop, count, products, spelling = find_main_loop(assembly, first if others else "")
    if shows_loop:
        print(*loop.instructions, sep="\n", file=sys.stderr)
    triple = "thumb-none-eabihf" if core.triple == CORTEX_M else core.triple
    alone = [spelling.format(number, number % 8) for number in range(24)]
    peak = len(alone) / estimate_cycles(alone, triple, core.model)
    rate = count / estimate_cycles(loop.instructions, triple, core.model)
    # One row fills only half of a product of matrices.
    rate /= 2 if "one row" in layer and "mmla" in spelling else 1
    spills = f", {len(loop.spills)} spills" if loop.spills else ""
    name = re.split("[ .]", spelling)[0]
    return f"{rate * products:.1f}, {rate / peak:.0%} of `{name}`{spills}"


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench arm", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only layers whose names have it")
    parser.add_argument("--loops", action="store_true", help="print the loops to standard error")
    options = parser.parse_args(argv)
    tables = [(APPLICATION_CORES, list(LAYERS)), (MICROCONTROLLERS, ["int8 matmul", "int8 3x3"])]
    with tempfile.TemporaryDirectory() as folder:
        for cores, layers in tables:
            if layers := [layer for layer in layers if options.pattern in layer]:
                print_header(["Layer", *(core.title for core in cores)])
                for layer in layers:
                    cells = [describe(layer, core, Path(folder), options.loops) for core in cores]
                    print_row([layer, *cells])
                print()
