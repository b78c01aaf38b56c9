"""One model on many CPUs: variants, CPUs that lack features, and reproducible objects."""

import os
import re

import pytest
from c_program import CProgram
from loaded_model import Status
from onnx_support import assert_same, run_onnxruntime, save
from small_networks import each_network, make_convolutional, make_elementwise, make_transformer
from support import node, run_model, tenon, write_graph
from toolchains import host_has, needs, on_x86

AARCH64 = ["--target", "aarch64-linux-gnu"]


def assert_program_matches(program, model, inputs, emulator):
    """Gives the variant that ran."""
    expected = run_onnxruntime(model, inputs)
    variant = program.start(inputs, emulator).stdout.strip()
    assert_same(program.outputs_like(expected), expected, tolerance=1e-5)
    return variant


@on_x86
@each_network
def test_each_variant_of_a_portable_object(make, tmp_path):
    model, inputs = make()
    library = tmp_path / "model.so"
    tenon("compile", save(model, tmp_path), "-o", library)
    expected = run_onnxruntime(model, inputs)
    for variant, feature in [("baseline", "sse2"), ("avx2", "avx2"), ("avx512", "avx512vl")]:
        if not host_has(feature):
            error = tenon("bench", library, "--variant", variant, status=1).stderr
            assert f"this CPU cannot run code for {variant}" in error
            continue
        one, three = (
            run_model(library, inputs, tmp_path, "--variant", variant, "--threads", threads)
            for threads in (1, 3)
        )
        assert_same(one, expected, tolerance=1e-5)
        assert_same(three, one)


@on_x86
@needs("qemu-x86_64")
def test_a_portable_object_picks_what_the_cpu_has(tmp_path):
    model, inputs = make_transformer()
    program = CProgram(save(model, tmp_path), tmp_path)
    for cpu, variant in [
        ("Opteron_G1", "baseline"),
        ("SandyBridge", "baseline"),
        ("Haswell,-fma", "baseline"),
        # Without XSAVE, no operating system can have enabled the wide registers.
        ("Haswell,-xsave", "baseline"),
        ("Haswell", "avx2"),
    ]:
        emulator = ["qemu-x86_64", "-cpu", cpu]
        assert assert_program_matches(program, model, inputs, emulator) == variant, cpu


@on_x86
@needs("qemu-x86_64")
@pytest.mark.parametrize(("wanted", "present"), [("haswell", "Nehalem"), ("znver4", "Haswell")])
def test_a_cpu_that_lacks_features_gets_a_status(wanted, present, tmp_path):
    model, inputs = make_elementwise()
    program = CProgram(save(model, tmp_path), tmp_path, "--cpu", wanted)
    emulator = ["qemu-x86_64", "-cpu", present]
    process = program.start(inputs, emulator, status=Status.UNSUPPORTED_CPU)
    assert "CPU" in process.stderr


def test_aarch64_code_is_neon(tmp_path):
    inputs = {"a": ("f32", [64, 64]), "b": ("f32", [64, 64])}
    nodes = [node("matmul", "a b", "product"), node("div", "a b", "quotient")]
    graph = write_graph(tmp_path / "model.json", inputs, nodes, ["product", "quotient"])
    assembly = tenon("compile", graph, *AARCH64, "--emit", "asm").stdout
    assert re.search(r"fmla\s+v\d+\.4s", assembly)
    assert re.search(r"fdiv\s+v\d+\.4s", assembly)


@pytest.mark.parametrize("flags", [[], AARCH64], ids=["portable", "aarch64"])
def test_the_same_flags_give_the_same_bytes(flags, tmp_path):
    """On all cores and on one, from other folders and with other temporary files."""
    cores, results = os.sched_getaffinity(0), []
    for name, affinity in [("first", cores), ("another", {min(cores)})]:
        folder = tmp_path / name
        folder.mkdir()
        source = save(make_convolutional()[0], folder)
        options = {
            "env": {**os.environ, "TMPDIR": str(folder)},
            "preexec_fn": lambda affinity=affinity: os.sched_setaffinity(0, affinity),
        }
        tenon("compile", source, *flags, "-o", folder / "model.o", **options)
        results.append([(folder / file).read_bytes() for file in ("model.o", "model.h")])
    assert results[0] == results[1]
