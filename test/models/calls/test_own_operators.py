"""Operators that the user defines with --operators: by ONNX functions, graphs and C functions."""

import dataclasses
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import tflite_support
from c_program import CProgram
from flatbuffers import flexbuffers
from gpu_support import DEVICES, find_drivers
from gradient_support import run_gradients
from install_support import EXAMPLES, open_example
from loaded_model import TYPES
from machines import on_machines
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from onnx_support import assert_same, parse, run_onnxruntime, save
from python_support import tenon as package
from support import (
    GOLDEN,
    INCLUDE,
    STRICT,
    build_program,
    convert,
    execute,
    inspect,
    list_seeds,
    node,
    run_model,
    tenon,
)

EXAMPLE = EXAMPLES / "operators"
FUNCTIONS = Path(__file__).with_name("own_operators.c")
HEADER = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'

MIX = {
    "name": "Mix",
    "inputs": [{"name": name, "type": "f32", "shape": ["..."]} for name in "xy"],
    "outputs": [{"name": "reversed"}, {"name": "sum"}],
    "function": "tenon_op_mix",
    "gradient": "tenon_op_mix_gradient",
}
MIX_FUNCTION = """Mix (x, y) => (reversed, sum) {
  square = Mul (x, x)
  last = Constant <value_ints = [-1]> ()
  end = Constant <value_ints = [-1000000]> ()
  zero = Constant <value_ints = [0]> ()
  flat = Reshape (square, last)
  turned = Slice (flat, last, end, zero, last)
  shape = Shape (x)
  reversed = Reshape (turned, shape)
  sum = Add (x, y)
}"""
ROLL = {
    "name": "Roll",
    "inputs": [
        {"name": "x", "type": "f32", "shape": ["n", "width"]},
        {"name": "shifts", "type": "i32", "shape": ["n"]},
    ],
    "attributes": [{"name": "scale", "type": "f32", "default": 1}],
    "outputs": [{"name": "y"}, {"name": "places", "type": "i64", "shape": ["n"]}],
    "function": "tenon_op_roll",
    "gradient": "tenon_op_roll_gradient",
}
ROLLS = """(float[n, 3] x, int32[m] shifts) => (float[] y, int64[] places) {
  y, places = local.Roll <scale = 2> (x, shifts)
}"""


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def snake(x, alpha):
    return x + np.sin(alpha * x) ** 2 / alpha


def median(x, window):
    return np.median(sliding_window_view(x, window, -1), -1)


def roll(x, shifts):
    return np.stack([np.roll(row, shift) for row, shift in zip(x, shifts, strict=True)])


def define(folder, *operators):
    """The flag for a file of these declarations."""
    path = folder / "operators.json"
    path.write_text(json.dumps({"version": 2, "operators": operators}, indent=1))
    return f"--operators={path}"


def define_functions(folder, *texts, name="functions.onnx"):
    functions = [onnx.parser.parse_function(f"{HEADER} {text}") for text in texts]
    (folder / name).write_bytes(onnx.ModelProto(functions=functions).SerializeToString())
    return f"--operators={folder / name}"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "libown.so"
    options = ["-std=c99", *STRICT, "-shared", "-fPIC", f"-I{INCLUDE}"]
    execute("cc", *options, FUNCTIONS, EXAMPLE / "median.c", "-o", path)
    return path


@pytest.fixture(scope="module")
def link(library):
    return f"--link={library}"


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """A folder with the example's files, and what its script writes."""
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example") / "operators")
    execute(sys.executable, "prepare.py", cwd=folder)
    return folder


def test_the_example_builds_and_follows_its_definitions(tmp_path):
    project = open_example("operators", tmp_path)
    execute(sys.executable, "prepare.py", cwd=project.source)
    project.build()
    expected = snake(median(np.float32([0.1, 0.2, 9, 0.4, 0.5, -7, 0.7]), 3), 2)
    assert_allclose(np.float32(project.run("smooth").stdout.split()), expected, atol=1e-4)
    flags = ["--operators=snake.json", "--operators=median.json", "--link=build/libmedian.so"]
    tenon("check", "model.onnx", *flags, "--grad=x", cwd=project.source)
    assert "Compiling the model" not in project.build()
    (project.source / "median.json").touch()
    assert "Compiling the model" in project.build()


# Definitions that are inlined


@pytest.mark.parametrize("file", ["snake.onnx", "snake.json"])
def test_a_definition_fuses_and_gets_gradients_and_gpus(example, file, tmp_path):
    find_drivers()
    body = "a = Neg (x)  b = com.example.Snake <alpha = 1.5> (a)  y = com.example.Snake (b)"
    model = save(parse(f"(float[n, 5] x) => (float[] y) {{ {body} }}"), tmp_path)
    flag, x = f"--operators={example / file}", noise(3, 5)
    assert len(inspect(model, flag)["steps"]) == 1
    inner = snake(-x, 1.5)
    for device in ["cpu", *DEVICES]:
        (y,) = run_model(model, [x], tmp_path, flag, "--device", device)
        assert_allclose(y, snake(inner, 1), atol=1e-5)
    _, (gradient,) = run_gradients(model, [x], tmp_path, ["x"], flag)
    assert_allclose(gradient, -(1 + np.sin(2 * inner)) * (1 + np.sin(-3 * x)), atol=1e-5)
    tenon("convert", model, flag, "-o", tmp_path / "inlined.json")
    assert_allclose(run_model(tmp_path / "inlined.json", [x], tmp_path)[0], y, atol=1e-5)


@pytest.mark.parametrize("file", ["snake.onnx", "snake.json"])
def test_a_definition_follows_the_type_of_its_input(example, file, tmp_path):
    text = """(float16[n] a, double[n] b) => (float16[] y, double[] z) {
      y = com.example.Snake <alpha = 0.5> (a)
      z = com.example.Snake (b)
    }"""
    a, b = np.float16(noise(9)), np.float64(noise(9))
    y, z = run_model(save(parse(text), tmp_path), [a, b], tmp_path, f"--operators={example / file}")
    assert (y.dtype, z.dtype) == (a.dtype, b.dtype)
    assert_allclose(y, snake(np.float64(a), 0.5), atol=4e-3)
    assert_allclose(z, snake(b, 1), atol=1e-12)


def test_definitions_call_each_other_and_replace_what_there_is(tmp_path):
    text = "(float[n] x) => (float[] y, float[] z) { y = local.Outer <by = 3.0> (x)  z = Relu (x) }"
    model = parse(text)
    model.functions.append(
        onnx.parser.parse_function(f"{HEADER} Outer (x) => (y) {{ y = Neg(x) }}")
    )
    scale = {
        "name": "Scale",
        "inputs": [{"name": "x"}],
        "attributes": [{"name": "factor", "type": "f32"}],
        "nodes": [node("mul", "x factor", "y")],
        "outputs": ["y"],
    }
    relu = scale | {"name": "Relu", "domain": "ai.onnx"}
    relu["attributes"] = [{"name": "factor", "type": "f32", "default": 5}]
    outer = "Outer <by> (x) => (y) { y = local.Inner <by: float = @by> (x) }"
    inner = "Inner <by> (x) => (y) { y = local.Scale <factor: float = @by> (x) }"
    flags = [define(tmp_path, scale, relu), define_functions(tmp_path, outer)]
    flags.append(define_functions(tmp_path, inner, name="inner.onnx"))
    x = noise(7)
    assert_same(run_model(save(model, tmp_path), [x], tmp_path, *flags), [3 * x, 5 * x])


def test_a_graph_uses_attributes_as_dimensions_and_in_its_nodes(tmp_path):
    fold = {
        "name": "Fold",
        "inputs": [{"name": "x", "shape": ["n", "width"]}],
        "attributes": [
            {"name": "groups", "type": "i64"},
            {"name": "axes", "type": "i64", "shape": ["count"], "default": [2]},
            {"name": "how", "type": "text", "default": "add"},
        ],
        "constants": [{"name": "one", "type": "i32", "values": 1}],
        "nodes": [
            node("reshape", "x", "cut", shape=["n", "groups", "floordiv(width, groups)"]),
            node("reduce", "cut", "folded", function="@how", axes="@axes"),
            node("add", "folded one", "y"),
        ],
        "outputs": ["y"],
    }
    text = """(int32[a, b] x) => (int32[] y, int32[] z) {
      y = local.Fold <groups = 2> (x)
      z = local.Fold <groups = 3, axes = [0, 1], how = "max"> (x)
    }"""
    x = np.arange(24, dtype=np.int32).reshape(2, 12)
    y = x.reshape(2, 2, 6).sum(2, np.int32, keepdims=True)
    z = x.reshape(2, 3, 4).max((0, 1), keepdims=True)
    outputs = run_model(save(parse(text), tmp_path), [x], tmp_path, define(tmp_path, fold))
    assert_same(outputs, [y + 1, z + 1])


# C functions


def make_random_model(seed):
    """Square tensors go through views, joins, products, branches, loops and the function."""
    random, names, lines = np.random.default_rng(seed), ["a", "b", "w"], []
    mix = "{0}, {0}_sum = local.Mix ({1}, {2})"
    templates = [
        *[mix] * 4,
        "{0} = Transpose ({1})",
        "{0} = Tanh ({1})",
        "{0} = MatMul ({1}, w)",
        "{0} = Softmax ({1})",
        "{0}_row = ReduceMean ({1}, first)  {0} = Expand ({0}_row, square)",
        "{0}_all = Concat <axis = 0> ({1}, {2})  {0} = MatMul (wide, {0}_all)",
        "{0}_all = Concat <axis = 1> ({1}, {2})  {0} = Gemm <transB = 1> ({0}_all, wide)",
        """{0} = If (flag) <
             then_branch = t () => (float[16, 16] {0}_t) {{ {0}_t, {0}_u = local.Mix ({1}, {2}) }},
             else_branch = e () => (float[16, 16] {0}_e) {{ {0}_e = Neg ({2}) }}>""",
        """{0}, {0}_all = Loop (twice, , {1}) <
           body = l (int64 {0}_i, bool {0}_c, float[16, 16] {0}_h)
             => (bool {0}_d, float[16, 16] {0}_n, float[16, 16] {0}_s) {{
               {0}_d = Identity ({0}_c)
               {0}_r, {0}_s = local.Mix ({0}_h, {2})
               {0}_n = Tanh ({0}_r) }}>
           {0}_sum = ReduceMean <keepdims = 0> ({0}_all, first)""",
    ]
    for number in range(10):
        template = random.choice(templates) if number else mix
        operands = random.choice(names[-5:], 2) if number else ["a", "b"]
        lines.append(template.format(f"v{number}", *operands))
        names += [f"v{number}", f"v{number}_sum"][: 1 + ("{0}_sum" in template)]
    axis = random.integers(2)
    lines.append(f"y = Concat <axis = {axis}> ({', '.join(random.permutation(names[3:])[:5])})")
    lines.append(f"z = Add ({names[-1]}, v0_sum)")
    model = parse(
        f"""(float[16, 16] a, float[16, 16] b, bool flag) => (float[] y, float[] z)
        <int64[1] first = {{0}}, int64[2] square = {{16, 16}}, int64 twice = {{2}}>
        {{ {" ".join(lines)} }}"""
    )
    for name, shape in [("w", (16, 16)), ("wide", (16, 32))]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape) / 6, name))
    return model


@pytest.mark.parametrize("seed", list_seeds(8))
def test_a_function_in_a_random_graph_matches_onnx_runtime(seed, link, tmp_path):
    model = make_random_model(seed)
    path = save(model, tmp_path)
    inputs = {name: noise(16, 16, seed=ord(name)) / 3 for name in "ab"}
    inputs["flag"] = np.array(seed % 3 > 0)
    model.functions.append(onnx.parser.parse_function(f"{HEADER} {MIX_FUNCTION}"))
    expected = run_onnxruntime(model, inputs)
    flags = [define(tmp_path, MIX), link, "--verify-each", *["-O0"] * (seed % 4 == 3)]
    assert_same(run_model(path, inputs, tmp_path, *flags), expected, 1e-4)
    _, gradients = run_gradients(path, inputs, tmp_path, ["a", "b"], *flags)
    inlined = define_functions(tmp_path, MIX_FUNCTION)
    assert_same(gradients, run_gradients(path, inputs, tmp_path, ["a", "b"], inlined)[1], 1e-4)


@pytest.mark.parametrize("flags", [[], ["--reference"]], ids=["compiled", "reference"])
@pytest.mark.parametrize("form", ["json", "tenon", "converted"])
def test_the_golden_file_keeps_its_meaning(form, flags, link, tmp_path):
    model = GOLDEN / f"version_2_extern.{form}"
    if form == "converted":
        model = convert(model.with_suffix(".tenon"), tmp_path / "converted.json")
    x, shifts, cotangent = noise(4, 3), np.int32([0, 1, 2, 4]), noise(4, 3, seed=1)
    outputs = run_model(model, [x, shifts], tmp_path, link, *flags)
    assert_same(outputs, [2 * roll(x, shifts), np.int64([0, 1, 2, 1])])
    if not flags:
        _, gradients = run_gradients(
            model, [x, shifts], tmp_path, "x", link, cotangents=[cotangent]
        )
        assert_same(gradients, [2 * roll(cotangent, -shifts)])


@pytest.mark.parametrize("flags", [[], ["--reference"]], ids=["compiled", "reference"])
def test_a_function_gets_every_type_and_kind_of_attribute(flags, link, tmp_path):
    types = {name: np.dtype(kind) for name, kind in TYPES.items() if name[0] in "iuf"}
    types["bool"] = np.dtype(bool)
    shapes = [(), (0,), (2, 3), (1, 2, 1, 2, 1, 1, 1, 2)]
    tensors = {
        name: (9 * noise(*shapes[k % 4]) % 7).astype(kind)
        for k, (name, kind) in enumerate(types.items())
    }
    given = {"a": 2**62 + 1, "b": 3, "c": [1, 2], "d": [0.5], "e": "ok"}
    given["f"] = onnx.numpy_helper.from_array(np.int16([[1], [2]]))
    received = {"a": np.int64(2**62 + 1), "b": np.float16(3), "c": np.uint8([1, 2])}
    received |= {"d": np.float64([0.5]), "e": np.uint8([111, 107, 0]), "f": np.int16([[1], [2]])}
    names = {kind: name for name, kind in types.items()}

    def declare(arrays, prefix=""):
        return [
            {"name": prefix + name, "type": names[array.dtype], "shape": array.shape}
            for name, array in arrays.items()
        ]

    echo = {"name": "Echo", "function": "tenon_op_echo", "inputs": declare(tensors)}
    echo |= {"attributes": declare(received), "outputs": declare(tensors | received, "out_")}
    echo["attributes"][4] = {"name": "e", "type": "text"}
    outputs = [output["name"] for output in echo["outputs"]]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Echo", tensors, outputs, domain="local", _note=["x"], **given)],
        "graph",
        [
            onnx.helper.make_tensor_value_info(
                name, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
            )
            for name, array in tensors.items()
        ],
        [onnx.helper.make_empty_tensor_value_info(name) for name in outputs],
    )
    model = save(onnx.helper.make_model(graph), tmp_path)
    actual = run_model(model, tensors, tmp_path, define(tmp_path, echo), link, *flags)
    assert_same(actual, [*tensors.values(), *received.values()])


def test_check_tells_a_wrong_gradient_from_a_right_one(link, tmp_path):
    text = "(float[n] x) => (float[] y) { e = Exp (x)  r, s = local.Mix (x, e)  y = Mul (r, s) }"
    model = save(parse(text), tmp_path)
    tenon("check", model, define(tmp_path, MIX), link, "--grad=x")
    wrong = define(tmp_path, MIX | {"gradient": "tenon_op_mix"})
    process = tenon("check", model, wrong, link, "--grad=x", status=1)
    assert "but should be" in process.stdout + process.stderr


def test_a_function_takes_sizes_that_depend_on_data(link, tmp_path):
    text = """(float[n] x, bool[n] keep) => (float[] y) {
      kept = Compress (x, keep)
      y, unused = local.Mix (kept, kept)
    }"""
    model, x = save(parse(text), tmp_path), noise(40)
    for keep in x > 0, x > 9:
        (y,) = run_model(model, [x, keep], tmp_path, define(tmp_path, MIX), link)
        assert_array_equal(y, x[keep][::-1] ** 2)


def test_a_function_shares_the_threads_of_the_context(link, tmp_path):
    parts = {"name": "Parts", "function": "tenon_op_parts"}
    parts["outputs"] = [{"name": "y", "type": "f32", "shape": [1000]}]
    model = save(parse("(float[1] x) => (float[] y) { y = local.Parts () }"), tmp_path)
    one, several = (
        run_model(model, [noise(1)], tmp_path, define(tmp_path, parts), link, "--threads", count)[0]
        for count in (1, 3)
    )
    assert set(one) == {1} and len(set(several)) == 1 and several[0] >= 3


def test_constants_are_not_folded_through_a_function(link, tmp_path):
    text = """(float[2] x) => (float[] y) <float[2] c = {2, 3}> {
      squares, unused = local.Mix (c, c)
      y = Add (x, squares)
    }"""
    model, flag = save(parse(text), tmp_path), define(tmp_path, MIX)
    assert ["tenon_op_mix"] in [step["ops"] for step in inspect(model, flag)["steps"]]
    assert "tenon_op_mix" in tenon("bench", model, flag, link, "--profile", "--iterations=1").stdout
    for stage in "program", "loops", "asm":
        tenon("compile", model, flag, "--emit", stage)
    tenon("compile", model, flag, "--emit=plan", "-o", tmp_path / "plan.mlir")
    tenon("check", tmp_path / "plan.mlir", link)
    assert run_model(model, [np.float32([1, 1])], tmp_path, flag, link)[0].tolist() == [10, 5]


def test_a_failure_says_why_and_leaves_the_state(library, tmp_path):
    text = """(float[1, 3] x, int32[1] shifts, float[1, 3] total) => (float[] y, float[] next) {
      next = Add (total, x)
      y, places = local.Roll (next, shifts)
    }"""
    define(tmp_path, ROLL)
    model = package.compile(
        save(parse(text), tmp_path),
        operators=tmp_path / "operators.json",
        link=library,
        state={"total": "next"},
    )
    assert model([[1, 2, 3]], [1]).tolist() == [[3, 1, 2]]
    with pytest.raises(RuntimeError) as failure:
        model([[1, 2, 3]], [-1])
    reason = 'node "y" (Roll): tenon_op_roll failed with status -1: a shift is {negative}'
    assert str(failure.value) == reason
    with pytest.raises(RuntimeError, match="status -2: it gave no reason"):
        model([[1, 2, 3]], [-2])
    assert model([[1, 2, 3]], [0]).tolist() == [[2, 4, 6]]


def test_a_function_gives_the_next_value_of_the_state_that_it_reads(library, tmp_path):
    text = """(int32[2] shifts, float[2, 64] held) => (int64[] places, float[] next) {
      next, places = local.Roll <scale = 2> (held, shifts)
    }"""
    define(tmp_path, ROLL)
    files = {"operators": tmp_path / "operators.json", "link": library}
    model = package.compile(save(parse(text), tmp_path), state={"held": "next"}, **files)
    expected = noise(2, 64)
    model.set_state({"held": expected})
    for shifts in [1, 5], [7, 2], [0, 63]:
        model(shifts)
        expected = 2 * roll(expected, shifts)
        assert_array_equal(model.get_state()["held"], expected)


def test_a_shared_library_brings_the_functions_or_says_that_it_lacks_them(link, tmp_path):
    model, flag = save(parse(ROLLS), tmp_path), define(tmp_path, ROLL)
    inputs = [noise(2, 3), np.int32([1, 2])]
    bare, linked = tmp_path / "bare.so", tmp_path / "linked.so"
    tenon("compile", model, flag, "-o", bare)
    tenon("compile", model, flag, link, "-o", linked, "--depfile", tmp_path / "linked.d")
    assert all(name in (tmp_path / "linked.d").read_text() for name in ["operators.json", "libown"])
    for arguments in [linked], [bare, link]:
        y, _ = run_model(arguments[0], inputs, tmp_path, *arguments[1:])
        assert_array_equal(y, 2 * roll(*inputs))
    assert_array_equal(package.load(linked)(*inputs)[0], y)
    assert "tenon_op_roll" in tenon("inspect", bare, link).stdout

    missing = "tenon_op_roll is missing; name a shared library that exports it with --link FILE\n"
    for arguments in ["bench", bare], ["bench", model, flag], ["check", model, flag]:
        assert tenon(*arguments, status=1).stderr.endswith(missing)
    with pytest.raises(OSError, match=r"tenon_op_roll.*link="):
        package.load(bare)
    for command in ["bench"], ["compile", "-o", bare]:
        error = tenon(*command, model, flag, "--link", model, status=1).stderr
        assert "--link needs a shared library" in error
    error = tenon("compile", model, flag, link, "-o", tmp_path / "model.o", status=1).stderr
    assert "--link is for a NAME.so" in error


def test_the_header_gives_a_function_c_linkage(tmp_path):
    model = save(parse(ROLLS), tmp_path)
    tenon("compile", model, define(tmp_path, ROLL), "--grad=x", "-o", tmp_path / "model.o")
    source = """#include "model.h"
    tenon_status tenon_op_roll(tenon_operator_call *) { return TENON_OK; }
    tenon_status tenon_op_roll_gradient(tenon_operator_call *) { return TENON_OK; }
    int main() { return !tenon_module_name(&model_module); }"""
    execute(build_program(source, [tmp_path / "model.o"], tmp_path, ["c++", "-xc++"]))


@on_machines("aarch64", "wasm32", "cortex-m4")
def test_a_function_is_called_on_other_machines(machine, tmp_path):
    model, flag = save(parse(ROLLS), tmp_path), define(tmp_path, ROLL)
    inputs = {"x": noise(2, 3), "shifts": np.int32([1, 5])}
    expected = [2 * roll(*inputs.values()), np.int64([1, 2])]
    if hasattr(machine, "link"):
        board = dataclasses.replace(machine, link=[FUNCTIONS, *machine.link])
        return assert_same(board.run(model, inputs, expected, tmp_path, flag), expected)
    libraries = [FUNCTIONS, machine.toolchain.build_runtime(), "-static"]
    compiler = machine.toolchain.compiler
    program = CProgram(
        model, tmp_path, *machine.flags, flag, compiler=compiler, libraries=libraries
    )
    program.start(inputs, machine.emulator)
    assert_same(program.outputs_like(expected), expected)


# TFLite


def add_custom(graph, name, x, options, **kinds):
    result = graph.op(name, x, **kinds)
    graph.stored.operators[-1].customOptions = list(options)
    return result


@pytest.mark.parametrize("file", ["snake.onnx", "snake.json"])
def test_tflite_has_custom_operators_of_each_kind(example, file, link, tmp_path):
    model, x = tflite_support.Model(), noise(3, 9)
    graph = model.main
    y = add_custom(graph, "Median", graph.input(x, dynamic=[0]), flexbuffers.Dumps({"window": 5}))
    y = add_custom(graph, "Snake", y, flexbuffers.Dumps({"alpha": 2}))
    graph.output(add_custom(graph, "Snake", y, flexbuffers.Dumps({"alpha": 0.5})))
    path = model.save(tmp_path)
    flags = [f"--operators={example / name}" for name in [file, "median.json"]]
    (actual,) = run_model(path, [x], tmp_path, *flags, link)
    assert_allclose(actual, snake(snake(median(x, 5), 2), 0.5), atol=1e-5)
    error = tenon("inspect", path, flags[0], status=1).stderr
    assert "cannot import Median" in error and "--operators FILE" in error


def test_tflite_passes_on_quantized_tensors_and_any_options(tmp_path):
    model, x = tflite_support.Model(), np.int8([-3, 5, 40])
    graph, kind = model.main, tflite_support.Quantized(np.int8, 0.5, 1)
    tensor = graph.input(x, kind)
    graph.output(add_custom(graph, "Real", tensor, flexbuffers.Dumps({"by": [1, 0.5, 2]})))
    graph.output(add_custom(graph, "Real", tensor, flexbuffers.Dumps({"by": [1, 2, 3]})))
    graph.output(add_custom(graph, "Stored", tensor, b"\1\2\3"))
    real = {"name": "Real", "inputs": [{"name": "x"}], "outputs": ["y"]}
    real["attributes"] = [{"name": "by", "type": "f32", "shape": [3]}]
    real["nodes"] = [node("add", "x by", "y")]
    stored = real | {"name": "Stored", "inputs": [{"name": "x", "type": "i8"}]}
    stored["attributes"] = [{"name": "options", "type": "i8", "shape": ["size"]}]
    stored["nodes"] = [node("add", "x options", "y")]
    outputs = run_model(model.save(tmp_path), [x], tmp_path, define(tmp_path, real, stored))
    assert_same(outputs, [x + np.int8(steps) for steps in [(2, 1, 4), (2, 4, 6), (1, 2, 3)]])


@pytest.mark.parametrize(
    "options, message",
    [
        (flexbuffers.Dumps({"alpha": {"a": 1}}), '"alpha" is not a number, a list of numbers or a'),
        (flexbuffers.Dumps({"alpha": 1})[:-1], 'it has the attribute "options", which'),
        (flexbuffers.Dumps({"alpha": 1}).replace(b"\0", b"s"), 'it has the attribute "alphas'),
    ],
    ids=["nested", "cut", "endless key"],
)
def test_damaged_tflite_options_are_explained(example, options, message, tmp_path):
    model = tflite_support.Model()
    model.main.output(add_custom(model.main, "Snake", model.main.input(noise(3)), options))
    flag = f"--operators={example / 'snake.json'}"
    assert message in tenon("inspect", model.save(tmp_path), flag, status=1).stderr


# Errors


def shaped(*shape):
    return {"outputs": [{"name": "y"}, {"name": "places", "shape": shape}]}


def with_attribute(**keys):
    return {"attributes": [{"name": "scale", "type": "f32"} | keys]}


def as_graph(*nodes):
    return {"function": None, "gradient": None, "nodes": nodes, "outputs": ["y", "shifts"]}


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"name": "Other"}, '"local" are not supported; define it with --operators FILE'),
        ({"domain": "other"}, '"local" are not supported; define it with --operators FILE'),
        ({"function": "system"}, 'the function "system" needs a C identifier that starts with'),
        ({"gradeint": "x"}, 'unknown key "gradeint"; did you mean "gradient"?'),
        ({"outputs": []}, "an operator needs an output"),
        ({"outputs": [{"name": "y"}]}, 'it has no output 1 to call "places"'),
        ({"outputs": [{"name": "x"}]}, '"x" is declared twice'),
        ({"outputs": [{"name": "y", "type": "complex64"}]}, "cannot take or give complex64[n, 3]"),
        ({"inputs": []}, 'with no input to follow, an output needs its "type" and "shape"'),
        ({"inputs": [], "attributes": [{"name": "scale"}]}, 'an attribute needs its "type"'),
        ({"inputs": ROLL["inputs"][:1]}, "it has 2 inputs, but"),
        ({"inputs": ROLL["inputs"][::-1]}, "operators.json declares i32[n]"),
        (shaped("widht"), 'there is no dimension "widht"; did you mean "width"?'),
        (shaped("width - 4"), "axis 0 of output 1 has the negative extent -1"),
        (shaped("..."), 'no input has a "..." for this one to repeat'),
        (shaped(1, "..."), '"..." may only start a shape'),
        (shaped(*[1] * 9), "the limit is 8 axes"),
        (shaped(2**40, 2**40), "too large"),
        (with_attribute(name="scales"), 'does not declare; did you mean "scales"?'),
        (with_attribute(type="text"), 'the attribute "scale" does not fit text'),
        (with_attribute(type="bool"), 'the attribute "scale" does not fit bool[]'),
        (with_attribute(shape=[2]), '"scale" is f32[], but'),
        ({"attributes": [*ROLL["attributes"], {"name": "k", "type": "i8"}]}, "gives it no default"),
        (as_graph(), 'node "y" (Roll): there is no tensor "y"'),
        (as_graph(node("softmax", "x", "y", axis="@no")), 'node "y/y" (softmax): "@no" names no'),
        (as_graph(node("transpose", "x", "y", permutation="@scale")), 'which "@scale" is not'),
    ],
)
def test_a_wrong_declaration_is_explained(changes, message, tmp_path):
    declaration = {key: value for key, value in (ROLL | changes).items() if value is not None}
    model = save(parse(ROLLS), tmp_path)
    assert message in tenon("inspect", model, define(tmp_path, declaration), status=1).stderr


def test_what_a_function_cannot_do_is_explained(link, tmp_path):
    model = save(parse(ROLLS), tmp_path)
    flag = define(tmp_path, {key: value for key, value in ROLL.items() if key != "gradient"})
    for other, message in [
        ("--device=opencl", 'node "y" (Roll): a GPU cannot call the C function tenon_op_roll'),
        ("--grad=x", 'the C function tenon_op_roll has none; name a second function as "gradient"'),
        (flag, '--operators defines "Roll" twice'),
        (f"--operators={model}", "--operators takes an ONNX model that has functions"),
        (f"--operators={GOLDEN / 'version_2.json'}", 'this JSON has no list of "operators"'),
        ("--operators=absent.json", "absent.json"),
    ]:
        assert message in tenon("inspect", model, flag, other, status=1).stderr
    with pytest.raises(AssertionError, match='"shifts" has extent 3 on axis 0 but must have 2'):
        run_model(model, [noise(2, 3), np.int32([1, 2, 3])], tmp_path, flag, link)
    endless = define_functions(tmp_path, "Roll (x, s) => (y, p) { y, p = local.Roll (x, s) }")
    assert "the function calls itself" in tenon("inspect", model, endless, status=1).stderr


@pytest.mark.parametrize("file", ["snake.onnx", "snake.json", "median.json"])
def test_a_damaged_file_is_refused_by_name(example, file, tmp_path):
    whole, damaged = (example / file).read_bytes(), tmp_path / file
    other = example / ("snake.json" if file == "median.json" else "median.json")
    for contents in b"", whole[:9], whole[: len(whole) // 2], whole.rstrip()[:-1], whole[::-1]:
        damaged.write_bytes(contents)
        flags = [f"--operators={path}" for path in (other, damaged)]
        assert f"{damaged}:" in tenon("inspect", example / "model.onnx", *flags, status=1).stderr


def test_names_stay_text(library, tmp_path):
    name = 'a */ #error "{3}" %s $(b) `c`; \\\n??/'
    folder = tmp_path / "a b, $c 'd'"
    folder.mkdir()
    model = parse(ROLLS)
    model.graph.node[0].op_type = model.graph.node[0].name = name
    path, flag = save(model, tmp_path), define(folder, ROLL | {"name": name})
    tenon("compile", path, flag, "-o", tmp_path / "model.o")
    source = '#include "model.h"\nint main(void) { return !tenon_module_name(&model_module); }'
    execute(build_program(source, [FUNCTIONS, tmp_path / "model.o"], tmp_path))
    link = shutil.copy(library, folder)
    compiled = package.compile(path, operators=folder / "operators.json", link=link)
    with pytest.raises(RuntimeError, match=r"%s \$\(b\) `c`;"):
        compiled([[1, 2, 3]], [-1])
    for changes in {"function": f"tenon_op_{name}"}, {"gradient": f"tenon_op_{name}"}:
        flag = define(folder, ROLL | {"name": name} | changes)
        assert "needs a C identifier" in tenon("inspect", path, flag, status=1).stderr
    attributes = [*ROLL["attributes"], {"name": name, "type": "i8", "default": 0}]
    flag = define(folder, ROLL | {"name": name, "attributes": attributes})
    assert "needs a name of letters" in tenon("inspect", path, flag, status=1).stderr
