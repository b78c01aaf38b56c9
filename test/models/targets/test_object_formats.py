"""Mach-O and COFF, which nothing here can run: their structure, and that linkers accept them."""

import re

import pytest
from c_program import CProgram
from onnx_support import save
from small_networks import make_convolutional, write_every_function
from support import build_program, execute, node, tenon, write_graph
from toolchains import WINDOWS, needs

pytestmark = needs("llvm-nm-22", "llvm-readobj-22", "ld64.lld-22", "lld-link-22")

EXPORTS = {"model_module", "model_run", "model_workspace_size"}
FORMATS = {
    "arm64-apple-macos11": "Mach-O arm64",
    "x86_64-apple-macos11": "Mach-O 64-bit x86-64",
    "x86_64-pc-windows-msvc": "COFF-x86-64",
    "aarch64-pc-windows-msvc": "COFF-ARM64",
}
C99_MATH = (
    "acos acosh asin asinh atan atan2 atanh ceil cos cosh erf exp expm1 floor fma fmod hypot log "
    "log1p pow rint sin sinh sqrt tan tanh trunc"
).split()
# What a system's own compiler asks for too.
SUPPORT = {"memcpy", "memset", "memmove", "bzero", "_fltused", "__chkstk", "__sincos_stret"}

each_format = pytest.mark.parametrize("triple", FORMATS)


def symbols(path, triple, which):
    listed = execute("llvm-nm-22", "--extern-only", which, "--format=just-symbols", path).stdout
    names = {name.removeprefix("_" if "apple" in triple else "") for name in listed.split()}
    # COFF shares equal vector constants between objects, under names of this form.
    return {name for name in names if not re.match(r"__(real|[xyz]mm)@|.*:$", name)}


def link_library(code, triple, folder):
    """A dynamic library, with a stand-in for whatever `code` leaves to others."""
    names = symbols(code, triple, "--undefined-only")
    stand_ins = "".join(f"void {name}(void) {{}}" for name in names)
    other, library = folder / "other.o", folder / "library"
    execute(
        "clang-22",
        f"--target={triple}",
        "-w",
        "-fno-builtin",
        "-c",
        "-xc",
        "-",
        "-o",
        other,
        input=stand_ins,
    )
    if "apple" in triple:
        options = ["-arch", triple.split("-")[0], "-platform_version", "macos", "11.0", "11.0"]
        execute(
            "ld64.lld-22",
            "-dylib",
            "-fatal_warnings",
            "-fixup_chains",
            *options,
            "-u",
            "_model_run",
            code,
            other,
            "-o",
            library,
        )
    else:
        options = ["-dll", "-noentry", "-wx", "-export:model_run", "-export:model_module,DATA"]
        execute("lld-link-22", *options, code, other, f"-out:{library}")
    return library


@each_format
def test_an_archive_links_with_its_weights_aligned_and_constant(triple, tmp_path):
    source = save(make_convolutional()[0], tmp_path)
    flags = ["--target", triple, "--cpu", "portable" if "x86_64-pc" in triple else "baseline"]
    archive = tmp_path / ("model.a" if "apple" in triple else "model.lib")
    tenon("compile", source, *flags, "-o", archive)
    assert f"Format: {FORMATS[triple]}\n" in execute("llvm-readobj-22", archive).stdout
    assert symbols(archive, triple, "--defined-only") == EXPORTS
    assert symbols(archive, triple, "--undefined-only") - SUPPORT == {"tenon_call_dense"}
    if "windows" in triple:
        assert "model.call" in execute("llvm-readobj-22", "--unwind", archive).stdout

    tenon(
        "compile",
        source,
        *flags[:2],
        "--cpu=baseline",
        "--weights=file",
        "-o",
        tmp_path / "apart.o",
    )
    weights = (tmp_path / "apart.weights").read_bytes()[64:]
    library = link_library(archive, triple, tmp_path)
    position = library.read_bytes().index(weights)
    assert position % 64 == 0
    sections = execute("llvm-readobj-22", "--sections", library).stdout.split("Section {")[1:]
    starts = [
        (int(re.search(r"(?:Offset|PointerToRawData): (\w+)", section)[1], 0), section)
        for section in sections
    ]
    _, holder = max(entry for entry in starts if entry[0] <= position)
    assert re.search(r"Name: __const.*\n.*Segment: __TEXT|Name: \.rdata", holder)


@each_format
def test_every_function_needs_only_c99(triple, tmp_path):
    graph, _ = write_every_function(tmp_path)
    tenon("compile", graph, "--target", triple, "--cpu", "baseline", "-o", tmp_path / "model.obj")
    needed = symbols(tmp_path / "model.obj", triple, "--undefined-only")
    assert needed - SUPPORT - set(C99_MATH) == {"tenon_call_dense"}


@pytest.mark.parametrize("triple", ["arm64-apple-macos11", "wasm32-wasip1", "arm-none-eabi"])
def test_a_shared_library_is_only_for_systems_that_load_elf(triple, tmp_path):
    source = save(make_convolutional()[0], tmp_path)
    process = tenon("compile", source, "--target", triple, "-o", tmp_path / "model.so", status=1)
    assert f"for {triple}, write a .o or a .a" in process.stderr
    assert list(tmp_path.iterdir()) == [source]


@needs(f"{WINDOWS.triple}-g++")
def test_programs_for_windows_link_with_mingw(tmp_path):
    runtime = WINDOWS.build_runtime("grad")
    source = save(make_convolutional()[0], tmp_path)
    flags = ["--target", WINDOWS.triple, "--cpu", "avx2"]
    # Whole, so that every function of the runtime must find what it needs.
    libraries = ["-Wl,--whole-archive", runtime, "-Wl,--no-whole-archive"]
    CProgram(source, tmp_path, *flags, compiler=WINDOWS.compiler, libraries=libraries)
    imports = execute("llvm-readobj-22", "--coff-imports", tmp_path / "program.exe").stdout
    assert set(re.findall(r"Name: (\S+)", imports)) == {"KERNEL32.dll", "msvcrt.dll"}


BACKTRACE = """
#define _GNU_SOURCE
#include "net.h"
#include <execinfo.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

static void report(int signal) {
  void *frames[32];
  backtrace_symbols_fd(frames, backtrace(frames, 32), 1);
  _exit(signal != SIGSEGV);
}

int main(void) {
  static float y[64 * 64];
  float *unreadable = mmap(0, sizeof y, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  tenon_context *context;
  signal(SIGSEGV, report);
  return tenon_context_create(&net_module, 0, &context) || net_run(context, unreadable, y) || 2;
}
"""


def test_a_crash_in_a_kernel_can_be_traced_to_the_caller(tmp_path):
    graph = write_graph(
        tmp_path / "net.json", {"x": ("f32", [64, 64])}, [node("matmul", "x x", "y")], ["y"]
    )
    tenon("compile", graph, "-o", tmp_path / "net.o")
    program = build_program(BACKTRACE, [tmp_path / "net.o"], tmp_path, flags=["-rdynamic"])
    assert "(main+" in execute(program).stdout
