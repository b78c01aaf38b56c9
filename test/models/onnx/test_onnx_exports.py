"""Shape arithmetic that exporters write, which must cost no more than the plain form of it."""

import numpy as np
import pytest
from onnx_support import assert_same, parse, run, run_onnxruntime, save
from support import inspect

# A channel shuffle after a strided pool, with the pool's extent worked out from the image's.
SHUFFLE = """(float[N, 4, H] x) => (float[N, ?, ?] y)
  <int64[1] one = {1}, int64[1] two = {2}, int64[1] rest = {-1}> {
  pooled = MaxPool<kernel_shape = [3], strides = [2], pads = [1, 1]>(x)
  batch = Shape<end = 1>(x)  height = Shape<start = 2>(x)
  less = Sub(height, one)  half = Div(less, two)  extent = Add(half, one)
  groups = Concat<axis = 0>(batch, two, two, extent)  grouped = Reshape(pooled, groups)
  shuffled = Transpose<perm = [0, 2, 1, 3]>(grouped)
  flat = Concat<axis = 0>(batch, rest, extent)  y = Reshape(shuffled, flat) }"""


def output_shapes(model, folder):
    described = inspect(save(model, folder))
    return [output["shape"] for output in described["outputs"]]


def test_an_extent_that_is_worked_out_again_is_the_same_extent(tmp_path):
    assert output_shapes(parse(SHUFFLE), tmp_path) == [["N", 4, "floordiv(H + 1, 2)"]]


@pytest.mark.parametrize("height", [1, 2, 7])
def test_a_shuffle_of_such_an_extent(height, tmp_path):
    inputs = {"x": np.random.default_rng(0).standard_normal((2, 4, height), np.float32)}
    assert_same(run(parse(SHUFFLE), inputs, tmp_path), run_onnxruntime(parse(SHUFFLE), inputs))


def chain(depth):
    layers = " ".join(f"s{k} = Mul(h{k}, a)  h{k + 1} = Sub(b, s{k})" for k in range(depth))
    return parse(f"""(float[?, 3] a, float[?, 3] b) => (float[?, 3] y) {{
      h0 = Add(a, b)  {layers}  y = Neg(h{depth}) }}""")


def test_unnamed_batches_do_not_grow_a_shape_with_every_layer(tmp_path):
    assert output_shapes(chain(40), tmp_path) == output_shapes(chain(0), tmp_path)


@pytest.mark.parametrize("rows", [(2, 2), (1, 3), (3, 1), (0, 1)])
def test_unnamed_batches_broadcast(rows, tmp_path):
    random = np.random.default_rng(0)
    inputs = {name: random.random((n, 3), np.float32) for name, n in zip("ab", rows, strict=True)}
    assert_same(run(chain(40), inputs, tmp_path), run_onnxruntime(chain(40), inputs), 1e-5)
