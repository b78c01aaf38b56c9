"""Tenon's own graph format: what its ops compute, and that converting loses nothing."""

import json
import re
import struct

import numpy as np
import onnx
import onnx.parser
import pytest
from support import GOLDEN, SOURCE, convert, node, run_model, tenon, write_graph


def test_the_manuals_example(tmp_path):
    manual = (SOURCE / "docs" / "graph-format.md").read_text()
    model = tmp_path / "example.json"
    model.write_text(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])
    (y,) = run_model(model, [np.float32([[1, 2]]), np.int32([[3]])], tmp_path, "--reference")
    np.testing.assert_array_equal(y, np.float32([[1, 1, -6]]), strict=True)


@pytest.mark.parametrize(
    "dtype, array",
    [
        ("bool", np.array([True, False])),
        ("i8", np.int8([-128, 127])),
        ("i64", np.int64([-(2**63), 2**63 - 1, 2**53 + 1])),
        ("u64", np.uint64([2**64 - 1, 2**63 + 1])),
        ("f16", np.float16([65504, 6e-8, 0.1, -0.0, np.inf])),
        ("f32", np.float32([3.4028235e38, 1e-45, 0.1, -0.0, np.nan, -np.inf, 7.038531e-26])),
        ("f64", np.float64([1.7976931348623157e308, 5e-324, 0.1, -0.0, 1e22, np.nan])),
        ("f32", np.zeros((2, 0), np.float32)),
        ("f32", np.array(2.5, np.float32)),
        ("complex64", np.complex64([[1 - 2j, complex(np.inf, -0.0)]])),
        ("complex128", np.array(0.1 + 0.2j)),
    ],
)
def test_constants_keep_every_bit(tmp_path, dtype, array):
    values = np.stack([array.real, array.imag], -1) if np.iscomplexobj(array) else array
    constant = {"name": "c", "type": dtype, "values": values.tolist()}
    first = write_graph(tmp_path / "first.json", {}, [], ["c"], [constant])
    last = convert(convert(first, tmp_path / "second.tenon"), tmp_path / "last.json")
    json.loads(last.read_text(), parse_constant=pytest.fail)
    for model in first, last:
        (actual,) = run_model(model, [], tmp_path, "--reference")
        assert (actual.dtype, actual.shape) == (array.dtype, array.shape)
        assert actual.tobytes() == array.tobytes()


def test_text_as_other_editors_save_it(tmp_path):
    source = GOLDEN / "version_1.json"
    text = json.dumps(json.loads(source.read_text()), sort_keys=True, indent="\t")
    saved = tmp_path / "mödel without an extension"
    saved.write_bytes(("\n" + text).replace("\n", "\r\n").encode("utf-8-sig"))
    plain, other = (convert(path, tmp_path / f"{path.stem}.tenon") for path in (source, saved))
    assert plain.read_bytes() == other.read_bytes()


@pytest.mark.parametrize("form", ["json", "tenon"])
def test_converting_keeps_names_and_requirements(tmp_path, form):
    model = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18]>
        graph (float[rows, 2] x, float[n, 2] extra) => (float[?, 4] y, float[?, 2] x, float[2] bias)
        <float[2] bias = {1, 2}> {
          [shift] shifted = Add(x, bias)
          [join] y = Concat<axis = 1>(shifted, extra)
        }""")
    model.graph.input[1].type.tensor_type.shape.dim[0].dim_param = "it's n + 1"
    onnx.save(model, tmp_path / "model.onnx")
    converted = convert(tmp_path / "model.onnx", tmp_path / f"model.{form}")

    graph = json.loads(convert(converted, tmp_path / "again.json").read_text())
    assert [(i["name"], i["shape"]) for i in graph["inputs"]] == [
        ("x", ["rows", 2]),
        ("extra", ["'it''s n + 1'", 2]),
    ]
    assert graph["outputs"] == ["y", "x", "bias"]
    assert [c["name"] for c in graph["constants"] if c.get("weight", True)] == ["bias"]
    nodes = {(n.get("name") or n["outputs"][0], n["origin"]) for n in graph["nodes"]}
    assert nodes == {("shift", "Add"), ("join", "Concat")}

    x = np.float32([[1, 2], [3, 4]])
    y, same, bias = run_model(converted, [x, -x], tmp_path, "--reference")
    assert y.tolist() == [[2, 4, -1, -2], [4, 6, -3, -4]]
    assert (same.tolist(), bias.tolist()) == (x.tolist(), [1, 2])
    np.save(tmp_path / "input_1.npy", x[:1])
    files = [tmp_path / "input_0.npy", tmp_path / "input_1.npy"]
    error = tenon("check", converted, "--input", *files, status=1).stderr
    assert 'node "join" (Concat): input 1 has extent 1 on axis 0 but input 0 has 2' in error


@pytest.mark.parametrize(
    "operation, message",
    [
        (node("slice", "x", "y", starts=[2], shape=[4]), "takes elements 2 to 5 of axis 0"),
        (node("slice", "x", "y", starts=[1], steps=[-1], shape=["n"]), "takes elements 1 to -3"),
        (node("split", "x", "y z", axis=0), "extent 5, which does not divide into 2"),
        (node("iota", "", "y", shape=["n - 6"], axis=0), "negative extent -1"),
    ],
)
def test_dynamic_extents_are_checked_before_a_call(tmp_path, operation, message):
    model = write_graph(tmp_path / "model.json", {"x": ("f32", ["n"])}, [operation], ["y"])
    np.save(tmp_path / "x.npy", np.zeros(5, "f"))
    assert message in tenon("check", model, "--input", tmp_path / "x.npy", status=1).stderr


def test_weights_may_lie_beyond_4_gib(tmp_path):
    def constant(name, first):
        return {"name": name, "type": "i32", "values": list(range(first, first + 37))}

    constants = [constant("a", 0), constant("b", 100)]
    source = write_graph(tmp_path / "model.json", {}, [], ["a", "b"], constants)
    contents = convert(source, tmp_path / "model.tenon").read_bytes()
    start = (4 + struct.unpack_from("<I", contents)[0] + 63) // 64 * 64
    near, far = 192, 2**32 + 64
    head, data = contents[:start], contents[start:]
    assert head.count(struct.pack("<Q", near)) == 1
    with open(tmp_path / "sparse.tenon", "wb") as file:
        file.write(head.replace(struct.pack("<Q", near), struct.pack("<Q", far)) + data[:near])
        file.seek(start + far)
        file.write(data[near:])
    outputs = run_model(tmp_path / "sparse.tenon", [], tmp_path, "--reference")
    assert [output.tolist() for output in outputs] == [c["values"] for c in constants]


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: data[:100], "this graph is cut short"),
        (lambda data: data[:-100], "its data lies past the end of the file"),
        (lambda data: data[:4] + b"\xf0\xff\xff\x0f" + data[8:], "does not verify"),
        (lambda data: data.replace(b"atan2", b"newer"), 'there is no op "newer"'),
        (lambda data: data.replace(b"f16\0", b"f64\0"), 'constant "w": it has 16 bytes'),
        (lambda data: data.replace(b"epsilon", b"unknown"), 'has no attribute "unknown"'),
    ],
)
def test_damaged_binary_files(tmp_path, damage, message):
    model = tmp_path / "model.tenon"
    model.write_bytes(damage((GOLDEN / "version_1.tenon").read_bytes()))
    assert message in tenon("inspect", model, status=1).stderr
