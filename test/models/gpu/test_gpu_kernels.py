"""Shapes and values that reach each way of cutting work up for a GPU, against the evaluator.

The random graphs are too small for most of them. Each test is one model, since a software driver
takes longer to start than to run.
"""

import numpy as np
import pytest
from gpu_support import DEVICES, find_drivers
from support import node, run_model, tenon, write_graph

find_drivers()

pytestmark = pytest.mark.parametrize("device", DEVICES)


class Graph:
    """Collects inputs with their values, and nodes."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.ports, self.values, self.nodes, self.outputs = {}, {}, [], []

    def given(self, array, shape=None):
        name, dtype = f"x{len(self.ports)}", array.dtype
        kind = "bool" if dtype.kind == "b" else f"{dtype.kind}{8 * dtype.itemsize}"
        self.ports[name], self.values[name] = (kind, shape or list(array.shape)), array
        return name

    def floats(self, *shape, dtype=np.float32):
        return self.given(self.random.uniform(-1, 1, shape).astype(dtype))

    def integers(self, low, high, *shape, dtype=np.int64):
        return self.given(self.random.integers(low, high, shape, dtype))

    def op(self, op, *inputs, **attributes):
        self.nodes.append(node(op, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1]["outputs"][0]

    def result(self, op, *inputs, **attributes):
        self.outputs.append(self.op(op, *inputs, **attributes))

    def write(self, folder):
        return write_graph(folder / "model.json", self.ports, self.nodes, self.outputs)

    def check(self, device, folder, of_element=0.0, of_largest=2e-6):
        model = self.write(folder)
        expected = run_model(model, self.values, folder, "--reference")
        actual = run_model(model, self.values, folder, "--device", device, "--verify-each")
        for name, got, want in zip(self.outputs, actual, expected, strict=True):
            message = str(self.nodes[int(name[1:])])
            if want.dtype.kind != "f":
                np.testing.assert_array_equal(got, want, message)
                continue
            largest = np.abs(want[np.isfinite(want)]).max(initial=0).astype(float)
            share = 2e-3 if want.dtype == np.float16 else of_largest
            np.testing.assert_allclose(got, want, of_element, share * largest, err_msg=message)


def test_matmuls_with_edges_in_every_layout(device, tmp_path):
    g = Graph()
    for rows, depth, columns in [(37, 53, 29), (36, 600, 44)]:
        for flips in [(0, 0), (1, 1)]:
            operands = [
                g.op("transpose", g.floats(*shape[::-1]), permutation=[1, 0])
                if flip
                else g.floats(*shape)
                for shape, flip in zip([(rows, depth), (depth, columns)], flips, strict=True)
            ]
            g.result("add", g.op("matmul", *operands), g.floats(columns))
    g.result("matmul", g.floats(3, 2, 9, 16), g.floats(3, 1, 16, 12))
    g.result("matmul", g.floats(1, 700), g.floats(700, 50))
    g.result("matmul", g.floats(20, 24, dtype=np.float16), g.floats(24, 16, dtype=np.float16))
    for dtype in np.int8, np.int64:
        g.result("matmul", *(g.integers(-99, 99, 10, 10, dtype=dtype) for _ in range(2)))
    g.check(device, tmp_path)


def test_large_tiles(device, tmp_path):
    g = Graph()
    g.result("matmul", g.floats(1500, 20), g.floats(20, 1100))
    g.check(device, tmp_path)


def test_convolutions(device, tmp_path):
    g = Graph()
    zero = g.op("cast", g.op("dims", values=[0], shape=[]), to="f32")
    inner = g.op("conv", g.floats(2, 9, 7, 8), g.floats(1, 1, 8, 16))
    padded = g.op("pad", inner, zero, low=[0, 1, 1, 0], high=[0, 1, 1, 0])
    g.result("conv", padded, g.floats(3, 3, 16, 24))
    planes = g.op("transpose", g.floats(1, 3, 19, 19), permutation=[0, 2, 3, 1])
    g.result("conv", planes, g.floats(7, 7, 3, 16), strides=[2, 2])
    g.result("conv", g.floats(1, 30, 12), g.floats(3, 4, 30), groups=3, dilations=[2])
    g.result("conv", g.floats(1, 12, 12, 8), g.floats(7, 7, 1, 8), groups=8)
    g.check(device, tmp_path)


def test_borders_beside_a_tile_whose_threads_do_not_all_store(device, tmp_path):
    g = Graph()
    zero = g.op("cast", g.op("dims", values=[0], shape=[]), to="f32")
    inner = g.op("conv", g.floats(1, 9, 9, 256), g.floats(3, 3, 256, 32))
    g.result("pad", inner, zero, low=[0, 1, 1, 0], high=[0, 1, 1, 0])
    g.check(device, tmp_path)


def test_one_model_serves_sizes_with_different_tiles(device, tmp_path):
    nodes = [node("matmul", "a b", "y")]
    inputs = {"a": ("f32", ["n", "m", "k"]), "b": ("f32", ["k", 64])}
    model, library = write_graph(tmp_path / "m.json", inputs, nodes, ["y"]), tmp_path / "m.so"
    source = tenon("compile", model, "--device", device, "--emit", "loops").stdout
    assert source.count("func.func") > 1
    tenon("compile", model, "--device", device, "-o", library)
    random = np.random.default_rng(0)
    for n, m, k in [(1, 1, 5), (2, 3, 0), (0, 3, 4), (9, 11, 70), (70, 90, 9)]:
        a, b = (random.integers(-9, 9, shape).astype("f") for shape in [(n, m, k), (k, 64)])
        np.testing.assert_array_equal(run_model(library, [a, b], tmp_path)[0], a @ b)


def test_reductions_along_and_across_memory(device, tmp_path):
    g = Graph()
    g.result("softmax", g.floats(37, 128), axis=1)
    g.result("softmax", g.floats(3, 50, 7), axis=1, log=True)
    g.result("normalize", g.floats(5, 3001), axes=[1], epsilon=1e-5)
    g.result("reduce", g.floats(300, 70), function="max", axes=[0])
    g.result("reduce", g.integers(-(2**60), 2**60, 6, 5, 33), function="add", axes=[0, 2])
    g.result("reduce", g.integers(0, 256, 9, 77, dtype=np.uint8), function="min", axes=[1])
    g.check(device, tmp_path)


def test_long_rows_are_split_over_workgroups(device, tmp_path):
    g = Graph()
    g.result("reduce", g.integers(-999, 999, 100_003, dtype=np.int32), function="add", axes=[0])
    g.result("reduce", g.floats(20_000, 6), function="max", axes=[0])
    g.result("normalize", g.floats(2, 40_000), axes=[1], epsilon=1e-5)
    for extent, name in [(5, "few"), (70_001, "many")]:
        g.result("reduce", g.given(np.arange(extent, dtype="i"), [name]), function="add", axes=[0])
    g.check(device, tmp_path)


def test_movement(device, tmp_path):
    g = Graph()
    g.result("concat", *(g.floats(2500, width) for width in (5, 8, 3)), axis=1)
    g.result("concat", *(g.integers(0, 256, 9, n, dtype=np.uint8) for n in (1, 2, 4)), axis=1)
    g.result("transpose", g.floats(3, 20, 12), permutation=[0, 2, 1])
    g.result("slice", g.floats(64), starts=[63], shape=[64], steps=[-1])
    g.result("lt", g.floats(1003), g.floats(1003))
    g.result("neg", g.floats(1003, dtype=np.float16))
    g.check(device, tmp_path, of_largest=0)


def test_dynamic_extents(device, tmp_path):
    g = Graph()

    def dynamic(**extents):
        values = g.random.uniform(-1, 1, list(extents.values())).astype("f")
        return g.given(values, list(extents))

    g.result("concat", dynamic(n=3001, v=5), dynamic(n=3001, none=0), dynamic(n=3001, w=8), axis=1)
    g.result("softmax", dynamic(a=5, b=301), axis=1)
    g.result("reduce", dynamic(a=5, none=0), function="max", axes=[1])
    g.result("neg", dynamic(k=1001))
    g.result("dims", values=["k*k*k*k*k", "5 - k*k*k*k"])
    g.check(device, tmp_path)


def test_branches_loops_and_sizes_that_are_data(device, tmp_path):
    g = Graph()
    x, count = g.given(np.arange(9000, dtype="i"), ["n"]), g.given(np.array(8001))
    g.nodes.append(node("size", [count], [], symbol="kept", limit="n"))
    kept = g.op("slice", x, starts=[0], shape=["kept"])
    g.outputs.append(kept)
    g.result("reduce", kept, function="add", axes=[0])

    start, bar = g.given(np.array(3, "f")), g.given(np.array(99, "f"))
    branches = {
        name: {"inputs": [], "nodes": [node(op, [start], [name])], "outputs": [name]}
        for name, op in [("then", "neg"), ("else", "abs")]
    }
    g.result("if", g.op("gt", start, bar), **branches)
    doubling = [node("add", "value value", "next"), node("lt", ["next", bar], "again")]
    body = {"inputs": ["going", "value"], "nodes": doubling, "outputs": ["again", "next"]}
    g.nodes.append(node("while", [g.op("lt", start, bar), start], "stopped end", body=body))
    g.result("neg", "end")
    g.check(device, tmp_path)


def test_scatters_keep_their_order(device, tmp_path):
    g = Graph()
    ids = g.op("broadcast", g.integers(-9, 9, 301, 1), shape=[301, 6])
    g.result("scatter", g.floats(9, 6), g.floats(301, 6), ids, axes=[-1, 1])
    table, updates = (g.integers(0, 256, n, dtype=np.uint8) for n in (50, 999))
    g.result("scatter", table, updates, g.integers(0, 50, 999), axes=[-1])
    g.result("scatter", table, updates, g.integers(0, 50, 999), axes=[-1], function="add")
    looked_up = g.op("take", g.floats(40), g.integers(0, 40, 30), axis=0)
    g.result("scatter", g.floats(20), looked_up, g.integers(0, 20, 30), axes=[-1])
    g.check(device, tmp_path, of_largest=0)


def test_scattered_sums_round_as_if_in_order(device, tmp_path):
    g = Graph()
    table, rows, ids = g.floats(9, 6), g.floats(301, 6), g.integers(0, 9, 301, 1)
    coordinates = g.op("broadcast", ids, shape=[301, 6])
    g.result("scatter", table, rows, coordinates, axes=[-1, 1], function="add")
    (actual,) = run_model(g.write(tmp_path), g.values, tmp_path, "--device", device)
    np.add.at(g.values[table], g.values[ids][:, 0], g.values[rows])
    np.testing.assert_array_equal(actual, g.values[table])


@pytest.mark.parametrize("index", [7, -8, 2**32])
def test_a_bad_index_is_reported(index, device, tmp_path):
    g = Graph()
    g.result("take", g.floats(7, 8), g.given(np.array([1, index, 2])), axis=0, name="lookup")
    with pytest.raises(AssertionError, match=f'"lookup".*index {index} is out of .* extent 7'):
        run_model(g.write(tmp_path), g.values, tmp_path, "--device", device)


def test_more_operands_than_bindings_in_one_expression(device, tmp_path):
    g = Graph()
    total = g.op("take", g.floats(9, 5), g.integers(0, 9, 3), axis=0)
    for dtype in [np.float32, np.int8, np.float16, np.int64] * 10:
        term = g.given(g.random.integers(-9, 9, (3, 5)).astype(dtype))
        total = g.op("add", total, g.op("cast", term, to="f32"))
    g.result("neg", total)
    g.check(device, tmp_path)


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.int64, np.uint64])
def test_integers_are_exact(dtype, device, tmp_path):
    limits, g = np.iinfo(dtype), Graph()
    edges = np.array([0, 1, 2, 7, 31, 32, 63, 64, -1, -2, -7, 2**24 + 1, 2**32 - 1, 2**32])
    values = np.concatenate(
        [
            edges.astype(dtype),
            np.array([limits.min, limits.max], dtype),
            g.random.integers(limits.min, limits.max, 5, dtype),
        ]
    )
    x, y = g.given(values[:, None]), g.given(values)
    functions = ["add", "sub", "mul", "div", "mod", "pow", "min", "shl", "shr"]
    g.result("concat", *(g.op(function, x, y) for function in functions), axis=0)
    g.result("concat", *(g.op(function, x, y) for function in ["lt", "ge", "eq"]), axis=0)
    rounded = [g.op("cast", g.op("cast", x, to=to), to="f32") for to in ["f32", "bf16"]]
    g.result("concat", *rounded, axis=0)
    floats = g.given(np.array([0.9, -1.5, 300, -3e4, 3e9, -5e12, 1e19, 1e30, -1e30], "f"))
    g.result("cast", floats, to=g.ports[x][0])
    g.check(device, tmp_path, of_largest=0)


def test_doubles_round_as_ieee_754_says(device, tmp_path):
    g, limits = Graph(), np.finfo(np.float64)
    edges = [0, 0.5, 1, 1 + limits.eps, 1.5, 2.5, 1 + 2.0**-24, 2.0**52 - 0.5, 2.0**63, 1e-40, 1e39]
    edges += [limits.smallest_subnormal, limits.tiny * 0.7, limits.tiny, limits.max, np.inf, np.nan]
    spread = g.random.uniform(1, 2, 40) * 2.0 ** g.random.integers(-60, 60, 40)
    values = np.concatenate([edges, spread, -np.array(edges), -spread * 0.9])
    x, y = g.given(values[:, None]), g.given(values)
    for function in ["add", "mul", "div", "max", "le"]:
        g.result(function, x, y)
    for function in ["floor", "ceil", "round"]:
        g.result(function, y)
    for to in ["f32", "i64", "u8"]:
        g.result("cast", y, to=to)
    for source in [g.floats(50), g.integers(-(2**63), 2**63, 50)]:
        g.result("cast", source, to="f64")
    g.check(device, tmp_path, of_largest=0)


def test_functions_are_accurate(device, tmp_path):
    g = Graph()
    magnitudes = np.geomspace(1e-12, 80, 300)
    values = np.concatenate([magnitudes, -magnitudes, [0, 1, -1, 3e5, 1e20]]).astype("f")
    x = g.given(values)
    functions = "exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
    for function in [*functions.split(), "erf", "sigmoid", "round"]:
        g.result(function, x)
    base = g.given(np.array([[-2.5], [-1], [0], [0.3], [3], [1e6]], "f"))
    exponent = g.given(np.array([-3, -0.5, 0, 0.7, 2, 4], "f"))
    for function in ["pow", "rem", "atan2"]:
        g.result(function, base, exponent)
    g.check(device, tmp_path, of_element=4e-6, of_largest=0)
