"""The ways in which ONNX files store things, and files that are damaged."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_support import assert_same, parse, run, save
from support import run_model, tenon

WEIGHTS = np.arange(20, dtype=np.float32)


def returning(*initializers):
    model = parse("() => () {}")
    model.graph.initializer.extend(initializers)
    model.graph.output.extend(onnx.ValueInfoProto(name=tensor.name) for tensor in initializers)
    return model


def external(**entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[20], data_location=1)
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return returning(tensor)


def import_model(path, status=0):
    return tenon("compile", path, "--emit", "import", status=status)


def refusal(model, folder):
    return import_model(save(model, folder), status=1).stderr


@pytest.mark.parametrize("raw", [False, True])
def test_every_element_type(raw, tmp_path):
    arrays = [np.array([0, 1, -2, 100]).astype(code) for code in "?bhilBHILefd"]
    arrays += [np.array([1 + 2j, -3j], code) for code in "FD"]
    tensors = [
        numpy_helper.from_array(array, array.dtype.name)
        if raw
        else helper.make_tensor(
            array.dtype.name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, array
        )
        for array in arrays
    ]
    assert_same(run(returning(*tensors), [], tmp_path, "--reference"), arrays)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(indices, tmp_path):
    model = parse("() => (float[2, 3] w) {}")
    values = numpy_helper.from_array(np.float32([7, 8]), "w")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    )
    assert_same(run(model, [], tmp_path, "--reference"), [np.float32([[0, 7, 0], [0, 0, 8]])])


@pytest.mark.parametrize("offset", [0, 3, 4096])
def test_external_data(offset, tmp_path):
    (tmp_path / "some data").mkdir()
    (tmp_path / "some data" / "w.bin").write_bytes(bytes(offset) + WEIGHTS.tobytes() + b"more")
    model = external(location="some data/w.bin", offset=offset, length=80)
    assert_same(run(model, [], tmp_path, "--reference"), [WEIGHTS])


def test_model_and_data_may_both_be_links_into_a_cache(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    (blobs / "1234").write_bytes(WEIGHTS.tobytes())
    (snapshot / "w.bin").symlink_to(blobs / "1234")
    (snapshot / "model.onnx").symlink_to(save(external(location="w.bin"), blobs))
    assert_same(run_model(snapshot / "model.onnx", [], tmp_path, "--reference"), [WEIGHTS])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "../outside.bin"}, "not inside the model's folder"),
        ({"location": "a/../../outside.bin"}, "not inside the model's folder"),
        ({"location": "{tmp}/outside.bin"}, "not inside the model's folder"),
        ({"location": "link.bin"}, "a link that leaves the model's folder"),
        ({"location": "missing.bin"}, "cannot read its data file"),
        ({"location": "w.bin", "offset": 4}, "may be truncated"),
        ({"location": "w.bin", "offset": 2**64 - 8}, "may be truncated"),
        ({"location": "w.bin", "offset": -1}, "is not a size"),
        ({"location": "w.bin", "length": 40}, "needs 80 bytes but has 40"),
    ],
)
def test_bad_external_data(entries, message, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    for path in [folder / "w.bin", tmp_path / "outside.bin"]:
        path.write_bytes(WEIGHTS.tobytes())
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    model = external(**{key: str(value).format(tmp=tmp_path) for key, value in entries.items()})
    assert message in refusal(model, folder)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "float_data": [1, 2]}, "f32[3] needs 3 values but has 2"),
        ({"dims": [2**40], "float_data": [1]}, "values but has 1"),
        ({"dims": [3], "raw_data": b"short"}, "f32[3] needs 12 bytes but has 5"),
        ({"dims": [-1]}, "has a negative extent"),
        ({"dims": [2**32, 2**32]}, "is too large to address"),
        ({"dims": [1] * 40, "float_data": [1]}, "its rank is 40"),
        ({"data_type": 99}, "there is no element type number 99"),
    ],
)
def test_bad_initializer(fields, message, tmp_path):
    tensor = TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT} | fields)
    error = refusal(returning(tensor), tmp_path)
    assert 'initializer "w"' in error and message in error


def test_truncated_anywhere(tmp_path):
    model = parse("(float[2] x) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    del model.opset_import[1:]
    whole, path = model.SerializeToString(), tmp_path / "model.onnx"
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        assert str(path) in import_model(path, status=1).stderr


def test_deep_graph_in_reverse_order(tmp_path):
    depth = 50_000
    model = parse(f"(int32 v0) => (int32 v{depth}) <int32 one = {{1}}> {{}}")
    model.graph.node.extend(
        helper.make_node("Add", [f"v{step}", "one"], [f"v{step + 1}"])
        for step in reversed(range(depth))
    )
    assert_same(run(model, [np.int32(5)], tmp_path, "--reference"), [np.int32(depth + 5)])
