"""Models on other architectures, under emulation, and without an operating system."""

import re

import numpy as np
import pytest
from algorithm_graph import write_algorithms
from loaded_model import TYPES, Status
from machines import MACHINES, on_machines
from onnx_support import assert_same, run_onnxruntime, save
from small_networks import each_network, make_convolutional, make_transformer, write_every_function
from support import SHARED_MODELS, execute, inspect, node, run_model, tenon, write_graph


def expect_old_qemu_to_abort(machine, request):
    """Before version 8 it aborts on vector instructions that have their own rounding mode."""
    if machine is MACHINES["riscv64-v"]:
        version = re.search(r"version (\d+)", execute("qemu-riscv64", "--version").stdout)
        reason = "QEMU 7 aborts in decode_save_opc"
        request.applymarker(pytest.mark.xfail(int(version[1]) < 8, reason=reason, strict=True))


@on_machines()
@each_network
def test_a_network_matches_onnx_runtime(machine, make, tmp_path):
    model, inputs = make()
    expected = run_onnxruntime(model, inputs)
    actual = machine.run(save(model, tmp_path), inputs, expected, tmp_path)
    assert_same(actual, expected, tolerance=1e-5)


@on_machines()
def test_every_function_matches_the_reference(machine, request, tmp_path):
    """Linking shows too that the toolchain has whatever the code asks of its libraries."""
    expect_old_qemu_to_abort(machine, request)
    graph, inputs = write_every_function(tmp_path)
    expected = run_model(graph, inputs, tmp_path, "--reference")
    for have, want in zip(machine.run(graph, inputs, expected, tmp_path), expected, strict=True):
        if want.dtype.kind == "f":
            np.testing.assert_allclose(have, want, rtol=8 * np.finfo(want.dtype).eps)
        else:
            np.testing.assert_array_equal(have, want)


@on_machines()
def test_the_algorithms_match_the_reference(machine, tmp_path):
    graph, inputs = write_algorithms(tmp_path, boxes=1100)
    expected = run_model(graph, inputs, tmp_path, "--reference")
    assert_same(machine.run(graph, inputs, expected, tmp_path), expected)


@on_machines("aarch64", "riscv64-v", "wasm32", "cortex-m4", "cortex-m55")
@pytest.mark.parametrize("name", ["mnist.onnx", "resnet8_f32.tflite", "kws_int8.tflite"])
def test_a_trained_model_matches_the_reference(machine, name, request, tmp_path):
    model = SHARED_MODELS / name
    if not model.exists():
        pytest.skip(f"needs {model}")
    if "int8" in name:
        expect_old_qemu_to_abort(machine, request)
    interface = inspect(model)
    flags = [f"--dim={dim}=1" for dim in interface["dims"]]
    random, inputs = np.random.default_rng(0), {}
    for port in interface["inputs"]:
        shape = [extent if isinstance(extent, int) else 1 for extent in port["shape"]]
        inputs[port["name"]] = random.integers(0, 100, shape).astype(TYPES[port["type"]])
    expected = run_model(model, inputs, tmp_path, "--reference")
    assert_same(machine.run(model, inputs, expected, tmp_path, *flags), expected, tolerance=1e-5)


@on_machines("cortex-m55")
def test_weights_are_used_where_they_lie_in_flash(machine, tmp_path):
    model, inputs = make_convolutional()
    expected = run_onnxruntime(model, inputs)
    flags = ["--weights", "file", "--dim", "batch=2"]
    actual = machine.run(save(model, tmp_path), inputs, expected, tmp_path, *flags)
    assert_same(actual, expected, tolerance=1e-5)
    symbols = execute("llvm-nm-22", "--format=just-symbols", tmp_path / "program").stdout.split()
    assert "tenon_weights_attach" in symbols
    assert not {"malloc", "free", "printf", "strerror"} & set(symbols)


@on_machines("wasm32", "cortex-m4")
def test_a_failure_has_its_message_with_32_bit_pointers(machine, tmp_path):
    model, inputs = make_transformer()
    like = run_onnxruntime(model, inputs)
    inputs["tokens"][5] = 2**32 + 1  # in range, if only its low half were looked at
    if machine.clock:
        machine = machine.with_diagnostics()
    source = save(model, tmp_path)
    machine.run(source, inputs, like, tmp_path, "--diagnostics", status=Status.INDEX_OUT_OF_RANGE)
    assert "index 4294967297 is out of range" in (tmp_path / "output.bin").read_text()


@pytest.mark.parametrize(
    ("name", "wanted", "unwanted"),
    [
        ("riscv64", r"fmadd\.s", r"vset"),
        ("riscv64-v", r"vfm(acc|add)\.v", r"fmadd\.s"),
        ("wasm32", r"f32x4\.mul", r"f32\.mul"),
        ("rv32", r"__mulsf3", r"fmul|fmadd"),
        ("cortex-m0", r"__aeabi_fmul", r"\.f32"),
        ("cortex-m4", r"v(mul|fma)\.f32\s+s", r"__aeabi_f"),
        ("cortex-m55", r"vfma\.f32\s+q", r"vfma\.f32\s+s"),
    ],
)
def test_a_matmul_uses_the_machine_s_best_unit(name, wanted, unwanted, tmp_path):
    inputs = {"a": ("f32", [64, 64]), "b": ("f32", [64, 64])}
    graph = write_graph(tmp_path / "model.json", inputs, [node("matmul", "a b", "c")], ["c"])
    assembly = tenon("compile", graph, *MACHINES[name].flags, "--emit", "asm").stdout
    assert re.search(wanted, assembly)
    assert not re.search(unwanted, assembly)


@pytest.mark.parametrize(
    ("target", "cpu", "message"),
    [
        ("arm-none-eabihf", "cortex-m3", "thumbv7m has no floating-point unit"),
        ("thumbv6m-none-eabihf", "portable", "use a target that ends in eabi"),
        ("riscv64-linux-gnu", "baseline+vectors", '"vectors" is not a feature'),
        ("riscv64-linux-gnu", "baseline+novectors", '"novectors" is not a feature'),
        ("riscv64-linux-gnu", "baseline+32bit", '"32bit" is not a feature'),
    ],
)
def test_a_cpu_that_cannot_exist_is_refused(target, cpu, message, tmp_path):
    flags = ["--target", target, "--cpu", cpu, "-o", tmp_path / "model.o"]
    source = save(make_convolutional()[0], tmp_path)
    assert message in tenon("compile", source, *flags, status=2).stderr


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("--target riscv32-unknown-elf --cpu generic-rv32+m+c", "RVC, soft-float ABI"),
        ("--target riscv32-unknown-elf --cpu generic-rv32+m+f", "0x2, single-float ABI"),
        ("--target riscv32-unknown-elf --cpu generic-rv32+m+f --abi ilp32", "Flags: +0x0\n"),
        ("--target riscv64-linux-gnu --cpu generic-rv64", "RVC, double-float ABI"),
        ("--target arm-linux-gnueabihf", "Tag_CPU_arch: v7\n"),
        ("--target arm-linux-gnueabihf --cpu arm1176jzf-s", "Tag_CPU_arch: v6"),
    ],
)
def test_an_object_is_marked_for_its_machine(flags, wanted, tmp_path):
    graph = write_graph(
        tmp_path / "model.json", {"x": ("f32", [4])}, [node("neg", "x", "y")], ["y"]
    )
    tenon("compile", graph, *flags.split(), "-o", tmp_path / "model.o")
    assert re.search(wanted, execute("readelf", "-h", "-A", tmp_path / "model.o").stdout)


@pytest.mark.parametrize(
    ("machine", "abi", "message"),
    [
        ("rv32", "ilp32d", 'cannot have the ABI "ilp32d"; use ilp32 or ilp32e'),
        ("riscv64", "ilp32", "use lp64 or lp64f or lp64d"),
        ("cortex-m4", "aapcs", "--abi is for RISC-V"),
    ],
)
def test_an_abi_that_the_cpu_cannot_have_is_refused(machine, abi, message, tmp_path):
    graph = write_graph(
        tmp_path / "model.json", {"x": ("f32", [4])}, [node("neg", "x", "y")], ["y"]
    )
    flags = [*MACHINES[machine].flags, "--abi", abi, "-o", tmp_path / "model.o"]
    assert message in tenon("compile", graph, *flags, status=1).stderr
