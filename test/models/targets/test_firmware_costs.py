"""Holds instructions, RAM and flash to what has been reached. QEMU counts exactly, so none of this
is a time. `./dev bench firmware` prints the figures."""

import pytest
import tiny_networks
from machines import MACHINES
from toolchains import needs

CORES = ["cortex-m4", "cortex-m55", "cortex-m0", "rv32"]
# Thousands of instructions on each of those, and on the first the bytes of RAM and flash.
REACHED = {
    "kws_int8": (4_118, 934, 15_937, 9_288, 12_448, 41_328),
    "vww96_int8": (8_117, 2_237, 29_411, 15_685, 21_472, 89_136),
    "ds_cnn": (4_117, 934, 15_937, 9_285, 12_448, 39_488),
    "mobilenet": (12_176, 3_030, 46_906, 26_805, 21_536, 270_672),
    "resnet8": (15_403, 2_849, 58_023, 38_584, 38_304, 108_576),
    "autoencoder": (387, 84.1, 1_472, 975, 3_008, 296_632),
}
# The C compiler and its library have a small part in the instructions and the flash.
SLACK = 0.01


@pytest.mark.parametrize(
    "core",
    [
        pytest.param(
            core, marks=needs(MACHINES[core].toolchain.compiler, MACHINES[core].emulator[0])
        )
        for core in CORES
    ],
)
@pytest.mark.parametrize("name", REACHED)
def test_a_network_costs_what_it_did(name, core, tmp_path):
    """A gain fails too, so that it is written down and cannot be lost again."""
    path = tiny_networks.find(name, tmp_path)
    if not path.exists():
        pytest.skip(f"needs {path}")
    *thousands, ram, flash = REACHED[name]
    run = tiny_networks.measure(path, core, tmp_path)
    assert run.instructions / 1000 == pytest.approx(thousands[CORES.index(core)], rel=SLACK)
    if core == CORES[0]:
        assert run.ram == ram
        assert run.flash == pytest.approx(flash, rel=SLACK)
