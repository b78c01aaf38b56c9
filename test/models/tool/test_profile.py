"""`tenon bench --profile`, its trace, and the same figures through the C API."""

import json

import numpy as np
import pytest
from onnx_support import parse, save
from support import build_program, execute, inspect, node, tenon, write_graph

LAYERS = """(float[rows, 32] x, float[32, 32] a, float[32, 32] b) => (float[rows, 32] y) {
  [first] h = MatMul(x, a)  [first_relu] r = Relu(h)
  [second] g = MatMul(r, b)  [second_relu] y = Relu(g) }"""

# The loop runs once for each row, and its body squares a matrix.
LOOP = """(float[trips, 1] x, float[8, 8] m) => (float[8, 8] y, float[trips, 1] z) {
  y, z = Scan<num_scan_inputs = 1, body = body (float[8, 8] s, float[1] row)
      => (float[8, 8] next, float[1] out) {
    [square] next = MatMul(s, s)  out = Neg(row) }>(m, x) }"""

BRANCH = """(bool flag, float[64] x) => (float[64] y) {
  y = If<then_branch = yes () => (float[64] a) { [taken] a = Exp(x) },
         else_branch = no () => (float[64] b) { [skipped] b = Tanh(x) }>(flag) }"""


def bench(model, folder, *flags, **inputs):
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        flags += ("--input", f"{name}={folder / name}.npy")
    return tenon("bench", model, "--iterations", 3, "--threads", 1, *flags).stdout


def profile(model, folder, *flags, **inputs):
    return json.loads(bench(model, folder, "--profile", "--json", *flags, **inputs))["profile"]


def named(steps, name):
    (step,) = [step for step in steps if step["name"] == name and step["flops"]]
    return step


@pytest.mark.parametrize("rows", [1, 5, 300])
def test_work_follows_the_dimensions_of_the_call(rows, tmp_path):
    steps = profile(save(parse(LAYERS), tmp_path), tmp_path, x=np.ones((rows, 32), np.float32))
    for name in ["first", "second"]:
        step = named(steps, name)
        assert step["nodes"] == [name, f"{name}_relu"]
        assert (step["launches"], step["flops"]) == (1, rows * 32 * (2 * 32 + 1))
        assert step["bytes"] == 4 * (2 * rows * 32 + 32 * 32)
        rate = step["flops"] / step["median_us"] / 1e3
        assert step["gflops_per_second"] == pytest.approx(rate, rel=1e-2, abs=1e-3)


def test_a_step_without_results_does_no_work(tmp_path):
    steps = profile(save(parse(LAYERS), tmp_path), tmp_path, x=np.ones((0, 32), np.float32))
    assert {(step["flops"], step["bytes"]) for step in steps if "matmul" in step["ops"]} == {(0, 0)}


def test_a_step_in_a_loop_counts_every_trip(tmp_path):
    model, trace = save(parse(LOOP), tmp_path), tmp_path / "trace.json"
    steps = profile(model, tmp_path, "--trace", trace, x=np.ones((7, 1), np.float32))
    step = named(steps, "square")
    assert (step["launches"], step["flops"]) == (7, 7 * 2 * 8 * 8 * 8)

    events = json.loads(trace.read_text())["traceEvents"]
    assert len(events) == sum(step["launches"] for step in steps)
    assert sum(event["args"]["step"] == step["step"] for event in events) == 7
    assert events[0]["ts"] == 0 and {event["ph"] for event in events} == {"X"}
    for event, following in zip(events, events[1:], strict=False):
        assert event["ts"] + event["dur"] <= following["ts"] + 1e-6


def test_a_branch_that_is_not_taken_is_not_listed(tmp_path):
    steps = profile(save(parse(BRANCH), tmp_path), tmp_path, flag=np.array(True))
    assert {"taken", "skipped"} & {step["name"] for step in steps} == {"taken"}


def test_a_lookup_counts_only_the_rows_that_it_reads(tmp_path):
    text = "(float[5000, 16] table, int64[3] ids) => (float[3, 16] y) { y = Gather(table, ids) }"
    (step,) = profile(save(parse(text), tmp_path), tmp_path)
    assert (step["flops"], step["bytes"]) == (0, 3 * 8 + 2 * 3 * 16 * 4)


def test_gradients_are_profiled_pass_by_pass(tmp_path):
    model = save(parse(LAYERS), tmp_path)
    steps = profile(model, tmp_path, "--grad", "a", "--dim", "rows=4")
    described = inspect(model, "--grad", "a", "--dim=rows=4")
    assert {step["function"] for step in steps} == {"forward", "backward"}
    for step in steps:
        declared = described[step["function"]]["steps"][step["step"]]
        assert all(step[key] == declared[key] for key in ["name", "flops", "bytes"])


def test_a_library_is_profiled_as_text(tmp_path):
    tenon("compile", save(parse(LAYERS), tmp_path), "-o", tmp_path / "model.so", "--cpu", "native")
    text = bench(tmp_path / "model.so", tmp_path, "--profile")
    assert all(word in text for word in ["Median", "GFLOP/s", "second", "100.0%"])


def test_a_trace_that_cannot_be_written_is_an_error(tmp_path):
    model, trace = save(parse(LAYERS), tmp_path), tmp_path / "missing" / "trace.json"
    assert str(trace) in tenon("bench", model, "--iterations=1", "--trace", trace, status=1).stderr


PROGRAM = r"""
#include "model.h"
#include "tenon/profile.h"
#include <stdio.h>

void print(void *self, const tenon_step *step) {
  fprintf(self, "%d %s %d %d\n", (int)step->index, step->name, (int)step->flops,
          step->duration_ns >= 0 && step->start_ns > 0);
}

int main(void) {
  static float x[6], y[6], gradient[6];
  static _Alignas(64) uint8_t saved[MODEL_SAVED_SIZE + 1];
  tenon_context *context;
  if (tenon_context_create(&model_module, NULL, &context) || model_run(context, x, y))
    return 1;
#ifdef PROFILE
  if (tenon_context_profile(NULL, print, stdout) != TENON_INVALID_ARGUMENT ||
      tenon_context_profile(context, print, stdout) || model_run(context, x, y) ||
      model_forward(context, x, y, saved) || model_backward(context, x, y, saved, gradient) ||
      tenon_context_profile(context, NULL, NULL))
    return 2;
#endif
  (void)saved, (void)gradient;
  return model_run(context, x, y);
}
"""


def test_the_c_api_reports_named_steps_and_is_linked_only_if_used(tmp_path):
    graph = write_graph(tmp_path / "g.json", {"x": ("f32", [6])}, [node("sin", "x", "y")], ["y"])
    tenon("compile", graph, "--grad", "x", "--cpu", "native", "-o", tmp_path / "model.o")
    objects, compiler = [tmp_path / "model.o"], ["cc", "-std=c11"]
    program = build_program(PROGRAM, objects, tmp_path, compiler, ["-DPROFILE", "-pthread"])
    assert execute(program).stdout.splitlines() == ["0 y 6 1", "1 y 6 1", "2 y 12 1"]

    symbols = execute("nm", build_program(PROGRAM, objects, tmp_path, compiler)).stdout
    assert "tenon_context_profile" not in symbols and "clock_gettime" not in symbols
