"""Finding a GPU's driver, and the declarations through which the runtime calls it."""

import json
import os
import re

import numpy as np
import pytest
from gpu_support import DEVICES, find_drivers, wgpu_resources
from onnx_support import assert_same, parse, run, run_onnxruntime
from stand_in_drivers import build_stand_in
from support import SOURCE, execute, node, tenon, write_graph

find_drivers()

HEADERS = SOURCE / "runtime" / "devices"


def assert_compiles(text, folder, *flags):
    (folder / "check.cpp").write_text(text)
    execute("c++", "-std=c++20", "-fsyntax-only", f"-I{SOURCE}", *flags, folder / "check.cpp")


# Each parameter and result must be passed as the real one is.
SAME_SIGNATURE = """
#include <type_traits>
template <typename A, typename B> constexpr bool isAlike() {
  if constexpr (std::is_void_v<A> || std::is_void_v<B>) return std::is_same_v<A, B>;
  else return sizeof(A) == sizeof(B) && std::is_class_v<A> == std::is_class_v<B> &&
              std::is_floating_point_v<A> == std::is_floating_point_v<B>;
}
template <typename R, typename... A, typename S, typename... B>
constexpr bool matches(R (*)(A...), S (*)(B...)) {
  return isAlike<R, S>() && (isAlike<A, B>() && ...);
}
#define CHECK(ours, theirs) static_assert(matches(ours, theirs), #theirs);
"""


def test_the_opencl_declarations_match_the_headers(tmp_path):
    constants = re.findall(r"constexpr \w+ (\w+) =", (HEADERS / "opencl" / "Api.h").read_text())
    assert len(constants) > 30
    lines = [
        '#include "runtime/devices/opencl/Api.h"\n#include <CL/cl.h>',
        SAME_SIGNATURE,
        "#define FUNCTION(name, ...) CHECK(tenon::runtime::cl::Api().cl##name, cl##name)",
        "TENON_OPENCL_FUNCTIONS(FUNCTION)",
    ]
    for name in constants:
        theirs = "CL_" + re.sub("(?=[A-Z])", "_", name).upper()
        lines.append(f"static_assert(tenon::runtime::cl::{name} == {theirs});")
    assert_compiles("\n".join(lines), tmp_path, "-DCL_TARGET_OPENCL_VERSION=120")


def test_the_webgpu_declarations_match_the_headers(tmp_path):
    text = (HEADERS / "webgpu" / "Api.h").read_text()
    lines = [
        '#include "runtime/devices/webgpu/Api.h"\n#include "wgpu.h"',
        SAME_SIGNATURE,
        "using namespace tenon::runtime::wgpu;",
        "#define FUNCTION(name, ...) CHECK(Api().wgpu##name, wgpu##name)",
        "TENON_WEBGPU_FUNCTIONS(FUNCTION)",
    ]
    enumerations = re.findall(
        r"^(?:enum class|struct) (\w+) (?:\{ enum )?: \w+ \{(.*?)\}", text, re.M
    )
    for name, body in enumerations:
        for member in re.findall(r"(\w+) =", body):
            lines.append(f"static_assert(uint64_t({name}::{member}) == WGPU{name}_{member});")
    structures = dict(re.findall(r"^struct (\w+) \{\n(.*?)^\};", text, re.M | re.S))
    del structures["Api"]
    for name, body in structures.items():
        lines.append(f"static_assert(sizeof({name}) == sizeof(WGPU{name}));")
        for field in re.findall(r"(?:\(\*(?=callback)|[ *](?=\w+(?:\[\d+\])? =))(\w+)", body):
            if not field.startswith("unused"):
                lines.append(
                    f"static_assert(offsetof({name}, {field}) == offsetof(WGPU{name}, {field}));"
                )
                lines.append(
                    f"static_assert(sizeof({name}::{field}) == sizeof(WGPU{name}::{field}));"
                )
    assert len(enumerations) > 10 and len(structures) > 25 and len(lines) > 300
    assert_compiles("\n".join(lines), tmp_path, f"-I{wgpu_resources()}")


def list_devices(**variables):
    return json.loads(tenon("devices", "--json", env=os.environ | variables).stdout)


def test_devices_are_listed_with_their_limits():
    listing = list_devices(TENON_GPU_LIMITS="binding_size=1000,group_count=7")
    text = tenon("devices").stdout
    for backend in DEVICES:
        assert listing[backend]["error"] == ""
        device = listing[backend]["devices"][0]
        assert (device["binding_size"], device["group_count"]) == (992, 7)
        assert device["workgroup_size"] >= 256
        assert f"0  {device['name']}" in text


def test_a_missing_or_wrong_driver_is_explained(tmp_path):
    listing = list_devices(TENON_OPENCL_LIBRARY="absent.so", TENON_WEBGPU_LIBRARY="libm.so.6")
    assert re.match("OpenCL: cannot load.*absent.so.*; install", listing["opencl"]["error"])
    assert "libm.so.6 is not the driver that is needed" in listing["webgpu"]["error"]

    (tmp_path / "old.c").write_text("unsigned wgpuGetVersion(void) { return 27u << 24; }")
    execute("cc", "-shared", tmp_path / "old.c", "-o", tmp_path / "old.so")
    listing = list_devices(TENON_WEBGPU_LIBRARY=str(tmp_path / "old.so"))
    assert "is wgpu-native 27, but version 29 is needed" in listing["webgpu"]["error"]


def test_a_wgpu_native_without_a_version_is_known_by_its_interface(tmp_path):
    model = write_graph(tmp_path / "m.json", {"x": ("f32", [2])}, [node("neg", "x", "y")], ["y"])
    variables = build_stand_in("webgpu", tmp_path, VERSION=0)
    tenon("check", model, "--device", "webgpu", env=os.environ | variables)

    listing = list_devices(**build_stand_in("webgpu", tmp_path, VERSION=0, LONGER_LIMITS=1))
    assert "its structures are not those of wgpu-native 29" in listing["webgpu"]["error"]

    (tmp_path / "old.c").write_text("unsigned wgpuGetVersion(void) { return 0; }")
    execute("cc", "-shared", tmp_path / "old.c", "-o", tmp_path / "old.so")
    listing = list_devices(TENON_WEBGPU_LIBRARY=str(tmp_path / "old.so"))
    assert "it lacks wgpuComputePassEncoderSetImmediates" in listing["webgpu"]["error"]


def test_small_workgroups_give_the_same_bits(tmp_path, monkeypatch):
    model = parse("""(float[n, 70] x, float[70, 300] w, int64[5] rows) => (y, top, picked) {
        product = MatMul(x, w)
        y = Softmax(product)
        top = ReduceMax(product)
        picked = Gather(y, rows) }""")
    random = np.random.default_rng(0)
    inputs = {
        "x": random.standard_normal((37, 70), "f"),
        "w": random.standard_normal((70, 300), "f"),
        "rows": np.int64([0, 36, -1, 5, 5]),
    }

    def run_with(**variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return run(model, [*inputs.values()], tmp_path, "--device", "opencl", "--dim", "n=37")

    usual = run_with()
    assert_same(usual, run_onnxruntime(model, inputs), 1e-5)
    assert_same(run_with(POCL_MAX_WORK_GROUP_SIZE="16"), usual)
    assert_same(run_with(**build_stand_in("opencl", tmp_path, FEW_REGISTERS=48)), usual)


def test_the_program_cache_keeps_to_its_size(tmp_path):
    def fill(op, size):
        model = write_graph(tmp_path / "m.json", {"x": ("f32", [2])}, [node(op, "x", "y")], ["y"])
        variables = {"TENON_GPU_CACHE": str(tmp_path / "cache"), "TENON_GPU_CACHE_SIZE": str(size)}
        tenon("check", model, "--device", "opencl", env=os.environ | variables)
        return {file.name: file.stat().st_size for file in (tmp_path / "cache").iterdir()}

    ((first, size),) = fill("neg", 1 << 30).items()
    (second,) = fill("abs", size * 3 // 2)
    assert second != first


def test_a_loader_without_drivers_is_explained(tmp_path):
    nothing = {name: str(tmp_path) for name in ("OCL_ICD_VENDORS", "VK_ICD_FILENAMES")}
    for listing in list_devices(**nothing).values():
        assert "finds no device; install the driver" in listing["error"]


@pytest.mark.parametrize("backend", DEVICES)
@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        ([], {"TENON_OPENCL_LIBRARY": "absent", "TENON_WEBGPU_LIBRARY": "absent"}, "cannot load"),
        (["--gpu", "abacus"], {}, 'device "abacus"; there is 0 "'),
        ([], {"TENON_GPU": "99"}, 'device "99"'),
        ([], {"TENON_GPU_LIMITS": "buffers=3"}, "write it as buffer_size="),
        ([], {"TENON_GPU_CACHE_SIZE": "1G"}, "write it as a positive number of bytes"),
    ],
)
def test_a_model_without_its_device_is_an_error(backend, flags, variables, message, tmp_path):
    model = write_graph(tmp_path / "m.json", {"x": ("f32", [2])}, [node("neg", "x", "y")], ["y"])
    process = tenon(
        "check", model, "--device", backend, *flags, status=1, env=os.environ | variables
    )
    assert message in process.stderr
