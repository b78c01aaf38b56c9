"""Files that are mistaken for models, tensors and checkpoints are named for what they are."""

import gzip
import io
import pickle
import struct
import tarfile
import zipfile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx_support import parse, save
from support import GOLDEN, SOURCE, tenon

HELLO = SOURCE / "docs" / "examples" / "hello" / "model.json"
ARRAY = np.zeros((300, 2), "f")
MODEL = parse("(float[2] x) => (float[2] y) { y = Neg(x) }")
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def written(write):
    stream = io.BytesIO()
    write(stream)
    return stream.getvalue()


def zipped(*names):
    def write(stream):
        with zipfile.ZipFile(stream, "w") as archive:
            for name in names:
                archive.writestr(name, bytes(2000))

    return written(write)


def named(cases):
    return pytest.mark.parametrize("contents, message", cases, ids=[text for _, text in cases])


STAND_INS = [
    (LFS, "a Git LFS pointer, not the file itself; fetch that with `git lfs pull`"),
    (b"/annex/objects/SHA256E-s9--00.onnx\n", "git annex get"),
    (b"\n<!DOCTYPE html><html>", "a web page"),
    (b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "raw or direct link"),
]
EMPTY = [(b"", "this file is empty")]
NPY = written(lambda stream: np.save(stream, ARRAY))
NPZ = written(lambda stream: np.savez_compressed(stream, x=ARRAY))
PYTORCH = zipped("net/data.pkl", "net/data/0")
SAFETENSORS = struct.pack("<Q", 123) + b'{"w":{}}'.ljust(123)  # so it starts with a brace


def refuse_model(path):
    error = tenon("compile", path, "--emit", "import", status=1).stderr
    assert error.startswith(f"error: {path}: ") and error.count("\n") == 1
    return error


@named(
    [
        *STAND_INS,
        *EMPTY,
        (b"404: Not Found", 'plain text ("404: Not Found"), not a model'),
        (onnx.printer.to_text(MODEL).encode(), "ONNX and TFLite in their binary forms"),
        (PYTORCH, "a pickled PyTorch file, not a model; load it in PyTorch, and write a .pt2"),
        (zipped("net/data/0", "net/code/net.py", "net/data.pkl"), "a pickled PyTorch file"),
        (zipped("net/models/model.json", "net/archive_format"), "the archive is damaged"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, protocol=2), "in PyTorch"),
        (SAFETENSORS, "a safetensors file, not a model; it has weights but no graph"),
        (b"GGUF\3\0\0\0", "a GGUF file"),
        (b"\x89HDF\r\n\x1a\n", "an HDF5 file"),
        (zipped("model.onnx"), "an archive or a compressed file, not a model; unpack it"),
        (tarfile.TarInfo("model.onnx").tobuf(), "an archive"),
        (gzip.compress(MODEL.SerializeToString()), "a compressed file"),
        (NPY, "a NumPy array, not a model; give the model first, and tensors with --input"),
        (NPZ, "a NumPy .npz archive"),
        (numpy_helper.from_array(ARRAY).SerializeToString(), "an ONNX tensor, not a model"),
        (b"\x40\0\0\0\x10\0\0\0TNCK", "this file with --checkpoint"),
        (b"!<arch>\n" + bytes(8), "compiled code, not a model"),
        (b'{"architectures": ["BertModel"]}', "this JSON is not a Tenon graph"),
        (b"\x1c\0\0\0TFL3" + bytes(8), "this TFLite model is truncated or damaged"),
        (MODEL.SerializeToString()[:20], "not an ONNX model, or it is truncated"),
    ]
)
def test_as_a_model(tmp_path, contents, message):
    (tmp_path / "model.onnx").write_bytes(contents)
    assert message in refuse_model(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    "name, message",
    [
        ("saved_model.pb", "a TensorFlow SavedModel, not a model; convert it to TFLite"),
        ("net.onnx.data", "give the .onnx file beside it"),
    ],
)
def test_a_name_counts_only_when_the_contents_say_nothing(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"\x08\1\x12\2\n\0")
    assert message in refuse_model(tmp_path / name)
    (tmp_path / name).write_bytes(MODEL.SerializeToString())
    assert "func.func @main" in tenon("compile", tmp_path / name, "--emit", "import").stdout


def test_a_compiled_model(tmp_path):
    tenon("compile", HELLO, "-o", tmp_path / "net.o", "--cpu", "native")
    assert "compiled code" in refuse_model(tmp_path / "net.o")


@pytest.mark.parametrize(
    "inside, message",
    [
        ("net/README", "this is a folder, and has no .onnx"),
        ("net/a.onnx", "name a model in it, such as {}/net/a.onnx"),
        ("net/saved_model.pb", "a TensorFlow SavedModel"),
    ],
)
def test_a_folder(tmp_path, inside, message):
    (tmp_path / inside).parent.mkdir()
    (tmp_path / inside).touch()
    assert message.format(tmp_path) in refuse_model((tmp_path / inside).parent)


def test_a_file_that_is_not_there(tmp_path):
    assert "cannot read the model: No such file" in refuse_model(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").symlink_to("elsewhere")
    assert "a link to a file that does not exist" in refuse_model(tmp_path / "model.onnx")


@named(
    [
        *STAND_INS,
        *EMPTY,
        (NPZ, "a NumPy .npz archive, not a tensor; unzip it"),
        (PYTORCH, "a pickled PyTorch file, not a tensor; save the tensor as a .npy file"),
        (SAFETENSORS, "a safetensors file, not a tensor"),
        (b"\x89PNG\r\n\x1a\n\0", "an image or a sound, not a tensor; decode and scale it"),
        (b"1, 2, 3\n", 'plain text ("1, 2, 3"), not a tensor'),
        (b"[[1, 2]]", "JSON text"),
        (MODEL.SerializeToString(), "an ONNX model, not a tensor; give the model first"),
        ((GOLDEN / "version_1.tenon").read_bytes(), "a Tenon graph, not a tensor"),
        (numpy_helper.from_array(ARRAY).SerializeToString()[:99], "it is truncated"),
        (ARRAY.tobytes(), "not a .npy file, nor a usable ONNX tensor"),
    ]
)
def test_as_a_tensor(tmp_path, contents, message):
    (tmp_path / "x.npy").write_bytes(contents)
    error = tenon("check", HELLO, "--input", "x.npy", status=1, cwd=tmp_path).stderr
    assert error.startswith("error: x.npy: ") and message in error


@named([STAND_INS[0], (PYTORCH, "a pickled PyTorch file, not a checkpoint; --checkpoint takes")])
def test_as_a_checkpoint(tmp_path, contents, message):
    (tmp_path / "last").write_bytes(contents)
    assert message in tenon("check", HELLO, "--checkpoint", tmp_path / "last", status=1).stderr


@named([STAND_INS[0], (None, "No such file or directory; it must be kept beside the model")])
def test_as_external_data_of_weights_so_small_that_it_could_fill_them(tmp_path, contents, message):
    model = parse("() => (y) { y = Add(a, b) }")
    for name in "ab":
        weight = model.graph.initializer.add(name=name, data_type=1, dims=[2], data_location=1)
        weight.external_data.add(key="location", value="weights")
    if contents:
        (tmp_path / "weights").write_bytes(contents)
    assert message in refuse_model(save(model, tmp_path))
