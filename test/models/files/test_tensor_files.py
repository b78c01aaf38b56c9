"""Reading and writing .npy and .pb files, through a model that returns its input."""

import io

import numpy as np
import onnx
import pytest
from loaded_model import TYPES
from onnx import numpy_helper
from support import node, tenon, write_graph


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
        ("complex128", sample("complex128").astype(">c16"), (2, 0)),
        ("f16", sample("f16").astype(">f2"), None),
        ("u64", np.asfortranarray(sample("u64").astype(">u8")), (3, 0)),
        ("f32", np.array(2.5, "f"), None),
        ("i32", np.array(-7, ">i4"), (3, 0)),
        ("i32", np.int32([7]), None),
        ("f32", np.zeros((3, 0), "f"), None),
    ],
)
def test_npy_layouts(tmp_path, name, array, version):
    pass_through(tmp_path, to_npy(array, version), name, array.shape)
    expected = array.astype(TYPES[name])
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), expected, strict=True)


@pytest.mark.parametrize(
    "name, header",
    [
        ("f32", '{"shape":(2,3,4),"fortran_order":False,"descr":"<f4"}'),
        ("f32", "{u'descr': u'<f4', u'fortran_order': False, u'shape': (2L, 3L, 4L), }\n"),
        ("f32", "{ 'descr' : 'float32' ,\n 'fortran_order' : False , 'shape' : ( 2 , 3 , 4 , ) }"),
        ("i16", "{'descr': '=i2', 'fortran_order': False, 'shape': (2, 3, 4)}   \n"),
        ("u8", "{'descr': '<u1', 'fortran_order': False, 'shape': (2, 3, 4)}\n"),
        ("bool", "{'descr': '?', 'fortran_order': False, 'shape': (2, 3, 4)}\n"),
    ],
)
@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_headers_of_other_writers(tmp_path, name, header):
    start = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little")
    contents = start + header.encode() + sample(name).tobytes()
    pass_through(tmp_path, contents, name, [2, 3, 4])
    for path in tmp_path / "tensor", tmp_path / "output_0.npy":
        np.testing.assert_array_equal(np.load(path), sample(name), strict=True)


@pytest.mark.parametrize(
    "flags", ["--input x.npy", "--const x=x.npy", "--grad x --cotangent x.npy"]
)
def test_float64_for_float32_is_called_that(tmp_path, flags):
    model = write_graph(tmp_path / "model", {"x": ("f32", [2])}, [node("neg", "x", "y")], ["y"])
    np.save(tmp_path / "x.npy", [1.0, 2.0])
    error = tenon("check", model, *flags.split(), status=1, cwd=tmp_path).stderr
    assert "the file holds float64 but " in error
    assert ' is float32; convert the array with astype("float32")' in error


VALID = to_npy(np.zeros((2, 3), "f"))


@pytest.mark.parametrize(
    "contents, message",
    [
        (to_npy(np.zeros((2, 3))), 'holds float64 but input "x" is float32'),
        (
            to_npy(np.zeros((2, 4), "f")),
            'shape [2, 4] but input "x" is [n, 3]; they differ on axis 1',
        ),
        (to_npy(np.zeros(3, "f")), "their ranks differ, and array[None] would add a batch axis"),
        (to_npy(np.zeros((3, 2), "f")), "on axis 1, so the array may need transposing"),
        (to_npy(np.array(["text"])), "the array holds strings ('<U4')"),
        (to_npy(np.array({"x": 1})), "the array holds pickled Python objects"),
        (to_npy(np.zeros(2, "M8[s]")), "the array holds dates or times"),
        (to_npy(np.zeros(2, "f4,i4")), "an array of records"),
        (VALID[:-1], "cut short: its 23 bytes of data do not fill f32[2, 3]"),
        (VALID[:30], "cut short in its header"),
        (VALID.replace(b"(2, 3), }" + b" " * 18, b"(4611686018427387904, 3), }"), "too large"),
        (VALID.replace(b"shape", b"shapo"), "header of this .npy file is damaged"),
        (VALID[:6] + b"\4" + VALID[7:], "has version 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files(tmp_path, contents, message):
    error = pass_through(tmp_path, contents, "f32", ["n", 3], status=1).stderr
    assert f"{tmp_path / 'tensor'}: " in error
    assert message in error
    assert not (tmp_path / "output_0.npy").exists()
