"""Concat and split in compiled objects, against NumPy."""

import re

import numpy as np
import onnx
import pytest
from loaded_model import TYPES, CallError, LoadedModel, guarded, sample
from onnx_support import assert_same, run_onnxruntime, save
from support import SOURCE, inspect, node, tenon, write_graph

each_level = pytest.mark.parametrize("flags", [(), ("-O0",)], ids=["optimized", "O0"])


def write_concat(folder, operands, axis):
    inputs = {f"x{position}": operand for position, operand in enumerate(operands)}
    concat = node("concat", list(inputs), "y", axis=axis)
    return write_graph(folder / "model.json", inputs, [concat], ["y"])


def make_inputs(operands):
    return [guarded(sample(*operand, seed)) for seed, operand in enumerate(operands)]


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("count", [1, 2, 3, 16, 17, 100, 1000])
def test_concat_of_any_number_of_inputs(count, axis, tmp_path):
    lengths = [(position + 2) % 5 for position in range(count)]
    operands = [("f32", [length, 19] if axis == 0 else [19, length]) for length in lengths]
    inputs = make_inputs(operands)
    model = LoadedModel(write_concat(tmp_path, operands, axis), tmp_path)
    assert_same(model(*inputs), [np.concatenate(inputs, axis)])


def test_concat_of_many_dynamic_inputs(tmp_path):
    operands = [("i16", ["rows", f"n{position % 7}"]) for position in range(100)]
    model = LoadedModel(write_concat(tmp_path, operands, 1), tmp_path)
    for rows, lengths in [(3, [0, 1, 2, 3, 17, 0, 40]), (1, [0] * 7), (0, [1] * 7)]:
        inputs = make_inputs([("i16", [rows, lengths[position % 7]]) for position in range(100)])
        assert_same(model(*inputs), [np.concatenate(inputs, 1)])


@each_level
def test_every_axis_of_rank_eight(flags, tmp_path):
    shape = [3, 3, 3, 3, 3, 3, 3, 3]
    nodes = []
    for axis in range(8):
        nodes.append(node("split", "x", f"a{axis} b{axis}", axis=axis, sizes=[1, 2]))
        nodes.append(node("concat", f"b{axis} x a{axis}", f"y{axis}", axis=axis - 8))
    outputs = [f"y{axis}" for axis in range(8)]
    graph = write_graph(tmp_path / "model.json", {"x": ("i32", shape)}, nodes, outputs)
    x = guarded(np.arange(3**8, dtype=np.int32).reshape(shape))
    parts = [np.split(x, [1], axis) for axis in range(8)]
    expected = [np.concatenate([b, x, a], axis) for axis, (a, b) in enumerate(parts)]
    assert_same(LoadedModel(graph, tmp_path, *flags)(x), expected)


@pytest.mark.parametrize("name", TYPES)
def test_every_element_type(name, tmp_path):
    nodes = [
        node("concat", "a b a", "joined", axis=1),
        node("split", "joined", "first none rest", axis=1, sizes=[2, 0, "n"]),
    ]
    inputs = {"a": (name, [37, 1]), "b": (name, [37, "n"])}
    graph = write_graph(tmp_path / "model.json", inputs, nodes, ["joined", "first", "none", "rest"])
    model = LoadedModel(graph, tmp_path)
    for length in [0, 1, 2, 67]:
        a, b = make_inputs([(name, [37, 1]), (name, [37, length])])
        joined = np.concatenate([a, b, a], 1)
        assert_same(model(a, b), [joined, *np.split(joined, [2, 2], 1)])


@pytest.mark.parametrize(
    ("names", "promoted"),
    [
        ("bool u8", "u8"),
        ("u8 i8", "i16"),
        ("i32 i64 bool", "i64"),
        ("i64 f16", "f16"),
        ("f16 bf16", "f32"),
        ("f32 i8 f64", "f64"),
        ("i64 complex64", "complex64"),
        ("complex64 f64", "complex128"),
    ],
)
def test_mixed_types_are_promoted(names, promoted, tmp_path):
    operands = [(name, [5, 11]) for name in names.split()]
    inputs = make_inputs(operands)
    model = LoadedModel(write_concat(tmp_path, operands, 1), tmp_path)
    assert_same(model(*inputs), [np.concatenate([x.astype(TYPES[promoted]) for x in inputs], 1)])


@each_level
@pytest.mark.parametrize("count", [1, 2, 3, 100])
def test_split_into_equal_parts(count, flags, tmp_path):
    parts = [f"y{position}" for position in range(count)]
    split = node("split", "x", parts, axis=-1)
    graph = write_graph(tmp_path / "model.json", {"x": ("f32", [9, "n"])}, [split], parts)
    model = LoadedModel(graph, tmp_path, *flags)
    for length in [0, 1, 13]:
        x = guarded(sample("f32", [9, count * length]))
        assert_same(model(x), np.split(x, count, -1))
    if count > 1:
        with pytest.raises(CallError, match=r"SHAPE_MISMATCH.*axis (1|-1)"):
            model(sample("f32", [9, count + 1]))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ([[2, 3], [2, 3], [4, 3]], r"input 2 is \[4, 3\] but input 0 is \[2, 3\].*on axis 0"),
        ([[2, 3], [2, 3, 1]], r"input 1 is \[2, 3, 1\] but input 0 is \[2, 3\].*axis 1.*one rank"),
        ([[2, 3], []], r"input 1 is a scalar.*axis 1"),
        ([[2], [2]], r"axis 1 does not exist"),
    ],
)
def test_a_mismatch_is_a_compile_error(shapes, message, tmp_path):
    graph = write_concat(tmp_path, [("f32", shape) for shape in shapes], 1)
    error = tenon("compile", graph, "-o", tmp_path / "model.o", status=1).stderr
    assert re.search(r'node "y".*' + message, error), error
    assert not (tmp_path / "model.o").exists()


@each_level
def test_a_dynamic_mismatch_is_a_status(flags, tmp_path):
    operands = [("f32", ["a", 2]), ("f32", ["a", 1]), ("f32", ["b", 3])]
    model = LoadedModel(write_concat(tmp_path, operands, 1), tmp_path, *flags)
    message = r'SHAPE_MISMATCH: node "y".*input 2 has extent 5 on axis 0 but input 0 has 4'
    with pytest.raises(CallError, match=message):
        model(*make_inputs([("f32", [4, 2]), ("f32", [4, 1]), ("f32", [5, 3])]))
    inputs = make_inputs([("f32", [4, 2]), ("f32", [4, 1]), ("f32", [4, 3])])
    assert_same(model(*inputs), [np.concatenate(inputs, 1)])


def test_parts_that_do_not_add_up_are_a_status(tmp_path):
    split = node("split", "x", "a b", axis=0, sizes=[2, 3])
    graph = write_graph(tmp_path / "model.json", {"x": ("f32", ["n"])}, [split], ["a", "b"])
    with pytest.raises(CallError, match="SHAPE_MISMATCH.*add up to 5 but axis 0 has extent 4"):
        LoadedModel(graph, tmp_path)(sample("f32", [4]))


@pytest.mark.parametrize(
    "name", ["box_decode", "box_iou", "dense_join", "lstm_gates", "rope", "swiglu"]
)
def test_workloads_store_no_concat_or_split(name, tmp_path):
    model = onnx.parser.parse_model((SOURCE / f"test/bench/workloads/{name}.onnxtxt").read_text())
    path = save(model, tmp_path)
    joins = {
        value
        for step in model.graph.node
        if step.op_type in ("Concat", "Split")
        for value in [*step.output, *(step.input if step.op_type == "Concat" else [])]
    }
    buffers = inspect(path)["arena"]["buffers"]
    assert not joins & {buffer["node"] for buffer in buffers}

    random = np.random.default_rng(0)
    inputs = {
        port.name: random.random([d.dim_value for d in port.type.tensor_type.shape.dim], np.float32)
        for port in model.graph.input
    }
    actual = LoadedModel(path, tmp_path)(*map(guarded, inputs.values()))
    assert_same(actual, run_onnxruntime(model, inputs), tolerance=1e-5)
    # Anything else that is stored, such as the area of each box, hardly adds to the traffic.
    assert sum(buffer["size"] for buffer in buffers) <= actual[0].nbytes / 100
