"""Other systems' compilers, and the runtime as each of them builds it."""

import fcntl
import hashlib
import platform
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import BUILD, INCLUDE, SOURCE, execute

OPTIONS = ["-std=c++20", "-Os", "-fno-exceptions", "-fno-rtti", "-Wno-psabi", "-Werror"]
SECTIONS = ["-ffunction-sections", "-fdata-sections"]

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")


def host_has(*features: str) -> bool:
    return set(features) <= set(Path("/proc/cpuinfo").read_text().split())


def needs(*programs: str) -> pytest.MarkDecorator:
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


@dataclass(frozen=True)
class Toolchain:
    """`compiler` is a C compiler: the runtime needs C++ headers, but no C++ library."""

    triple: str
    compiler: str
    archiver: str
    flags: tuple[str, ...] = ()
    cxx_flags: tuple[str, ...] = ()

    def build_runtime(self, *parts: str) -> Path:
        """An archive of runtime/core and these other folders, kept until they change."""
        runtime = SOURCE / "runtime"
        sources = [
            file for part in ("core", *parts) for file in sorted(runtime.glob(f"{part}/*.cpp"))
        ]
        headers = b"".join(file.read_bytes() for file in sorted(runtime.rglob("*.h")))
        command = [self.compiler, *self.flags, *self.cxx_flags, *OPTIONS, *SECTIONS]
        command += [f"-I{SOURCE}", f"-I{INCLUDE}"]
        folder = BUILD / "test" / "runtimes" / self.triple
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            objects = [
                folder
                / f"{file.stem}-{digest(str(command).encode() + headers + file.read_bytes())}.o"
                for file in sources
            ]
            archive = folder / f"{digest(str(objects).encode())}.a"
            if not archive.exists():
                compile_missing(command, dict(zip(objects, sources, strict=True)))
                execute(self.archiver, "rcs", archive, *objects)
        return archive


def compile_missing(command: list[str], sources: dict[Path, Path]) -> None:
    """`sources` has that of each object. Parsing the standard headers only once halves the time."""
    with tempfile.TemporaryDirectory() as folder:
        common = Path(folder) / "common.h"
        common.write_text("#include <algorithm>\n#include <span>\n")
        execute(*command, "-xc++-header", common, "-o", f"{common}.gch")
        for code, source in sources.items():
            if not code.exists():
                execute(*command, "-include", common, "-c", source, "-o", code)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def gnu(triple: str, prefix: str = "", *flags: str) -> Toolchain:
    return Toolchain(triple, f"{prefix or triple}-gcc", f"{prefix or triple}-ar", flags)


AARCH64 = gnu("aarch64-linux-gnu")
RISCV64 = gnu("riscv64-linux-gnu")
WINDOWS = gnu("x86_64-w64-mingw32")
# Later cores run the code of these two.
CORTEX_M0 = gnu("arm-none-eabi", "arm-none-eabi", "-mcpu=cortex-m0")
CORTEX_M4F = gnu("arm-none-eabihf", "arm-none-eabi", "-mcpu=cortex-m4", "-mfloat-abi=hard")
# Debian has no C++ headers for bare RISC-V. The runtime needs only templates, and Arm's will do.
NEWLIB_CXX = max(Path("/usr/include/newlib/c++").glob("*"), default=Path())
RV32 = Toolchain(
    "riscv32-unknown-elf",
    "riscv64-unknown-elf-gcc",
    "riscv64-unknown-elf-ar",
    ("-march=rv32imac", "-mabi=ilp32", "--specs=picolibc.specs"),
    (f"-I{NEWLIB_CXX}", f"-I{NEWLIB_CXX}/arm-none-eabi"),
)
WASM32 = Toolchain(
    "wasm32-wasip1",
    "clang-22",
    "llvm-ar-22",
    # Debian keeps wasi-libc under the target's older name, and libc++ beside it.
    ("--target=wasm32-wasi", "-Wno-deprecated", "-isystem/usr/include/wasm32-wasi/c++/v1"),
)
