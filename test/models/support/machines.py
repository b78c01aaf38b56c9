"""The emulated machines that the tests run models on."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import toolchains
from c_program import CompiledModel, CProgram
from onnx_support import Arrays
from support import INCLUDE, SOURCE, STRICT, execute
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
class Clock:
    """What board_read_clock() gives, when each instruction takes 2**shift nanoseconds.

    The first word counts ticks, and wraps around. The second is slow enough to tell how often.
    """

    shift: int
    ticks_per_second: int
    ticks_per_slow_tick: int

    def count_instructions(self, start: Sequence[int], end: Sequence[int]) -> int:
        ticks, slow = ((int(b) - int(a)) % 2**32 for a, b in zip(start, end, strict=True))
        if self.ticks_per_slow_tick == 2**32:
            ticks = slow * 2**32 + int(end[0]) - int(start[0])
        else:
            ticks += round((slow * self.ticks_per_slow_tick - ticks) / 2**32) * 2**32
        return round(ticks * 10**9 / (self.ticks_per_second << self.shift))


@dataclass(frozen=True)
class Measurement:
    """Of one call, in bytes where not named otherwise. All of it is the same on every run."""

    outputs: Arrays
    instructions: int  # with the few that load the call's arguments
    flash: int  # of the whole program
    ram: int  # the context and the workspace
    stack: int  # that the call wrote to
    promised_stack: int  # by the header


@dataclass(frozen=True)
class Board(Machine):
    """A machine without an operating system, which runs the programs in boards/."""

    link: Sequence[object]
    clock: Clock | None = None

    def with_diagnostics(self) -> "Board":
        """The same with a runtime that has messages."""
        flags = (*self.toolchain.cxx_flags, "-DTENON_DIAGNOSTICS=1")
        return replace(self, toolchain=replace(self.toolchain, cxx_flags=flags))

    def build(self, folder: Path, *arguments: object, parts: Sequence[str] = ()) -> Path:
        """Links sources and objects with the board's start-up code and the runtime."""
        execute(
            *(self.toolchain.compiler, *self.toolchain.flags, *STRICT, "-Os", f"-I{BOARDS}"),
            *(f"-I{INCLUDE}", f"-I{folder}", *toolchains.SECTIONS, *arguments, *self.link),
            *(self.toolchain.build_runtime(*parts), "-lm", "-Wl,--gc-sections,--fatal-warnings"),
            *("-o", folder / "program"),
        )
        return folder / "program"

    def start(self, program: Path, data: bytes = b"", *options: object, status: int = 0) -> bytes:
        """Gives what the program writes, if `data` is what it reads."""
        folder = program.parent
        (folder / "input.bin").write_bytes(data)
        execute(*self.emulator, program.name, *options, cwd=folder, status=status, timeout=600)
        return (folder / "output.bin").read_bytes()

    def call(
        self,
        source: str,
        compiled: CompiledModel,
        inputs: Mapping[str, np.ndarray],
        like: Arrays,
        macros: Sequence[str],
        options: Sequence[object],
        status: int,
    ) -> bytes:
        arrays = [inputs[port["name"]] for port in compiled.interface["inputs"]]
        lists = {
            "DIMS": [*compiled.find_dims(inputs), 0],
            "INPUT_SIZES": [array.nbytes for array in arrays],
            "OUTPUT_SIZES": [array.nbytes for array in like],
            "ROOM": [sum(array.nbytes for array in [*arrays, *like])],
        }
        program = self.build(
            compiled.folder,
            *compiled.options,
            *(f"-D{name}={','.join(map(str, values))}" for name, values in lists.items()),
            *(f"-D{macro}" for macro in macros),
            BOARDS / source,
            compiled.folder / "model.o",
        )
        data = b"".join(array.tobytes() for array in arrays)
        return self.start(program, data, *options, status=status)

    def run(
        self,
        model: Path,
        inputs: Mapping[str, np.ndarray],
        like: Arrays,
        folder: Path,
        *flags: object,
        status: int = 0,
    ) -> Arrays:
        compiled = CompiledModel(model, folder, *flags, target=self.flags)
        macros, devices = [], []
        if (folder / "model.weights").exists():
            macros = [f"FLASH={FLASH}"]
            devices = ["-device", f"loader,file=model.weights,addr={FLASH},force-raw=on"]
        written = self.call("static_model.c", compiled, inputs, like, macros, devices, status)
        return [] if status else split_like(written, like)

    def measure(
        self,
        model: Path,
        inputs: Mapping[str, np.ndarray],
        like: Arrays,
        folder: Path,
        *flags: object,
        status: int = 0,
        misaligned: bool = False,
    ) -> Measurement:
        """As `run`, in the least program that can. With `misaligned` the runtime must copy."""
        assert self.clock, "this board cannot count instructions"
        compiled = CompiledModel(model, folder, *flags, target=self.flags)
        macros, options = ["MISALIGNED"] * misaligned, ["-icount", f"shift={self.clock.shift}"]
        written = self.call("measure_model.c", compiled, inputs, like, macros, options, status)
        report, *outputs = split_like(written, [np.zeros((4, 2), np.uint32), *like])
        idle, start, end, (stack, ram) = report.tolist()
        count = self.clock.count_instructions
        promised = re.search(r"MODEL_STACK_SIZE (\d+)", (folder / "model.h").read_text())
        assert promised
        instructions = count(start, end) - count(idle, start)
        flash = count_flash(folder / "program")
        return Measurement(outputs, instructions, flash, ram, stack, int(promised[1]))


def split_like(data: bytes, like: Arrays) -> Arrays:
    arrays, offset = [], 0
    for array in like:
        arrays.append(np.frombuffer(data, array.dtype, array.size, offset).reshape(array.shape))
        offset += array.nbytes
    return arrays


def count_flash(file: Path) -> int:
    """The code, constants and initial data of a program or an object."""
    text, data = execute("llvm-size-22", file).stdout.splitlines()[1].split()[:2]
    return int(text) + int(data)


def on_qemu(toolchain: Toolchain, cpu: str, emulator: str, start: str, clock: Clock) -> Board:
    """`start` is the stem of the start-up code and the linker script."""
    command = [*emulator.split(), "-nodefaults", "-display", "none", "-semihosting", "-kernel"]
    link = [BOARDS / f"{start}.c", "-T", BOARDS / f"{start}.ld"]
    return Board(toolchain, cpu, command, [*link, "-nostartfiles", "-Wl,-z,noexecstack"], clock)


def cortex_m(toolchain: Toolchain, cpu: str, board: str) -> Board:
    hertz = (20 if "mps3" in board else 25) * 10**6
    # An instruction lasts for dozens of ticks, so that rounding gives the exact count.
    clock = Clock(10, hertz, hertz // 100)
    emulator = f"qemu-system-arm -M {board}"
    return on_qemu(toolchain, cpu, emulator, "cortex_m", clock)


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
    "rv32": on_qemu(
        toolchains.RV32,
        "generic-rv32+m+a+c",
        "qemu-system-riscv32 -M virt -cpu rv32,f=false,d=false -bios none",
        "riscv",
        Clock(0, 10**9, 2**32),
    ),
}
MICROCONTROLLERS = ["cortex-m0", "cortex-m4", "cortex-m55", "rv32"]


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
