"""The emulated machines that the tests run models on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import toolchains
from c_program import CompiledModel, CProgram
from onnx_support import Arrays
from support import SOURCE, STRICT, execute
from toolchains import Toolchain, needs

BOARDS = SOURCE / "test" / "models" / "targets" / "boards"
FLASH = 0x60000000  # of the MPS3 board


@dataclass(frozen=True)
class Machine:
    toolchain: Toolchain
    cpu: str
    emulator: Sequence[object]

    @property
    def flags(self) -> list[str]:
        return ["--target", self.toolchain.triple, "--cpu", self.cpu]

    def run(
        self,
        model: Path,
        inputs: Mapping[str, np.ndarray],
        like: Arrays,
        folder: Path,
        *flags: object,
    ) -> Arrays:
        """The model's outputs, which have the types and shapes of `like`."""
        libraries = [self.toolchain.build_runtime(), "-lm", "-static"]
        program = CProgram(
            model,
            folder,
            *self.flags,
            *flags,
            compiler=self.toolchain.compiler,
            libraries=libraries,
        )
        program.start(inputs, self.emulator)
        return program.outputs_like(like)


@dataclass(frozen=True)
class Board(Machine):
    """A machine without an operating system, which runs boards/static_model.c."""

    link: Sequence[object]

    def run(
        self,
        model: Path,
        inputs: Mapping[str, np.ndarray],
        like: Arrays,
        folder: Path,
        *flags: object,
        status: int = 0,
    ) -> Arrays:
        compiled = CompiledModel(model, folder, *self.flags, *flags)
        arrays = [inputs[port["name"]] for port in compiled.interface["inputs"]]
        macros = {
            "DIMS": ",".join(map(str, [*compiled.find_dims(inputs), 0])),
            "INPUT_SIZES": ",".join(str(array.nbytes) for array in arrays),
            "ROOM": sum(array.nbytes for array in [*arrays, *like]),
        }
        devices = []
        if (folder / "model.weights").exists():
            macros["FLASH"] = FLASH
            devices = ["-device", f"loader,file=model.weights,addr={FLASH},force-raw=on"]
        execute(
            self.toolchain.compiler,
            *self.toolchain.flags,
            *STRICT,
            "-Os",
            *compiled.options,
            *(f"-D{name}={value}" for name, value in macros.items()),
            BOARDS / "static_model.c",
            folder / "model.o",
            *self.link,
            self.toolchain.build_runtime(),
            "-lm",
            "-Wl,--gc-sections,--fatal-warnings",
            "-o",
            folder / "program",
        )
        (folder / "input.bin").write_bytes(b"".join(array.tobytes() for array in arrays))
        execute(*self.emulator, "program", *devices, cwd=folder, status=status, timeout=600)
        if status:
            return []
        with (folder / "output.bin").open("rb") as file:
            return [
                np.fromfile(file, array.dtype, array.size).reshape(array.shape) for array in like
            ]


def cortex_m(toolchain: Toolchain, cpu: str, board: str) -> Board:
    emulator = ["qemu-system-arm", "-M", board, "-nodefaults", "-display", "none", "-semihosting"]
    link = [
        BOARDS / "cortex_m.c",
        "-nostartfiles",
        "-Wl,-z,noexecstack",
        "-T",
        BOARDS / "cortex_m.ld",
    ]
    return Board(toolchain, cpu, [*emulator, "-kernel"], link)


MACHINES = {
    "aarch64": Machine(toolchains.AARCH64, "portable", ["qemu-aarch64", "-cpu", "cortex-a53"]),
    "riscv64": Machine(toolchains.RISCV64, "portable", ["qemu-riscv64", "-cpu", "sifive-u54"]),
    "riscv64-v": Machine(
        toolchains.RISCV64, "baseline+v", ["qemu-riscv64", "-cpu", "rv64,v=true,vext_spec=v1.0"]
    ),
    "wasm32": Board(
        toolchains.WASM32,
        "portable",
        ["node", BOARDS / "wasm.mjs"],
        ["-nostartfiles", "-Wl,--no-entry,--export=run_model"],
    ),
    # QEMU's only Cortex-M0 has too little memory, so this one is a Cortex-M3.
    "cortex-m0": cortex_m(toolchains.CORTEX_M0, "cortex-m0", "mps2-an385"),
    "cortex-m4": cortex_m(toolchains.CORTEX_M4F, "cortex-m4", "mps2-an386"),
    "cortex-m55": cortex_m(toolchains.CORTEX_M4F, "cortex-m55", "mps3-an547"),
}


def on_machines(*names: str) -> pytest.MarkDecorator:
    """Gives a test each of these machines, or all of them, as `machine`."""
    return pytest.mark.parametrize(
        "machine",
        [
            pytest.param(
                machine, id=name, marks=needs(machine.toolchain.compiler, str(machine.emulator[0]))
            )
            for name, machine in MACHINES.items()
            if name in names or not names
        ],
    )
