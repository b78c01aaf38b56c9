"""tenon_add_model() in other people's projects."""

import os
import shutil

import numpy as np
import onnx
import pytest
from install_support import EXAMPLES, HELLO, Project, commit_sources, install, open_example
from support import TOOL, execute

GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
scale (double[batch] x, double[1] shift) => (double[batch] y) {
  scaled = Mul (x, factor)
  shifted = Add (scaled, shift)
  y = Pow (shifted, x)
}
"""
LISTS = """
cmake_minimum_required(VERSION 3.10)
project(Product C)
find_package(Tenon 0.1 REQUIRED COMPONENTS runtime grad)
find_package(Tenon REQUIRED)
tenon_add_model(my-net MODEL "the models/net.onnx"
  FLAGS --cpu native --dim batch=${BATCH} --const "shift=the models/shift.npy")
add_subdirectory(app)
"""
APP = """
add_executable(app main.c)
target_link_libraries(app PRIVATE my-net)
"""
MAIN = r"""
#include "my_net.h"
#include <stdio.h>
int main(void) {
  double x[MY_NET_X_COUNT] = {2}, y[MY_NET_Y_COUNT];
  tenon_context *context;
  if (tenon_context_create(&my_net_module, NULL, &context) || my_net_run(context, x, y))
    return 1;
  printf("%d %g", MY_NET_X_COUNT, y[0]);
  return 0;
}
"""


def write_product(source):
    (source / "app").mkdir(parents=True)
    (source / "the models").mkdir()
    (source / "CMakeLists.txt").write_text(LISTS)
    (source / "app" / "CMakeLists.txt").write_text(APP)
    (source / "app" / "main.c").write_text(MAIN)
    write_model(source / "the models", "net 1.data")
    np.save(source / "the models" / "shift.npy", [1.0])


def write_model(folder, data_file):
    model = onnx.parser.parse_model(GRAPH)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([3.0]), "factor"))
    options = {"save_as_external_data": True, "location": data_file, "size_threshold": 0}
    onnx.save(model, folder / "net.onnx", **options)


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_a_model_is_rebuilt_exactly_when_something_that_it_needs_changes(generator, tmp_path):
    prefix, source = install(tmp_path), tmp_path / "my prodüct (模型)"
    write_product(source)
    models = source / "the models"
    project = Project(source, f"-DCMAKE_PREFIX_PATH={prefix}", generator=generator)

    def assert_rebuilds(output):
        assert project.build().count("Compiling the model") == 1
        assert project.run("app/app").stdout == output
        assert "Compiling the model" not in project.build()

    project.configure("-DBATCH=1")
    assert_rebuilds("1 49")
    np.array([4.0]).tofile(models / "net 1.data")
    assert_rebuilds("1 81")
    np.save(models / "shift.npy", [2.0])
    assert_rebuilds("1 100")
    project.configure("-DBATCH=5")
    assert_rebuilds("5 100")
    os.utime(prefix / "bin" / "tenon")
    assert_rebuilds("5 100")
    (models / "net 1.data").unlink()
    write_model(models, "other.data")
    assert_rebuilds("5 64")

    (models / "net.onnx").write_text("")
    assert "net.onnx: this file is empty" in project.build(status=1 if generator == "Ninja" else 2)
    assert "libstdc++" not in execute("readelf", "--dynamic", project.folder / "app" / "app").stdout


def test_a_cross_build_follows_a_toolchain_that_names_only_c(tmp_path):
    toolchain = tmp_path / "aarch64.cmake"
    toolchain.write_text(
        "set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_SYSTEM_PROCESSOR aarch64)\n"
        "set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)\nset(CMAKE_C_FLAGS_INIT -mcpu=cortex-a53)\n"
        "set(CMAKE_FIND_ROOT_PATH /usr/aarch64-linux-gnu)\n"
        "set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)\n"
        "set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)\n"
    )
    project = open_example("hello", tmp_path, f"--toolchain={toolchain}")
    project.build()
    program = project.folder / "hello"
    emulator = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]
    assert execute(*emulator, program).stdout == HELLO
    assert b"cortex-a53" in (project.folder / "model.tenon" / "model.o").read_bytes()
    assert "libstdc++" not in execute("readelf", "--dynamic", program).stdout


def test_fetchcontent_builds_the_runtime_alone(tmp_path):
    source = shutil.copytree(EXAMPLES / "hello", tmp_path / "hello")
    url = commit_sources(tmp_path / "repository")
    fetch = (
        f"include(FetchContent)\nFetchContent_Declare(Tenon GIT_REPOSITORY {url} GIT_TAG main)\n"
        "FetchContent_MakeAvailable(Tenon)"
    )
    lists = source / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("find_package(Tenon REQUIRED)", fetch))
    project = Project(source)
    missing = project.configure(f"-DTENON_EXECUTABLE={tmp_path / 'missing'}", status=1)
    assert "needs the program `tenon`" in missing.stderr
    project.configure(f"-DTENON_EXECUTABLE={TOOL}")
    project.build()
    assert project.run("hello").stdout == HELLO
    assert "LLVM_DIR" not in (project.folder / "CMakeCache.txt").read_text()
    assert [path.name for path in project.folder.rglob("libtenon_*.a")] == ["libtenon_runtime.a"]


def test_a_call_without_a_model_shows_the_usage(tmp_path):
    project = open_example("hello", tmp_path)
    lists = project.source / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("MODEL model.json", "model.json"))
    assert "usage: tenon_add_model(TARGET MODEL file" in project.configure(status=1).stderr


def test_a_model_follows_the_cpu_and_the_float_abi_of_a_bare_metal_toolchain(tmp_path):
    settings = {
        "SYSTEM_NAME": "Generic",
        "C_COMPILER": "clang-22",
        "C_COMPILER_TARGET": "arm-none-eabi",
        "C_FLAGS": "-mcpu=cortex-m4 -mfloat-abi=hard",
        "TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY",
    }
    project = open_example("hello", tmp_path, *(f"-DCMAKE_{k}={v}" for k, v in settings.items()))
    project.configure()
    # Only this step: a whole build would need a C library for the board.
    step = execute("ninja", "-t", "commands", "-s", "model.tenon/model.o", cwd=project.folder)
    execute("sh", "-c", step.stdout)
    attributes = execute("readelf", "-A", project.folder / "model.tenon" / "model.o").stdout
    assert "v7E-M" in attributes and "Tag_ABI_VFP_args: VFP registers" in attributes
    runtime = execute("ninja", "-t", "commands", "tenon_runtime", cwd=project.folder).stdout
    assert "--target=arm-none-eabi" in runtime and settings["C_FLAGS"] in runtime


def test_flags_bring_a_device_library_and_a_weights_file_with_them(tmp_path):
    project = open_example("hello", tmp_path)
    with (project.source / "CMakeLists.txt").open("a") as lists:
        lists.write(
            "tenon_add_model(apart MODEL model.json NAME model FLAGS --cpu native --weights file)\n"
            'install(FILES "$<TARGET_PROPERTY:apart,TENON_WEIGHTS_FILE>" DESTINATION .)\n'
            "tenon_add_model(on_gpu MODEL model.json NAME model FLAGS --device=opencl)\n"
            "add_executable(hello_gpu main.c)\n"
            "target_link_libraries(hello_gpu PRIVATE on_gpu)\n"
        )
    project.build()
    assert project.run("hello_gpu").stdout == HELLO
    execute("cmake", "--install", project.folder, "--prefix", tmp_path / "product")
    assert [path.name for path in (tmp_path / "product").iterdir()] == ["model.weights"]
