"""Graphs of thousands of nodes: right results, no recursion on their depth, and code that grows
with them and no faster. `./dev bench scale` has the times."""

import re
import resource

import numpy as np
import pytest
from large_graphs import DEEP, FAMILIES, WIDTH, write_model, write_residual_tflite
from onnx_support import add_weights, assert_same, parse, run_onnxruntime, save
from support import build_program, execute, inspect, run_model, tenon

# Recursion that took the least frame of 64 bytes for each node would not fit.
STACK_BYTES, DEPTH = 384 << 10, 8000


def on_small_stack(*arguments):
    def limit():
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))

    return tenon(*arguments, preexec_fn=limit).stdout


@pytest.mark.parametrize("family", FAMILIES)
def test_results_match_the_evaluator(family, tmp_path):
    # With the few rows that `check` picks, a dynamic chain of crops would leave nothing.
    tenon("check", write_model(family, 600, tmp_path, is_dynamic=family != "crops"))


@pytest.mark.parametrize("family", [each.__name__ for each in DEEP])
def test_no_stage_recurses_on_depth(family, tmp_path):
    on_small_stack("inspect", write_model(family, DEPTH, tmp_path, is_dynamic=True))


@pytest.mark.parametrize(
    "command",
    [
        ["check"],
        ["inspect", "-O0"],
        ["inspect", "--grad", "t1"],
        ["compile", "--device", "webgpu", "--emit", "source"],
    ],
    ids=" ".join,
)
def test_no_command_recurses_on_depth(command, tmp_path):
    on_small_stack(command[0], write_model("elementwise", DEPTH, tmp_path), *command[1:])


@pytest.mark.parametrize("suffix", [".tenon", ".json", ".tflite"])
def test_no_importer_recurses_on_depth(suffix, tmp_path):
    model = tmp_path / f"model{suffix}"
    if suffix == ".tflite":
        write_residual_tflite(DEPTH, tmp_path)
    else:
        on_small_stack("convert", write_model("residual", DEPTH, tmp_path), "-o", model)
    assert on_small_stack("compile", model, "--emit", "import").count("tenon.softmax") == DEPTH // 4


def test_a_chain_of_maps_is_cut_into_kernels(tmp_path):
    steps = inspect(write_model("elementwise", 4000, tmp_path))["steps"]
    assert 100 < max(len(step["nodes"]) for step in steps) <= 300


def test_thousands_of_live_values_are_packed_tightly(tmp_path):
    model = write_model("skips", 5000, tmp_path)
    arena = inspect(model)["arena"]
    assert arena["size"] == arena["lower_bound"] > 1250 * 4 * WIDTH * 4
    tenon("check", model)


@pytest.mark.parametrize("family", ["skips", "tangle", "ports"])
def test_host_code_grows_with_the_graph_and_no_function_does(family, tmp_path):
    def measure(nodes):
        model = write_model(family, nodes, tmp_path, is_dynamic=True)
        text = tenon("compile", model, "--cpu", "native", "--emit", "llvm").stdout
        functions = re.findall(r"^define .*?^}", text, re.DOTALL | re.MULTILINE)
        return [function.count("\n") for function in functions]

    small, large = measure(1200), measure(2400)
    assert sum(large) < 2.1 * sum(small)
    assert max(large) < 1.3 * max(small)


def unroll_classes(count):
    """As a detector ends: the scores of each class that pass a threshold, with its label."""
    body = "".join(
        f"""c{c} = Constant<value = int64[1] {{{c}}}>()  column{c} = Gather<axis = 1>(x, c{c})
        all{c} = Reshape(column{c}, flat)  good{c} = Greater(all{c}, half)
        s{c} = Compress(all{c}, good{c})  n{c} = Shape(s{c})  l{c} = Expand(c{c}, n{c})\n"""
        for c in range(count)
    )
    scores, labels = (", ".join(f"{stem}{c}" for c in range(count)) for stem in "sl")
    model = parse(
        f"""(float[50, {count}] x) => (float[?] scores, int64[?] labels)
        <int64[1] flat = {{-1}}, float half = {{0.5}}> {{ {body}
        scores = Concat<axis = 0>({scores})  labels = Concat<axis = 0>({labels}) }}"""
    )
    return model, (50, count)


def unroll_steps(count):
    """A recurrence, each step of which multiplies a slice of the input."""
    body = "".join(
        f"""t{t} = Constant<value = int64 {{{t}}}>()  x{t} = Gather<axis = 1>(x, t{t})
        a{t} = MatMul(x{t}, w)  b{t} = Sub(a{t}, h{t})  h{t + 1} = Tanh(b{t})\n"""
        for t in range(count)
    )
    model = parse(f"(float[n, {count}, 24] x) => (float[n, 32] h{count}) {{ {body} }}")
    weights = np.random.default_rng(0).standard_normal((25, 32), np.float32) / 8
    return add_weights(model, {"w": weights[1:], "h0": weights[0]}), (7, count, 24)


@pytest.mark.parametrize("unroll", [unroll_classes, unroll_steps])
def test_the_copies_of_an_unrolled_loop_share_kernels(unroll, tmp_path):
    def count_kernels(model):
        text = tenon("compile", save(model, tmp_path), "--emit", "fuse").stdout
        return text.count("func.func private")

    model, shape = unroll(80)
    assert count_kernels(unroll(70)[0]) == count_kernels(model) < 50
    x = np.random.default_rng(1).random(shape, np.float32)
    actual = run_model(save(model, tmp_path), [x], tmp_path)
    assert_same(actual, run_onnxruntime(model, {"x": x}), 1e-5)


def test_a_chain_of_crops_keeps_a_short_shape(tmp_path):
    model = write_model("crops", 600, tmp_path, is_dynamic=True)
    assert inspect(model)["outputs"][0]["shape"] == ["max(rows - 300, 0)", 2]
    x = np.arange(610, dtype=np.float32).reshape(305, 2)
    np.testing.assert_array_equal(run_model(model, [x], tmp_path)[0], x[300:])


def test_many_unnamed_dimensions_broadcast_together(tmp_path):
    names = [f"x{number}" for number in range(18)]
    inputs = ", ".join(f"float[?] {name}" for name in names)
    model = save(parse(f"({inputs}) => (float[?] y) {{ y = Sum({', '.join(names)}) }}"), tmp_path)
    arrays = [np.arange(number, number + (1 if number % 3 else 5), 1, "f") for number in range(18)]
    np.testing.assert_array_equal(run_model(model, arrays, tmp_path)[0], sum(arrays))


def test_a_model_with_too_many_tensors_for_a_c_function_is_called_by_tenon_call(tmp_path):
    model = write_model("ports", 520, tmp_path)
    tenon("compile", model, "--cpu", "native", "-o", tmp_path / "net.o")
    assert "There is no net_run()" in (tmp_path / "net.h").read_text()
    source = (
        '#include "net.h"\nint main(void) { return tenon_module_input_count(&net_module) != 520; }'
    )
    execute(build_program(source + "\n", [tmp_path / "net.o"], tmp_path))
