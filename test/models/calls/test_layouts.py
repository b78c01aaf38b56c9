"""Strided, unaligned, overlapping and guarded tensors at the boundary of a compiled object."""

import itertools

import numpy as np
import pytest
from loaded_model import TYPES, CallError, LoadedModel, guarded, sample
from onnx_support import assert_same
from support import node, write_graph

each_level = pytest.mark.parametrize("flags", [(), ("-O0",)], ids=["optimized", "O0"])

ROWS, COLUMNS = 7, 19

# Each takes a ROWS x COLUMNS view of flat memory.
LAYOUTS = {
    "row-major": lambda flat: flat[: ROWS * COLUMNS].reshape(ROWS, COLUMNS),
    "offset": lambda flat: flat[-ROWS * COLUMNS :].reshape(ROWS, COLUMNS),
    "column-major": lambda flat: flat[-ROWS * COLUMNS :].reshape(COLUMNS, ROWS).T,
    "window": lambda flat: flat.reshape(-1, 2 * COLUMNS)[-ROWS:, -COLUMNS:],
    "stepped": lambda flat: flat.reshape(-1, 2 * COLUMNS)[1::2, 1::2],
    "rows reversed": lambda flat: flat.reshape(-1, COLUMNS)[ROWS - 1 :: -1],
    "all reversed": lambda flat: flat[::-1][: ROWS * COLUMNS].reshape(ROWS, COLUMNS),
    "unaligned": lambda flat: (
        flat.view(np.uint8)[1:][: ROWS * COLUMNS * flat.itemsize].view(flat.dtype)
    ).reshape(ROWS, COLUMNS),
}
INPUT_LAYOUTS = {
    **LAYOUTS,
    "one row": lambda flat: np.broadcast_to(flat[-COLUMNS:], (ROWS, COLUMNS)),
    "one column": lambda flat: np.broadcast_to(flat[-ROWS:, None], (ROWS, COLUMNS)),
    "one element": lambda flat: np.broadcast_to(flat[-1:], (ROWS, COLUMNS)),
}


def load(folder, inputs, nodes, outputs, *flags, **options):
    graph = write_graph(folder / "model.json", inputs, nodes, outputs.split())
    return LoadedModel(graph, folder, *flags, **options)


def load_arithmetic(folder, name, *flags, shape=("rows", "columns")):
    """Gives x * y + x and x - y: the second needs x after the first is written."""
    nodes = [node("mul", "x y", "p"), node("add", "p x", "s"), node("sub", "x y", "d")]
    return load(folder, {"x": (name, shape), "y": (name, shape)}, nodes, "s d", *flags)


@pytest.mark.parametrize("name", ["i8", "i16", "f32", "f64", "complex128"])
def test_every_pair_of_layouts(name, tmp_path):
    model = load_arithmetic(tmp_path, name)
    y = sample(name, [ROWS, COLUMNS], 1)
    for source, destination in itertools.product(INPUT_LAYOUTS, LAYOUTS):
        x = INPUT_LAYOUTS[source](guarded(sample(name, [4 * ROWS * COLUMNS], 2)))
        x_values = x.copy()
        if source == "unaligned":
            x[...] = x_values = sample(name, x.shape, 3)
        memory = guarded(sample(name, [4 * ROWS * COLUMNS], 4))
        expected = memory.copy()
        LAYOUTS[destination](expected)[...] = x_values * y + x_values
        difference = np.empty_like(y)
        model.call([x, y], [LAYOUTS[destination](memory), difference])
        # Bytes between the output's elements must be as they were.
        assert memory.tobytes() == expected.tobytes(), f"{source} to {destination}"
        assert_same([x, difference], [x_values, x_values - y])


def test_a_permuted_view_of_rank_eight(tmp_path):
    shape = [2, 3, 1, 2, 3, 2, 1, 5]
    model = load_arithmetic(tmp_path, "i32", shape=shape)
    x, y = sample("i32", shape[::-1]).T, np.flip(sample("i32", shape, 1))
    outputs = [np.empty(shape, np.int32, "F"), np.flip(np.empty(shape, np.int32), (1, 7))]
    model.call([x, y], outputs)
    assert_same(outputs, [x * y + x, x - y])


@each_level
@pytest.mark.parametrize("name", ["f32", "i64", "complex64"])
def test_outputs_in_place_of_inputs(name, flags, tmp_path):
    model = load_arithmetic(tmp_path, name, *flags)
    a, b = sample(name, [ROWS, COLUMNS], 1), sample(name, [ROWS, COLUMNS], 2)
    for layout, places in itertools.product(LAYOUTS, ["xz", "yz", "zx", "zy", "xy", "yx"]):
        x, y, z = (LAYOUTS[layout](guarded(sample(name, [4 * ROWS * COLUMNS]))) for _ in "xyz")
        x[...], y[...] = a, b
        outputs = [{"x": x, "y": y, "z": z}[place] for place in places]
        model.call([x, y], outputs)
        assert_same(outputs, [a * b + a, a - b])


@each_level
@pytest.mark.parametrize("name", ["f32", "complex64"])
@pytest.mark.parametrize("length", [1003, "n"])
def test_in_place_with_one_tensor_as_both_inputs(name, length, flags, tmp_path):
    inputs = {"x": (name, [length]), "y": (name, [length])}
    model = load(tmp_path, inputs, [node("mul", "x y", "z")], "z", *flags)
    x = guarded(sample(name, [1003]))
    expected = x * x
    model.call([x, x], [x])
    assert_same([x], [expected])


def test_other_overlaps_are_refused_and_touch_nothing(tmp_path):
    model = load_arithmetic(tmp_path, "f32")
    memory, other = sample("f32", [9, 8]), np.zeros((8, 8), np.float32)
    before, x, y = memory.copy(), memory[:8], sample("f32", [8, 8], 1)
    for outputs in [
        [memory[1:], other],
        [other, memory.ravel()[1:65].reshape(8, 8)],
        [x.T, other],
        [x[::-1], other],
        [other, other],
        [x, x],
        [np.broadcast_to(np.zeros(8, np.float32), (8, 8)), other],
    ]:
        with pytest.raises(CallError, match="OVERLAP: .*output"):
            model.call([x, y], outputs)
    assert_same([memory, other], [before, np.zeros_like(other)])


def test_interleaved_views_do_not_overlap(tmp_path):
    memory = sample("f32", [ROWS, COLUMNS, 4])
    x, y, s, d = np.moveaxis(memory, -1, 0)
    expected = np.stack([x, y, x * y + x, x - y], -1)
    load_arithmetic(tmp_path, "f32").call([x, y], [s, d])
    assert_same([memory], [expected])


@pytest.mark.parametrize(
    "step",
    [
        node("transpose", "x", "y", permutation=[1, 0]),
        node("matmul", "x x", "y"),
        node("slice", "x", "y", starts=[7, 0], steps=[-1, 1], shape=[8, 8]),
    ],
    ids=lambda step: step["op"],
)
def test_only_an_elementwise_model_runs_in_place(step, tmp_path):
    x = sample("f32", [8, 8])
    with pytest.raises(CallError, match="OVERLAP"):
        load(tmp_path, {"x": ("f32", [8, 8])}, [step], "y").call([x], [x])


@pytest.mark.parametrize("name", ["u8", "f16", "f32", "i64"])
def test_no_variant_touches_a_byte_outside_a_buffer(name, tmp_path):
    nodes = [
        node("max", "a b", "larger"),
        node("concat", "larger pairs", "triples", axis=1),
        node("reduce", "pairs", "largest", function="max", axes=[1]),
        node("slice", "a", "reversed", starts=["n - 1", 0], steps=[-1, 1], shape=["n", 1]),
    ]
    inputs = {"a": (name, ["n", 1]), "b": (name, ["n", 1]), "pairs": (name, ["n", 2])}
    model = load(tmp_path, inputs, nodes, "larger triples largest reversed", cpu="portable")
    for _ in filter(model.use_variant, ["baseline", "avx2", "avx512"]):
        for length, at_start in itertools.product([*range(35), 63, 64, 65, 257], [False, True]):
            a, b, pairs = (sample(name, [length, w], k) for k, w in enumerate([1, 1, 2]))
            larger = np.maximum(a, b)
            expected = [larger, np.hstack([larger, pairs]), pairs.max(1, keepdims=True), a[::-1]]
            outputs = [guarded(np.ones(e.shape, TYPES[name]), at_start) for e in expected]
            model.call([guarded(x, at_start) for x in (a, b, pairs)], outputs)
            assert_same(outputs, expected)


@each_level
@pytest.mark.parametrize("index_type", ["i8", "u32", "i64"])
def test_an_index_out_of_range_is_a_status(index_type, flags, tmp_path):
    nodes = [node("take", "table ids", "rows", axis=0), node("take", "table ids", "cells", axis=1)]
    inputs = {"table": ("f32", [10, 10]), "ids": (index_type, ["n"])}
    model = load(tmp_path, inputs, nodes, "rows cells", *flags)
    table, limits = guarded(sample("f32", [10, 10])), np.iinfo(TYPES[index_type])
    ids = (np.arange(37) % 20 - 10 if limits.min else np.arange(37) % 10).astype(TYPES[index_type])
    bad_values = [10, limits.max] + ([-11, limits.min] if limits.min else [])
    for value, position in itertools.product(bad_values, [0, 17, 36]):
        bad = ids.copy()
        bad[position] = value
        message = f'INDEX_OUT_OF_RANGE: node "(rows|cells)".*index {value} .* extent 10'
        with pytest.raises(CallError, match=message):
            model(table, guarded(bad))
    assert_same(model(table, guarded(ids)), [table[ids], table[:, ids]])


@each_level
def test_a_scatter_out_of_range_is_a_status(flags, tmp_path):
    scatter = node("scatter", "data updates ids", "y", axes=[-1], function="add")
    inputs = {"data": ("i32", ["m"]), "updates": ("i32", ["n"]), "ids": ("i64", ["n"])}
    model = load(tmp_path, inputs, [scatter], "y", *flags)
    data, updates, ids = sample("i32", [5]), sample("i32", [4], 1), np.array([4, -5, 4, 0])
    for size in [4, 0]:
        with pytest.raises(CallError, match=f'INDEX_OUT_OF_RANGE: node "y".* extent {size}'):
            model(guarded(data[:size]), updates, ids)
    expected = data.copy()
    np.add.at(expected, ids, updates)
    assert_same(model(data, updates, ids), [expected])


def test_a_result_larger_than_the_caches(tmp_path):
    """Such a result is written past the caches, with instructions that demand alignment."""
    nodes = [node("neg", "x", "negated"), node("concat", "x negated", "y", axis=0)]
    model = load(tmp_path, {"x": ("i32", ["n"])}, nodes, "y")
    for length, at_start in [(2**23, True), (2**23 + 4, True), (2**23 + 3, False)]:
        x = np.arange(length, dtype=np.int32)
        y = guarded(np.ones(2 * length, np.int32), at_start)
        model.call([x], [y])
        assert np.array_equal(y[:length], x) and np.array_equal(y[length:], -x)
