"""The header's workspace size is what a call needs: no less, and no more than the planner found."""

import pytest
from support import build_program, execute, inspect, node, tenon, write_graph

# Prints the header's size, the runtime's, and the bytes that a call allocates.
PROGRAM = r"""
#define _POSIX_C_SOURCE 200112L
#include "model.h"
#include <stdio.h>
#include <stdlib.h>

static size_t allocated;
static void *allocate(void *self, void *pointer, size_t size) {
  (void)self;
  free(pointer);
  allocated += size;
  return size && posix_memalign(&pointer, TENON_ALIGNMENT, size) == 0 ? pointer : NULL;
}

int main(int argc, char **argv) {
  static float x[100 * 32], w[32 * 32], y[100 * 32];
  int64_t rows = atoll(argv[argc - 1]), measured = -1;
  tenon_context *context;
  tenon_context_options options = TENON_CONTEXT_OPTIONS_INIT;
  options.allocator.call = allocate;
  if (tenon_context_create(&model_module, &options, &context))
    return 1;
  tenon_context_measure(context, &rows, &measured, NULL, 0);
  allocated = 0;
#ifdef MODEL_WORKSPACE_SIZE
  typedef char is_a_constant[MODEL_WORKSPACE_SIZE];
  int64_t declared = sizeof(is_a_constant);
  tenon_status status = model_run(context, x, w, y);
#else
  int64_t declared = model_workspace_size(rows);
  tenon_status status = model_run(context, rows, x, w, y);
#endif
  printf("%lld %lld %zu %d\n", (long long)declared, (long long)measured, allocated, status);
  return 0;
}
"""

ROW_BYTES = 32 * 4


@pytest.fixture
def chain(tmp_path):
    """Four intermediate values, of which two are live at a time."""
    nodes = [node("matmul", f"x{step} w", f"x{step + 1}") for step in range(5)]
    inputs = {"x0": ("f32", ["rows", 32]), "w": ("f32", [32, 32])}
    return write_graph(tmp_path / "model.json", inputs, nodes, ["x5"])


def build(graph, *flags):
    tenon("compile", graph, "--cpu", "native", "-o", graph.with_suffix(".o"), *flags)
    program = build_program(PROGRAM, [graph.with_suffix(".o")], graph.parent)
    return lambda rows: [int(word) for word in execute(program, rows).stdout.split()]


def test_a_fixed_model_has_a_macro(chain):
    size = 2 * 100 * ROW_BYTES
    assert build(chain, "--dim", "rows=100")(100) == [size, size, size, 0]
    arena = inspect(chain, "--dim", "rows=100")["arena"]
    assert (arena["size"], arena["lower_bound"]) == (size, size)


def test_a_dynamic_model_has_a_function(chain):
    measure = build(chain)
    for rows in [0, 1, 7, 100]:
        size = 2 * rows * ROW_BYTES
        assert measure(rows) == [size, size, size, 0]
    for refused in [-1, 2**62, 2**63 - 1]:
        declared, _, allocated, status = measure(refused)
        assert (declared, allocated) == (-1, 0)
        assert status != 0
