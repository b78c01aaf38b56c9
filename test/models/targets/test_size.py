"""The runtime's size budgets, which docs/targets.md promises. `pytest -s` prints the figures."""

import re

import pytest
from support import BUILD, INCLUDE, RUNTIME, execute, node, tenon, write_graph

INFERENCE_BUDGET, TRAINING_BUDGET = 32 << 10, 128 << 10
CALLS = ["tenon_context_create", "tenon_context_destroy", "tenon_context_error", "tenon_call_dense"]

pytestmark = pytest.mark.skipif(
    not re.search(r"CMAKE_BUILD_TYPE:\w+=Release", (BUILD / "CMakeCache.txt").read_text()),
    reason="needs a release build",
)


def declared_in(*headers):
    text = "".join((INCLUDE / "tenon" / header).read_text() for header in headers)
    return set(re.findall(r"^(?!typedef)\w[\w ]*[ *](tenon_\w+)\(", text, re.M))


def added_bytes(functions, folder, *flags):
    """What these functions add to the code and data of an empty program."""
    sizes = []
    for wanted in [[], functions]:
        roots = [f"-Wl,--require-defined={name}" for name in wanted]
        libraries = [BUILD / "lib" / "libtenon_grad.a", RUNTIME, "-pthread"]
        options = [*roots, *flags, *libraries, "-s", "-o", folder / "program"]
        execute("cc", "-xc", "-", "-xnone", *options, input="int main(void) { return 0; }")
        sizes.append(int(execute("size", folder / "program").stdout.splitlines()[1].split()[3]))
    print(f"{sizes[1] - sizes[0]} bytes")
    return sizes[1] - sizes[0]


def uses_threads(function):
    return re.match("tenon_(thread_pool|submit|future)", function)


def test_calling_a_model_without_any_linker_flag(tmp_path):
    assert 8 << 10 < added_bytes(CALLS, tmp_path) <= INFERENCE_BUDGET


def test_all_of_inference_on_one_thread(tmp_path):
    functions = {name for name in declared_in("tenon.h", "dlpack.h") if not uses_threads(name)}
    assert {"tenon_call", "tenon_weights_open", "tenon_tensor_to_dlpack"} < functions
    assert added_bytes(functions, tmp_path, "-Wl,--gc-sections") <= INFERENCE_BUDGET


def test_all_of_training_with_a_thread_pool(tmp_path):
    functions = declared_in("grad.h") | {name for name in declared_in("tenon.h") if "pool" in name}
    assert {"tenon_tape_backward", "tenon_checkpoint_load", "tenon_thread_pool_create"} < functions
    assert added_bytes(functions, tmp_path, "-Wl,--gc-sections") <= TRAINING_BUDGET


def test_a_model_carries_only_its_own_kernels(tmp_path):
    """Twenty equal layers share one, and there is no library of others behind it."""
    nodes = [node("matmul", [f"x{layer}", "w"], [f"x{layer + 1}"]) for layer in range(20)]
    inputs = {"x0": ("f32", [16, 16]), "w": ("f32", [16, 16])}
    graph = write_graph(tmp_path / "model.json", inputs, nodes, ["x20"])
    tenon("compile", graph, "--cpu", "baseline", "-o", tmp_path / "model.o")
    symbols = execute("nm", "--format=just-symbols", tmp_path / "model.o").stdout.split()
    assert [name for name in symbols if "kernel" in name] == ["model.kernel0.baseline"]
    assert [name for name in symbols if name.startswith("tenon_")] == ["tenon_call_dense"]
