"""Reading and writing .npy and .pb files, through a model that returns its input."""

import io

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from support import node, tenon, write_graph

TYPES = {
    "bool": np.bool_,
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": ml_dtypes.bfloat16,
    "complex64": np.complex64,
    "complex128": np.complex128,
}


def sample(name):
    values = np.arange(24).reshape(2, 3, 4)
    return (values * (1 - 2j) if "complex" in name else values).astype(TYPES[name])


def to_npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def pass_through(folder, contents, dtype, shape, *flags, status=0):
    nodes = [node("identity", "x", "y")]
    model = write_graph(folder / "model.json", {"x": (dtype, list(shape))}, nodes, ["y"])
    (folder / "tensor").write_bytes(contents)
    arguments = ["--input", folder / "tensor", "--output-dir", folder, "--reference", *flags]
    return tenon("run", model, *arguments, status=status)


@pytest.mark.parametrize("name", TYPES)
def test_every_type_goes_from_either_format_to_the_other(tmp_path, name):
    array = sample(name)
    pass_through(tmp_path, to_npy(array), name, array.shape, "--output-format", "pb")
    written = onnx.load_tensor(tmp_path / "output_0.pb")
    assert written.name == "y"
    np.testing.assert_array_equal(numpy_helper.to_array(written), array, strict=True)

    pass_through(tmp_path, numpy_helper.from_array(array).SerializeToString(), name, array.shape)
    loaded = np.load(tmp_path / "output_0.npy")
    loaded = loaded.view(array.dtype) if name == "bf16" else loaded
    np.testing.assert_array_equal(loaded, array, strict=True)


@pytest.mark.parametrize(
    "name, array, version",
    [
        ("f32", sample("f32"), (2, 0)),
        ("f32", sample("f32"), (3, 0)),
        ("i16", np.asfortranarray(sample("i16")), None),
        ("f64", sample("f64").astype(">f8"), None),
        ("complex64", np.asfortranarray(sample("complex64").astype(">c8")), None),
        ("f32", np.array(2.5, "f"), None),
        ("i32", np.int32([7]), None),
        ("f32", np.zeros((3, 0), "f"), None),
    ],
)
def test_npy_layouts(tmp_path, name, array, version):
    pass_through(tmp_path, to_npy(array, version), name, array.shape)
    expected = array.astype(TYPES[name])
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), expected, strict=True)


VALID = to_npy(np.zeros((2, 3), "f"))


@pytest.mark.parametrize(
    "contents, message",
    [
        (to_npy(np.zeros((2, 3))), 'holds float64 but input "x" is float32'),
        (
            to_npy(np.zeros((2, 4), "f")),
            'shape [2, 4] but input "x" is [n, 3]; they differ on axis 1',
        ),
        (to_npy(np.zeros(3, "f")), "their ranks differ"),
        (to_npy(np.array(["text"])), "the array has the type '<U4'"),
        (to_npy(np.zeros(2, "f4,i4")), "an array of records"),
        (VALID[:-1], "cut short: its 23 bytes of data do not fill f32[2, 3]"),
        (VALID[:30], "cut short in its header"),
        (VALID.replace(b"(2, 3), }" + b" " * 18, b"(4611686018427387904, 3), }"), "cut short"),
        (VALID.replace(b"shape", b"shapo"), "header of this .npy file is damaged"),
        (VALID[:6] + b"\4" + VALID[7:], "has version 4"),
        (b"PK\3\4", "an archive, such as .npz"),
        (b"1, 2, 3\n", "not a .npy file, nor a usable ONNX tensor"),
        (b"", "this file is empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files(tmp_path, contents, message):
    error = pass_through(tmp_path, contents, "f32", ["n", 3], status=1).stderr
    assert f"{tmp_path / 'tensor'}: " in error
    assert message in error
    assert not (tmp_path / "output_0.npy").exists()
