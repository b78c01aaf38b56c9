"""Axes of one name that the computation does not need to be equal, against ONNX Runtime."""

import numpy as np
import pytest
from loaded_model import CallError, LoadedModel
from onnx import numpy_helper
from onnx_support import assert_same, open_session, parse, run, save
from support import build_program, execute, inspect, run_model, tenon

RANDOM = np.random.default_rng(9)
PORTS = "(float[n, 4] a, float[n, 4] b) => (float[] y)"
INDEPENDENT = {
    "joined": "y = Concat<axis = 0>(a, b)",
    "reduced": "p = ReduceSum(a)\ny = Mul(p, b)",
    "all pairs": "y = Gemm<transB = 1>(a, b)",
    "unused": "y = Relu(b)",
}


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


@pytest.mark.parametrize("case", INDEPENDENT)
def test_each_input_has_its_own_extent(case, tmp_path):
    model = parse(f"{PORTS} {{ {INDEPENDENT[case]} }}")
    path, library = save(model, tmp_path), tmp_path / "library.so"
    tenon("compile", path, "-o", library)
    for rows in [(2, 5), (7, 1)]:
        inputs = [normal(count, 4) for count in rows]
        expected = open_session(model).run(None, dict(zip("ab", inputs, strict=True)))
        assert_same(run_model(library, inputs, tmp_path), expected, 1e-5)
    assert_same(run(model, inputs, tmp_path, "--reference"), expected, 1e-5)
    assert inspect(library)["dims"] == ["n"]


def test_so_has_each_axis(tmp_path):
    model = parse("(float[size, size] image) => (float[] y) { y = Transpose(image) }")
    image = normal(2, 3)
    assert_same(run(model, [image], tmp_path), [image.T])


def test_axes_that_meet_are_one_dimension(tmp_path):
    model = parse(
        """(float[n] a, float[n] b, float[m] mask, float[n] c)
        => (float[] y, float[] z, float[] w) {
        y = Add(a, mask)
        z = Mul(b, mask)
        w = Neg(c)
        }"""
    )
    compiled = LoadedModel(save(model, tmp_path), tmp_path)
    assert [len(y) for y in compiled(normal(3), normal(3), normal(3), normal(9))] == [3, 3, 9]
    with pytest.raises(CallError, match='it is dimension "n", as is axis 0 of input 0 "a"'):
        compiled(normal(3), normal(4), normal(1), normal(3))


def test_weights_in_raw_bytes_outlast_the_search(tmp_path):
    model = parse(f"{PORTS} {{ s = Add(a, b)\ny = MatMul(s, w) }}")
    a, b, w = normal(3, 4), normal(3, 4), normal(4, 40)
    model.graph.initializer.append(numpy_helper.from_array(w, "w"))
    assert_same(run(model, [a, b], tmp_path), [(a + b) @ w], 1e-5)


def test_a_branch_needs_them_equal_only_if_it_is_taken(tmp_path):
    model = parse(
        """(float[n] a, float[n] b, bool both) => (float[n] y) {
        y = If(both) <then_branch = t() => (float[] p) { p = Add(b, a) },
                      else_branch = e() => (float[] q) { q = Neg(a) }>
        }"""
    )
    compiled, a = LoadedModel(save(model, tmp_path), tmp_path), normal(3)
    assert_same(compiled(a, normal(0), np.array(False)), [-a])
    assert_same(compiled(a, a, np.array(True)), [a + a])
    with pytest.raises(CallError, match='one value for the dimension "n", but .* have 3 and 2'):
        compiled(a, normal(2), np.array(True))


def test_a_caller_who_gives_the_dimension_gives_it_for_all(tmp_path):
    path = save(parse(f"{PORTS} {{ {INDEPENDENT['joined']} }}"), tmp_path)
    tenon("compile", path, "-o", tmp_path / "model.o")
    source = tmp_path / "main.c"
    source.write_text(
        """#include "model.h"
        #include <stdio.h>
        int main(void) {
          tenon_context *context;
          tenon_tensor shape;
          int64_t n = 1;
          float a[4] = {1, 2, 3, 4}, b[4] = {5, 6, 7, 8}, y[8];
          if (tenon_context_create(&model_module, NULL, &context) ||
              tenon_context_reserve(context, &n, TENON_RESERVE_DENSE) ||
              tenon_context_measure(context, &n, NULL, &shape, 1) ||
              model_workspace_size(n) < 0 || model_run(context, n, a, b, y))
            return 1;
          printf("%d %d %g", (int)tenon_module_dim_count(&model_module), (int)shape.shape[0], y[7]);
          tenon_context_destroy(context);
        }"""
    )
    program = build_program(source, [tmp_path / "model.o"], tmp_path)
    assert execute(program).stdout == "1 2 8"
