"""run, check, bench and inspect, on models and on the libraries compiled from them."""

import json

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper
from support import execute, inspect, node, run_model, tenon, write_graph

A, B = np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([[1, 0, 1], [2, 2, 2]])


@pytest.fixture
def model(tmp_path):
    inputs = {"a": ("f32", ["batch", 3]), "a=b": ("f32", ["batch", 3])}
    nodes = [node("sub", "a a=b", "difference"), node("gt", "a a=b", "greater")]
    return write_graph(tmp_path / "model.json", inputs, nodes, ["difference", "greater"])


@pytest.fixture
def files(tmp_path):
    np.save(tmp_path / "a.npy", A)
    np.save(tmp_path / "b.npy", B)
    np.save(tmp_path / "row.npy", B[:1])


def write_data_set(folder, inputs, outputs):
    folder.mkdir(parents=True)
    for kind, arrays in ("input", inputs), ("output", outputs):
        for position, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), folder / f"{kind}_{position}.pb")


@pytest.mark.parametrize(
    "inputs",
    [
        "--input a.npy --input b.npy",
        "--input a.npy b.npy",
        "--input a=b=b.npy --input a=a.npy",
        "--input b.npy --input=a=a.npy",
        "--input b.npy --const a=a.npy",
    ],
)
def test_ways_to_give_inputs(tmp_path, model, files, inputs):
    process = tenon("run", model, *inputs.split(), "--output-dir", "new/folder", cwd=tmp_path)
    assert "output_1.npy  greater: bool[2, 3]" in process.stdout
    assert process.stderr == ""
    for position, expected in enumerate([A - B, A > B]):
        actual = np.load(tmp_path / "new" / "folder" / f"output_{position}.npy")
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--input a.npy", 'input "a=b", f32[batch, 3], has no value'),
        ("--input a.npy b.npy b.npy", "3 input files are given, but the model takes 2"),
        ("--input other=a.npy", 'the model has no input "other"; its inputs are "a", "a=b"'),
        ("--input a=a.npy a=b.npy", 'input "a" is given twice'),
        ("--input a.npy absent.npy", "absent.npy: cannot read the tensor"),
        ("--input a.npy row.npy", "an earlier axis has made batch 2"),
        ("--input a.npy b.npy --variant other", 'there is no variant "other"'),
        ("--input a.npy b.npy --target riscv64-linux-gnu --cpu portable", "cannot run on this"),
    ],
)
def test_inputs_that_do_not_fit(tmp_path, model, files, flags, message):
    process = tenon("run", model, *flags.split(), "--output-dir", "out", status=1, cwd=tmp_path)
    assert message in process.stderr
    assert not (tmp_path / "out").exists()


def test_a_library_runs_under_any_name_on_any_variant(tmp_path, model):
    tenon("compile", model, "-o", tmp_path / "net.so")
    library = (tmp_path / "net.so").rename(tmp_path / "renamed.bin")
    description = inspect(library.name, cwd=tmp_path)
    assert description["name"] == "net"
    assert description["inputs"][1] == {"name": "a=b", "type": "f32", "shape": ["batch", 3]}

    oldest = description["variants"][-1]
    difference, _ = run_model(library, {"a=b": B, "a": A}, tmp_path, "--variant", oldest)
    np.testing.assert_array_equal(difference, A - B)
    timing = tenon("bench", library, "--variant", oldest, "--iterations", 1, "--json")
    assert json.loads(timing.stdout)["variant"] == oldest
    assert "is compiled already" in tenon("bench", library, "-O0", status=2).stderr

    library.write_bytes(library.read_bytes()[:1000])
    assert "this library is damaged" in tenon("bench", library, status=1).stderr


def test_libraries_with_several_models_or_none(tmp_path, model):
    for name in "first", "second":
        tenon("compile", model, "-o", tmp_path / f"{name}.o", "--cpu", "native")
    execute("cc", "-shared", "first.o", "second.o", "-o", "both.so", cwd=tmp_path)
    error = tenon("inspect", tmp_path / "both.so", status=1).stderr
    assert "has first, second; choose a model with --name" in error
    chosen = tenon("inspect", tmp_path / "both.so", "--name", "second", "--json")
    assert json.loads(chosen.stdout)["name"] == "second"

    execute("cc", "-shared", "-xc", "-", "-o", tmp_path / "other.so", input="int other;")
    assert "has no compiled model" in tenon("inspect", tmp_path / "other.so", status=1).stderr


def test_check_reports_the_place_and_size_of_an_error(tmp_path, model):
    wrong = A - B
    wrong[1, 2] += 0.5
    write_data_set(
        tmp_path / "data" / "test_data_set_0", [A[:1], B[:1]], [(A - B)[:1], (A > B)[:1]]
    )
    write_data_set(tmp_path / "data" / "test_data_set_1", [A, B], [wrong, A > B])
    tenon("check", model, "--data", tmp_path / "data" / "test_data_set_0")
    (error,) = tenon("check", model, "--data", tmp_path / "data", status=1).stderr.splitlines()
    assert 'test_data_set_1: output "difference", f32[2, 3]: 1 of 6 elements differ' in error
    assert "at [1, 2], is 4 but should be 4.5 (error 0.5," in error


def test_check_names_the_first_node_that_departs(tmp_path):
    # The evaluator sums in f64, and so keeps the ones that an f32 sum loses.
    nodes = [
        node("neg", "x", "negated"),
        node("reduce", "negated", "total", function="add", axes=[0]),
        node("abs", "total", "y"),
    ]
    model = write_graph(tmp_path / "model.json", {"x": ("f32", [4])}, nodes, ["y"])
    np.save(tmp_path / "x.npy", np.float32([1e9, 1, 1, -1e9]))
    errors = tenon("check", model, "--input", tmp_path / "x.npy", status=1).stderr.splitlines()
    assert 'the reference evaluator is node "total" (reduce), f32[1]: ' in errors[-1]
    assert "should be -2" in errors[-1]


def test_check_refuses_incomplete_data(tmp_path, model):
    assert "no output_0.pb" in tenon("check", model, "--data", tmp_path, status=1).stderr
    write_data_set(tmp_path / "data", [A, B], [A - B])
    error = tenon("check", model, "--data", tmp_path / "data", status=1).stderr
    assert "there are 1 output files, but the model has 2 outputs" in error


def test_inputs_that_decide_shapes_are_bound_for_each_data_set(tmp_path):
    model = tmp_path / "model.onnx"
    text = """<ir_version: 9, opset_import: ["": 18]>
        graph (float[2, 3] x, int64[1] axes) => (float[?] y) {
          y = ReduceSum<keepdims = 0>(x, axes)
        }"""
    onnx.save(onnx.parser.parse_model(text), model)
    for axis in 0, 1:
        write_data_set(tmp_path / "data" / str(axis), [A, np.int64([axis])], [A.sum(axis)])
    notes = tenon("check", model, "--data", tmp_path / "data").stderr.splitlines()
    assert [note.split(" must ")[0] for note in notes] == ['note: input "axes"'] * 2

    assert run_model(model, [A, np.int64([1])], tmp_path)[0].tolist() == [6, 15]
    for command in ["compile", model, "-o", tmp_path / "model.o"], ["check", model]:
        assert "--const axes=FILE" in tenon(*command, status=1).stderr


def test_made_up_inputs_are_ones_that_the_model_accepts(tmp_path):
    inputs = {"table": ("f32", [2, 8]), "ids": ("i64", ["batch", "length"])}
    nodes = [node("take", "table ids", "rows", axis=0), node("split", "rows", "y z", axis=1)]
    model = write_graph(tmp_path / "model.json", inputs, nodes, ["y", "z"])
    assert "ids: i64[1, 64]" in tenon("check", model).stdout

    nodes.insert(0, node("require", "", "", conditions=["length - 1000"], message="too short"))
    write_graph(model, inputs, nodes, ["y", "z"])
    error = tenon("bench", model, status=1).stderr
    assert "too short" in error
    assert "give real ones with --input, or extents with --dim" in error


def test_check_of_an_output_that_is_a_weight(tmp_path):
    weight = {"name": "w", "type": "f32", "values": list(range(100_000))}
    model = write_graph(tmp_path / "model.json", {}, [], ["w"], [weight])
    assert 'output "w", f32[100000]: equal' in tenon("check", model).stdout


def test_bench(tmp_path, model, files):
    flags = ["--input", tmp_path / "row.npy", "--threads", 2, "--iterations", 7]
    timing = json.loads(tenon("bench", model, *flags, "--json").stdout)
    assert (timing["iterations"], timing["threads"]) == (7, 2)
    assert 0 < timing["min_us"] <= timing["median_us"] <= timing["p90_us"]
    assert [tensor["shape"] for tensor in timing["inputs"]] == [[1, 3], [1, 3]]
    assert "Median" in tenon("bench", model, *flags).stdout


def test_inspect_shows_the_arena_beside_its_lower_bound(tmp_path):
    nodes = [node("matmul", "x x", "square"), node("matmul", "square square", "y")]
    model = write_graph(tmp_path / "model.json", {"x": ("f32", [32, 32])}, nodes, ["y"])
    description = inspect(model)
    arena = description["arena"]
    assert 32 * 32 * 4 <= arena["lower_bound"] <= arena["size"]
    assert all(part["offset"] + part["size"] <= arena["size"] for part in arena["buffers"])
    assert {"square", "y"} <= {name for step in description["steps"] for name in step["nodes"]}
