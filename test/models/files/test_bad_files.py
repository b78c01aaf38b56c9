"""What fuzzing the readers has found, and more of each kind: each gets an error and status 1."""

import struct

import numpy as np
import pytest
from onnx_support import parse, save
from support import GOLDEN, node, tenon, write_graph
from tflite_support import Model

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def refusal(path):
    error = tenon("inspect", path, status=1).stderr
    assert str(path) in error and "crashed" not in error
    return error


ONNX_MODELS = {
    "padding that wraps around": (
        f"""(float[4] x) => (float y) <int64[2] pads = {{{HIGHEST}, {HIGHEST}}}>
        {{ y = Pad(x, pads) }}""",
        "too large to address",
    ),
    "join that wraps around": (
        f"(int8[{2**56}] x) => (int8 y) {{ y = Concat <axis = 0> ({'x, ' * 255} x) }}",
        "too large to address",
    ),
    "dynamic extent that wraps around": (
        f"""(float[n] x) => (float y) <int64[1] times = {{{2**32}}}>
        {{ t = Tile(x, times)  y = Tile(t, times) }}""",
        "too large to address",
    ),
    "lowest hidden size": (
        f"""(float[1, 1, 1] x, float[1, 1, 1] w) => (float y)
        {{ y = RNN <hidden_size = {LOWEST}> (x, w, w) }}""",
        "input 1 has extent 1",
    ),
}


@pytest.mark.parametrize("name", ONNX_MODELS)
def test_onnx(name, tmp_path):
    text, message = ONNX_MODELS[name]
    assert message in refusal(save(parse(text), tmp_path))


def test_tflite_tensor_that_is_defined_twice(tmp_path):
    model = Model()
    g = model.main
    x = g.input(np.float32([1]), name="x")
    g.show("NEG", g.op("ABS", x))
    g.stored.operators[0].outputs = g.stored.operators[1].inputs = [x.index]
    assert 'its output "x" is already defined' in refusal(model.save(tmp_path))


def test_tflite_cycle(tmp_path):
    model = Model()
    g = model.main
    y = g.show("NEG", g.op("ABS", g.input(np.float32([1]))))
    g.stored.operators[0].inputs = [y.index]
    (line,) = refusal(model.save(tmp_path)).splitlines()
    assert f'nothing computes the tensor "{y.stored.name}" before it is used' in line


def test_json_constant_of_too_high_a_rank(tmp_path):
    constant = {"name": "w", "type": "f32", "shape": [1] * 17, "values": [1]}
    path = write_graph(tmp_path / "model.json", {}, [], ["w"], [constant])
    assert 'constant "w": its rank is 17; the limit is 16' in refusal(path)


@pytest.mark.parametrize("name", ["version_1_control_flow.json", "version_1.tenon"])
def test_truncated_graph(name, tmp_path):
    whole = (GOLDEN / name).read_bytes().rstrip(b"\0\n")
    for length in range(len(whole) - 1, 0, -len(whole) // 12):
        (tmp_path / name).write_bytes(whole[:length])
        refusal(tmp_path / name)


def binary_graph(folder, nodes, constants=()):
    source = write_graph(folder / "model.json", {"x": ("f32", [2, 3])}, nodes, ["y"], constants)
    tenon("convert", source, "-o", folder / "model.tenon")
    return folder / "model.tenon"


def test_binary_list_that_is_not_aligned(tmp_path):
    path = binary_graph(tmp_path, [node("transpose", "x", "y", permutation=[1, 0])])
    data = bytearray(path.read_bytes())
    # The list's first element, 1, then counts as the length of a list that starts 4 bytes on.
    start = data.index(struct.pack("<Iqq", 2, 1, 0))
    (place,) = (
        at for at in range(0, start, 4) if data[at : at + 4] == struct.pack("<I", start - at)
    )
    data[place] += 4
    path.write_bytes(data)
    assert "a list of numbers is not aligned" in refusal(path)


def test_binary_constant_that_is_not_aligned(tmp_path):
    constants = [{"name": name, "type": "f32", "values": list(range(47))} for name in "ab"]
    path = binary_graph(tmp_path, [node("add", "a b", "y")], constants)
    before, after = path.read_bytes().split(struct.pack("<Q", 192))
    path.write_bytes(before + struct.pack("<Q", 191) + after)
    assert 'constant "b": its offset is not a multiple of 64' in refusal(path)
