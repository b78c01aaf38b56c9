"""One model on many CPUs: variants, CPUs that lack features, AArch64, and reproducible objects."""

import os
import platform
import re
import shutil

import numpy as np
import pytest
from c_program import CProgram
from onnx import numpy_helper
from onnx_support import assert_same, parse, run_onnxruntime, save
from support import INCLUDE, SOURCE, execute, node, run_model, tenon, write_graph

UNSUPPORTED_CPU = 7
AARCH64 = ["--target", "aarch64-linux-gnu"]

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


def make_network(text, weights, inputs):
    """A model with seeded weights, and inputs for it."""
    random, model = np.random.default_rng(0), parse(text)
    for name, shape in weights.items():
        values = random.standard_normal(shape, np.float32) / 4
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    return model, inputs(random)


def make_convolutional():
    return make_network(
        """(float[batch, 3, 23, 21] image) => (float[batch, 10] scores) {
          stem = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (image, w1, b1)
          active = Relu (stem)
          depthwise = Conv <pads = [1, 1, 1, 1], group = 20> (active, w2)
          both = Concat <axis = 1> (active, depthwise)
          pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (both)
          mixed = Conv (pooled, w3)
          gated = HardSwish (mixed)
          mean = GlobalAveragePool (gated)
          flat = Flatten (mean)
          scores = Gemm <transB = 1> (flat, w4)
        }""",
        {"w1": (20, 3, 3, 3), "b1": 20, "w2": (20, 1, 3, 3), "w3": (33, 40, 1, 1), "w4": (10, 33)},
        lambda random: {"image": random.standard_normal((2, 3, 23, 21), np.float32)},
    )


def make_transformer():
    return make_network(
        """(int64[length] tokens) => (float[length, 40] y) <int64[3] heads = {0, 2, 20},
                                                          int64[2] merged = {0, 40}> {
          x = Gather (table, tokens)
          normal = LayerNormalization (x, scale, shift)
          projected = MatMul (normal, qkv)
          q, k, v = Split <axis = -1, num_outputs = 3> (projected)
          q3 = Reshape (q, heads)
          k3 = Reshape (k, heads)
          v3 = Reshape (v, heads)
          queries = Transpose <perm = [1, 0, 2]> (q3)
          keys = Transpose <perm = [1, 2, 0]> (k3)
          values = Transpose <perm = [1, 0, 2]> (v3)
          scores = MatMul (queries, keys)
          weights = Softmax (scores)
          attended = MatMul (weights, values)
          rows = Transpose <perm = [1, 0, 2]> (attended)
          joined = Reshape (rows, merged)
          dense = MatMul (joined, out)
          smooth = Gelu (dense)
          y = Add (smooth, x)
        }""",
        {"table": (50, 40), "scale": 40, "shift": 40, "qkv": (40, 120), "out": (40, 40)},
        lambda random: {"tokens": random.integers(0, 50, 37)},
    )


def make_elementwise():
    return make_network(
        """(float[n, 2] points, int32[n, 1] counts, float16[n, 1] halves)
            => (float[n, 3] y, int32[n, 1] quotients, float16[n, 1] rounded, uint8[n, 1] bytes)
            <int32 seven = {7}> {
          a, b = Split <axis = 1, num_outputs = 2> (points)
          wave = Sin (a)
          growth = Exp (b)
          curve = Tanh (a)
          root = Log (growth)
          lower = Less (a, b)
          chosen = Where (lower, curve, root)
          widened = Cast <to = 1> (halves)
          product = Mul (wave, widened)
          y = Concat <axis = 1> (product, growth, chosen)
          quotients = Div (counts, seven)
          rounded = Cast <to = 10> (a)
          bytes = Cast <to = 2> (counts)
        }""",
        {},
        lambda random: {
            "points": random.standard_normal((1003, 2), np.float32),
            "counts": random.integers(-1000, 1000, (1003, 1), np.int32),
            "halves": random.standard_normal((1003, 1)).astype(np.float16),
        },
    )


each_network = pytest.mark.parametrize(
    "make", [make_convolutional, make_transformer, make_elementwise]
)


def assert_program_matches(program, model, inputs, emulator):
    """Gives the variant that ran."""
    expected = run_onnxruntime(model, inputs)
    variant = program.start(inputs, emulator).stdout.strip()
    assert_same(program.outputs_like(expected), expected, tolerance=1e-5)
    return variant


def host_has(*features):
    with open("/proc/cpuinfo") as info:
        return set(features) <= set(info.read().split())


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
    process = program.start(inputs, ["qemu-x86_64", "-cpu", present], status=UNSUPPORTED_CPU)
    assert "CPU" in process.stderr


@pytest.fixture(scope="module")
def aarch64_runtime(tmp_path_factory):
    path = tmp_path_factory.mktemp("aarch64") / "runtime.o"
    options = ["-std=c++20", "-fno-exceptions", "-fno-rtti", f"-I{SOURCE}", f"-I{INCLUDE}"]
    sources = sorted(SOURCE.glob("runtime/core/*.cpp"))
    execute("aarch64-linux-gnu-g++", *options, "-r", *sources, "-o", path)
    return path


@needs("qemu-aarch64", "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-g++")
@each_network
def test_aarch64_code_runs(make, aarch64_runtime, tmp_path):
    model, inputs = make()
    program = CProgram(
        save(model, tmp_path),
        tmp_path,
        *AARCH64,
        compiler="aarch64-linux-gnu-gcc",
        libraries=[aarch64_runtime, "-static"],
    )
    assert_program_matches(program, model, inputs, ["qemu-aarch64", "-cpu", "cortex-a53"])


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
