"""NAME_STACK_SIZE, against how much of a painted stack a call really writes to."""

import numpy as np
import pytest
from algorithm_graph import write_algorithms
from loaded_model import Status
from machines import MACHINES, MICROCONTROLLERS, on_machines
from onnx_support import assert_same, parse, run_onnxruntime, save
from small_networks import make_convolutional, make_transformer
from support import GOLDEN, execute, node, run_model, tenon, write_graph

# A promise that is further than this above the truth wastes RAM.
SLACK = 768


def assert_promise_holds(measured):
    print(f"{measured.stack} of {measured.promised_stack} bytes")
    assert measured.stack <= measured.promised_stack <= measured.stack + SLACK


@on_machines(*MICROCONTROLLERS)
def test_a_network_whose_tensors_are_copied(machine, tmp_path):
    model, inputs = make_convolutional()
    expected = run_onnxruntime(model, inputs)
    measured = machine.measure(save(model, tmp_path), inputs, expected, tmp_path, misaligned=True)
    assert_same(measured.outputs, expected, tolerance=1e-5)
    assert_promise_holds(measured)


@on_machines("cortex-m55", "rv32")
def test_kernels_that_are_compiled_in_several_shards(machine, tmp_path):
    model, inputs = make_transformer()
    expected = run_onnxruntime(model, inputs)
    source = save(model, tmp_path)
    assert_promise_holds(machine.measure(source, inputs, expected, tmp_path, "-O0"))
    assert execute("llvm-nm-22", tmp_path / "model.o").stdout.count(".kernel") > 10


@on_machines("cortex-m4")
def test_algorithms_with_large_frames(machine, tmp_path):
    graph, inputs = write_algorithms(tmp_path, boxes=100)
    expected = run_model(graph, inputs, tmp_path, "--reference")
    assert_promise_holds(machine.measure(graph, inputs, expected, tmp_path))


@on_machines("cortex-m0", "cortex-m4", "rv32")
@pytest.mark.parametrize(
    ("unary", "binary", "values"),
    [
        ("sin cos tan", "", [1e22, 1e300]),
        ("erf expm1 log1p asinh acosh atanh tanh asin", "pow atan2", [0.7, 1.5, 3]),
    ],
    ids=["angles", "others"],
)
def test_the_math_functions_of_the_c_library(machine, unary, binary, values, tmp_path):
    x = np.array(values, np.float64)
    nodes = [node(name, "x", name) for name in unary.split()]
    nodes += [node(name, "x x", name) for name in binary.split()]
    outputs = unary.split() + binary.split()
    graph = write_graph(tmp_path / "model.json", {"x": ("f64", x.shape)}, nodes, outputs)
    assert_promise_holds(machine.measure(graph, {"x": x}, [x] * len(outputs), tmp_path))


@on_machines("cortex-m4")
def test_the_runtime_at_its_deepest(machine, tmp_path):
    """It tries to give a state a shape, finds no room, and words the failure."""
    text = """(float[n] x, float[n] sum) => (float[n] y, float[n] next) {
      next = Add(x, sum)  y = Neg(next) }"""
    x = np.ones(3, np.float32)
    measured = machine.with_diagnostics().measure(
        *(save(parse(text), tmp_path), {"x": x}, [x], tmp_path, "--state", "sum=next"),
        status=Status.OUT_OF_MEMORY,
        misaligned=True,
    )
    assert_promise_holds(measured)


def test_the_header_promises_only_what_is_known(tmp_path):
    source = save(make_convolutional()[0], tmp_path)
    tenon("compile", source, "--cpu", "baseline", "-o", tmp_path / "model.o")
    assert "STACK_SIZE" not in (tmp_path / "model.h").read_text()


def test_the_header_names_the_operators_whose_stack_it_leaves_out(tmp_path):
    own = GOLDEN / "release_0.2" / "own"
    flags = ["--operators", f"{own}.json", *MACHINES["cortex-m4"].flags, "-o", tmp_path / "model.o"]
    tenon("compile", f"{own}.onnx", *flags)
    assert "tenon_op_scale(). */\n#define MODEL_STACK_SIZE" in (tmp_path / "model.h").read_text()
