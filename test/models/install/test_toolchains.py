"""The documented CMake route, with toolchains as the makers of small systems have them."""

import json
import re

import numpy as np
import pytest
from install_support import EXAMPLES, HELLO, Project, install, open_example
from machines import MACHINES, count_flash
from support import execute
from toolchains import needs

SENSOR = json.loads((EXAMPLES / "firmware" / "sensor.json").read_text())
GAIN, OFFSET = (np.reshape(each["values"], each["shape"]) for each in SENSOR["constants"])
READINGS = np.array([[-16, 8, 240], [248, -12, -4]])
ARM, RISCV = "arm-none-eabi-gcc", "riscv64-unknown-elf-gcc"


def run_firmware(project, board, program):
    """Gives the numbers that it prints, once it is known to have no heap or position tables."""
    file = project.folder / program
    assert not re.search(r"malloc|sbrk|GLOBAL_OFFSET", execute("llvm-nm-22", file).stdout)
    lines = execute(*MACHINES[board].emulator, file, timeout=60).stderr.splitlines()
    rows = [line.split()[1:] for line in lines if line.startswith(("force", "offset"))]
    return np.array(rows, int)


@needs(ARM, "qemu-system-arm")
def test_the_example_infers_and_trains_on_a_cortex_m4(tmp_path):
    project = open_example("firmware", tmp_path, "--toolchain=cortex-m4.cmake")
    project.build()
    np.testing.assert_array_equal(
        run_firmware(project, "cortex-m4", "correct"), READINGS @ GAIN + OFFSET
    )
    np.testing.assert_array_equal(
        run_firmware(project, "cortex-m4", "calibrate"), [0, 0, 1000] - READINGS[:1] @ GAIN
    )
    assert count_flash(project.folder / "correct") < 8 << 10


@needs(RISCV, "qemu-system-riscv32")
def test_the_example_infers_on_rv32_and_has_diagnostics_if_asked(tmp_path):
    project = open_example("firmware", tmp_path, "--toolchain=rv32.cmake", "-DTENON_DIAGNOSTICS=ON")
    project.configure()
    execute("cmake", "--build", project.folder, "--target", "correct")
    np.testing.assert_array_equal(
        run_firmware(project, "rv32", "correct"), READINGS @ GAIN + OFFSET
    )
    program = (project.folder / "correct").read_bytes()
    assert b"TNMD" in program and b"give it memory of its own" in program


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("installation"))


def compile_model_with(compiler, flags, prefix, folder, status=0):
    """Gives the project of only a model. It leaves out the runtime, which is slow to configure."""
    (folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(Product C)\n"
        "add_library(Tenon::runtime INTERFACE IMPORTED)\nfind_package(Tenon REQUIRED)\n"
        f"tenon_add_model(model MODEL {EXAMPLES / 'firmware' / 'sensor.json'})\n"
    )
    settings = {
        "PREFIX_PATH": prefix,
        "SYSTEM_NAME": "Linux" if "linux" in compiler else "Generic",
        "C_COMPILER": compiler,
        "C_FLAGS": flags,
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
    }
    project = Project(folder, *(f"-DCMAKE_{name}={value}" for name, value in settings.items()))
    return project, project.configure(status=status)


def describe_machine(file):
    """What an object says that it needs: its ELF flags, and its attributes or extensions."""
    text = execute("readelf", "-h", "-A", file).stdout
    if extensions := re.search(r'Tag_RISCV_arch: "(.*)"', text):
        names = set(re.sub(r"\d+p\d+", "", extensions[1]).split("_"))
        # Each compiler spells out other parts of the same extensions.
        implied = {"zicsr", "zifencei", "zmmul", "zaamo", "zalrsc", "zca", "zcf", "zcd"}
        return re.findall(r"Flags: .*", text), names - implied
    tags = "CPU_arch|CPU_arch_profile|FP_arch|MVE_arch|Advanced_SIMD_arch|ABI_VFP_args"
    return sorted(re.findall(rf"Tag_(?:{tags}): .*|Tag_ABI_HardFP_use: SP only", text))


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        pytest.param(compiler, flags, marks=needs(compiler))
        for compiler, flags in [
            (RISCV, "-march=rv32imc -mabi=ilp32"),
            (RISCV, "-march=rv32imafc_zbb -mabi=ilp32"),
            (RISCV, "-march=rv32imafdc -mabi=ilp32f"),
            (RISCV, "-march=rv32emc -mabi=ilp32e"),
            (RISCV, "-march=rv64imac -mabi=lp64"),
            (ARM, "-march=armv6s-m -mthumb"),
            (ARM, "-march=armv7e-m+fp -mfloat-abi=hard"),
            (ARM, "-march=armv8.1-m.main+mve.fp -mfloat-abi=hard"),
            (ARM, "-mcpu=cortex-m7 -mfpu=fpv5-sp-d16 -mfloat-abi=hard"),
            (ARM, "-mcpu=cortex-m55+nomve -mfloat-abi=hard"),
            ("clang-22", "--target=arm-none-eabi -march=armv8-m.main+dsp+fp -mfloat-abi=hard"),
            ("arm-linux-gnueabihf-gcc", ""),
            ("arm-linux-gnueabihf-gcc", "-march=armv7-a+neon-vfpv4"),
        ]
    ],
)
def test_a_model_needs_the_machine_that_the_project_s_c_does(compiler, flags, prefix, tmp_path):
    project, _ = compile_model_with(compiler, flags, prefix, tmp_path)
    project.build()
    source = "float twice(float x) { return 2 * x; }"
    execute(compiler, *flags.split(), "-xc", "-", "-c", "-o", tmp_path / "c.o", input=source)
    model = project.folder / "model.tenon" / "model.o"
    assert describe_machine(model) == describe_machine(tmp_path / "c.o")


@needs("aarch64-linux-gnu-gcc")
@pytest.mark.parametrize(("march", "added"), [("armv8-a", b""), ("armv8.2-a+dotprod", b"+dotprod")])
def test_on_aarch64_only_an_march_with_more_features_names_a_cpu(march, added, prefix, tmp_path):
    project, _ = compile_model_with("aarch64-linux-gnu-gcc", f"-march={march}", prefix, tmp_path)
    project.build()
    code = (project.folder / "model.tenon" / "model.o").read_bytes()
    assert re.findall(rb"kernel0\.baseline([^\0]*)", code) == [added]


@needs(ARM)
def test_an_abi_that_models_cannot_have_is_refused(prefix, tmp_path):
    _, process = compile_model_with(ARM, "-mabi=apcs-gnu", prefix, tmp_path, status=1)
    assert "cannot compile models for -mabi=apcs-gnu" in process.stderr


def build_hello(triple, flags, folder):
    settings = {"SYSTEM_NAME": "Linux", "C_COMPILER": f"{triple}-gcc", "C_FLAGS": flags}
    settings["EXE_LINKER_FLAGS"] = "-static"
    project = open_example("hello", folder, *(f"-DCMAKE_{k}={v}" for k, v in settings.items()))
    project.build()
    return project.folder / "hello"


@needs("i686-linux-gnu-gcc", "qemu-i386")
def test_a_model_for_i686_runs_on_the_cpus_that_have_its_features(tmp_path):
    # Without optimization the C code uses none of SSE4, so the program can say what is missing.
    program = build_hello("i686-linux-gnu", "-march=nehalem", tmp_path)
    assert execute("qemu-i386", "-cpu", "Nehalem", program).stdout == HELLO
    assert "CPU lacks" in execute("qemu-i386", "-cpu", "core2duo", program, status=1).stderr


@needs("arm-linux-gnueabihf-gcc", "qemu-arm")
def test_a_program_for_armhf_runs(tmp_path):
    program = build_hello("arm-linux-gnueabihf", "", tmp_path)
    assert execute("qemu-arm", "-cpu", "cortex-a8", program).stdout == HELLO
