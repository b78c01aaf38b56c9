"""Whole models on both GPU backends: C programs, training, and graphs past a device's limits."""

import json
import os
import re
import sys

import numpy as np
import onnx
import pytest
from c_program import CProgram
from gpu_support import DEVICES, find_drivers
from onnx_support import assert_same, parse, run_onnxruntime, save
from pretrained import MODELS, NETWORKS, fetch
from support import (
    BUILD,
    RUNTIME,
    SHARED_MODELS,
    SOURCE,
    build_program,
    convert,
    execute,
    inspect,
    node,
    run_model,
    tenon,
    write_graph,
)

find_drivers()

DIGITS = SOURCE / "docs" / "examples" / "digits"

each_device = pytest.mark.parametrize("device", DEVICES)


def libraries_for(device):
    return [BUILD / "lib" / f"libtenon_{device}.a", RUNTIME]


def check(model, device, *flags, limits="", status=0):
    environment = os.environ | {"TENON_GPU_LIMITS": limits}
    return tenon("check", model, "--device", device, *flags, env=environment, status=status)


@each_device
@pytest.mark.parametrize("name", ["mnist", "ultraface_rfb320"])
def test_small_vision_model_in_a_c_program(name, device, tmp_path):
    model = SHARED_MODELS / f"{name}.onnx"
    if not model.exists():
        pytest.skip(f"there is no {model}")
    program = CProgram(model, tmp_path, "--device", device, libraries=libraries_for(device))
    (port,) = program.interface["inputs"]
    inputs = {port["name"]: np.random.default_rng(0).uniform(-1, 1, port["shape"]).astype("f")}
    expected = run_onnxruntime(model, inputs)
    program.start(inputs)
    assert_same(program.outputs_like(expected), expected, tolerance=1e-3)


@pytest.mark.pretrained
@each_device
@pytest.mark.parametrize(("name", "sizes"), [("resnet18", [()]), ("minilm", [(1, 128), (3, 7)])])
def test_pretrained_model(name, sizes, device, tmp_path):
    model, library = fetch(name), tmp_path / "model.so"
    tenon("compile", model, "--device", device, "-o", library)
    for size in sizes:
        inputs = MODELS[name].sample_inputs(*size)
        actual = run_model(library, inputs, tmp_path)
        assert_same(actual, run_onnxruntime(model, inputs), tolerance=1e-3)


@pytest.mark.pretrained
@each_device
@pytest.mark.parametrize(
    "name", ["minilm", "silero", *(f"{name}_torchscript" for name in NETWORKS)]
)
def test_no_gradient_of_a_pretrained_model_is_refused(name, device, tmp_path):
    # As a graph, the weights that the exporter has folded can be trained too.
    graph = convert(fetch(name), tmp_path / "model.tenon")
    flags = ["--device", device, "--grad", "@weights", "--emit", "source"]
    assert "group_number" in tenon("compile", graph, *flags).stdout


@pytest.fixture(scope="module")
def train_digits(tmp_path_factory):
    """Gives the losses of steps 0 and 10 of the example, whose source knows of no device."""
    folder = tmp_path_factory.mktemp("digits")
    execute(sys.executable, DIGITS / "prepare.py", cwd=folder)

    def train(device):
        flags = ["--grad", "@weights", "--loss", "cross-entropy", "--device", device]
        tenon("compile", "digits.onnx", "-o", "digits.o", "--cpu", "native", *flags, cwd=folder)
        libraries = [RUNTIME] if device == "cpu" else libraries_for(device)
        libraries = [BUILD / "lib" / "libtenon_grad.a", *libraries]
        program = build_program(DIGITS / "train.c", [folder / "digits.o"], folder, flags=libraries)
        (folder / "digits.checkpoint").unlink(missing_ok=True)
        return np.array(re.findall(r"loss (\S+)", execute(program, 11, cwd=folder).stdout), float)

    return train


def test_the_tape_trains_on_a_device_as_on_the_cpu(train_digits):
    expected = train_digits("cpu")
    assert expected[1] < expected[0]
    for device in DEVICES:
        np.testing.assert_allclose(train_digits(device), expected, rtol=1e-3)


def write_layers(path, rows, width):
    """Products, whose results and saved values must be stored. Each is used twice in a kernel."""
    nodes = [node("matmul", "x w", "a0")]
    for layer in range(3):
        nodes += [
            node("softmax", f"a{layer}", f"s{layer}", axis=1),
            node("matmul", f"s{layer} w", f"m{layer}"),
            node("mul", f"m{layer} m{layer}", f"q{layer}"),
            node("add", f"q{layer} a{layer}", f"a{layer + 1}"),
        ]
    return write_graph(
        path, {"x": ("f32", [rows, width]), "w": ("f32", [width, width])}, nodes, ["a3"]
    )


@each_device
def test_an_arena_and_saved_values_are_split_over_buffers(device, tmp_path):
    """Its tensors have 1,092 bytes, which no alignment divides."""
    model = write_layers(tmp_path / "m.json", 21, 13)
    check(model, device, "--grad", "x,w", limits="buffer_size=1536")
    refusal = check(model, device, limits="binding_size=1088", status=1).stderr
    assert re.search('input 0 "x" has 1092 bytes, but .* 1088; use a device with larger', refusal)


def test_a_tensor_that_a_device_cannot_bind_is_named(tmp_path):
    weights = [
        {"name": name, "type": "f32", "shape": [rows, 4], "values": list(range(4 * rows))}
        for name, rows in [("words", 20), ("places", 10)]
    ]
    nodes = [
        node("take", "words ids", "a", axis=0),
        node("take", "places ids", "b", axis=0),
        node("add", "a b", "sum", name="embed"),
        node("reduce", "sum", "y", function="add", axes=[0]),
    ]
    model = write_graph(tmp_path / "m.json", {"ids": ("u8", ["n"])}, nodes, ["y"], weights)
    refusal = check(model, "webgpu", limits="binding_size=304", status=1).stderr
    assert 'weight "words" has 320 bytes, but' in refusal
    refusal = check(model, "webgpu", "-O0", "--dim", "n=21", limits="binding_size=320", status=1)
    assert re.search("an intermediate tensor at node .* has 336 bytes, but", refusal.stderr)


def test_a_tied_embedding_just_over_128_mib(tmp_path, monkeypatch):
    """Small integers make every sum exact."""
    table = np.random.default_rng(0).integers(-4, 5, (32769, 1024), np.int8).astype(np.float32)
    model = parse("""(int64[n] ids) => (float[n, 1024] rows, float[n, 32769] logits) {
        rows = Gather(table, ids)
        logits = Gemm<transB = 1>(rows, table)
    }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, "table"))
    ids = np.array([0, 32768, -2])
    monkeypatch.setenv("TENON_GPU_LIMITS", f"buffer_size={256 << 20},binding_size={128 << 20}")
    actual = run_model(save(model, tmp_path), [ids], tmp_path, "--device", "webgpu")
    assert_same(actual, [table[ids], table[ids] @ table.T])


@each_device
def test_an_arena_just_over_128_mib(device, tmp_path):
    """Without fusion, two tensors of just over half that size are live at once."""
    nodes = [
        node("broadcast", "x", "wide", shape=[4097, 4096]),
        node("neg", "wide", "a"),
        node("abs", "a", "b"),
        node("reduce", "b", "y", function="max", axes=[1]),
    ]
    model = write_graph(tmp_path / "m.json", {"x": ("f32", [4097, 1])}, nodes, ["y"])
    flags = ["--device", device, "-O0"]
    assert inspect(model, *flags)["arena"]["size"] > 128 << 20
    x = np.arange(-2000, 2097, dtype=np.float32)[:, None]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENON_GPU_LIMITS", f"buffer_size={128 << 20}")
        assert_same(run_model(model, [x], tmp_path, *flags), [abs(x)])


def test_every_kind_of_kernel_folds_its_grid(tmp_path):
    check(write_layers(tmp_path / "m.json", 300, 40), "webgpu", limits="group_count=18")


@each_device
@pytest.mark.parametrize("count", [8, 100])
def test_more_operands_than_a_kernel_can_bind(count, device, tmp_path):
    inputs = {f"x{position}": ("f32", [3, 2]) for position in range(count)}
    parts = [f"y{position}" for position in range(count)]
    nodes = [
        node("concat", list(inputs), "joined", axis=1),
        node("reshape", "joined", "flat", shape=[6 * count]),
        node("tanh", "flat", "squashed"),
        node("split", "squashed", parts, axis=0),
    ]
    model = write_graph(tmp_path / "m.json", inputs, nodes, parts)
    check(model, device, limits="binding_count=8" if device == "webgpu" else "")


@each_device
def test_a_compiled_library_is_profiled_with_its_weights_in_a_file(device, tmp_path):
    weights = {"name": "w", "type": "f32", "shape": [4, 4], "values": list(range(16))}
    nodes = [node("matmul", "x w", "a"), node("softmax", "a", "y", axis=1)]
    model = write_graph(tmp_path / "m.json", {"x": ("f32", ["n", 4])}, nodes, ["y"], [weights])
    library = tmp_path / "m.so"
    tenon("compile", model, "--device", device, "--weights", "file", "-o", library)
    x = np.linspace(-1, 1, 20, dtype=np.float32).reshape(5, 4)
    expected = run_model(model, [x], tmp_path, "--reference")
    assert_same(run_model(library, [x], tmp_path), expected, tolerance=1e-5)
    report = json.loads(tenon("bench", library, "--profile", "--json", "--iterations", 3).stdout)
    assert report["profile"] and all(step["flops"] > 0 for step in report["profile"])
