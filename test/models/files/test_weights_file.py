"""--weights file: its format, its checks, and the commands and programs that use it."""

import shutil
import struct
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_support import assert_same, parse, run_onnxruntime, save
from small_networks import make_convolutional
from support import BUILD, GOLDEN, RUNTIME, build_program, execute, run_model, tenon

WEIGHTS = GOLDEN / "version_1.weights"
PROGRAM = Path(__file__).with_name("use_weights.cpp")
SYSTEM_ERROR, BAD_WEIGHTS, WEIGHTS_MISMATCH = 9, 15, 16
APART = ["--weights", "file", "--cpu", "native"]


def write_affine(folder, bias=30):
    text = f"""(float[3] x) => (float[3] y)
        <float[3] w = {{2, 3, 5}}, float[3] b = {{10, 20, {bias}}}> {{
      product = Mul (x, w)
      y = Add (product, b)
    }}"""
    return save(parse(text), folder)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    tenon("compile", write_affine(folder), *APART, "-o", folder / "model.o")
    return build_program(PROGRAM, [folder / "model.o"], folder, ["c++", "-std=c++17"])


@pytest.mark.parametrize("mode", ["open", "attach", "verify"])
def test_contexts_share_the_golden_file(program, mode):
    assert execute(program, mode, WEIGHTS).stdout == "34 98 255\n"


def test_the_header_is_as_documented(program):
    content = program.with_name("model.weights").read_bytes()
    magic, version, checksum, offset, size = struct.unpack_from("<8sIIQQ", content)
    assert (magic, version, offset, offset + size) == (b"TNWEIGHT", 1, 64, len(content))
    assert checksum == zlib.crc32(content[offset:])
    assert content[offset:] not in program.with_name("model.o").read_bytes()


def patched(position, value):
    return lambda content: content[:position] + value + content[position + len(value) :]


@pytest.mark.parametrize(
    ("damage", "status", "cause"),
    [
        (lambda content: b"", BAD_WEIGHTS, "is empty"),
        (lambda content: content[:40], BAD_WEIGHTS, "is truncated"),
        (lambda content: content[:-1], BAD_WEIGHTS, "is truncated"),
        (lambda content: b"version https://git-lfs" * 9, BAD_WEIGHTS, "not a Tenon weights file"),
        (patched(8, b"\2"), BAD_WEIGHTS, "format version"),
        (patched(16, b"\x41"), BAD_WEIGHTS, "header of the weights file is damaged"),
        (patched(16, struct.pack("<Q", 2**64 - 64)), BAD_WEIGHTS, "is truncated"),
        (patched(24, b"\1"), BAD_WEIGHTS, "header of the weights file is damaged"),
        (patched(40, b"other"), WEIGHTS_MISMATCH, "of another model"),
    ],
)
def test_a_bad_file_is_a_status_with_its_cause(program, damage, status, cause, tmp_path):
    (tmp_path / "bad").write_bytes(damage(WEIGHTS.read_bytes()))
    for mode in ["open", "attach"]:
        assert cause in execute(program, mode, tmp_path / "bad", status=status).stdout


def test_a_missing_file_and_a_folder(program, tmp_path):
    assert "No such file" in execute(program, "open", tmp_path / "none", status=SYSTEM_ERROR).stdout
    assert "directory" in execute(program, "open", tmp_path, status=SYSTEM_ERROR).stdout


def test_only_verifying_reads_the_data(program, tmp_path):
    (tmp_path / "bad").write_bytes(patched(66, b"\x55")(WEIGHTS.read_bytes()))
    assert execute(program, "open", tmp_path / "bad").stdout != "34 98 255\n"
    assert "checksum" in execute(program, "verify", tmp_path / "bad", status=BAD_WEIGHTS).stdout


def test_the_data_may_start_later_and_be_followed_by_more(program, tmp_path):
    content = patched(16, struct.pack("<Q", 256))(WEIGHTS.read_bytes())
    (tmp_path / "padded").write_bytes(content[:64].ljust(256, b"\0") + content[64:] + b"\xff" * 99)
    assert execute(program, "verify", tmp_path / "padded").stdout == "34 98 255\n"


def test_the_commands_find_the_file_beside_a_library(tmp_path):
    model, inputs = make_convolutional()
    source, library = save(model, tmp_path), tmp_path / "net.so"
    tenon("compile", source, *APART, "--grad", "w4", "-o", library)
    assert_same(
        run_model(library, inputs, tmp_path), run_onnxruntime(model, inputs), tolerance=1e-5
    )
    tenon("inspect", library)
    gradients = []
    for subject in [library, source]:
        run_model(subject, inputs, tmp_path, "--grad", "w4")
        gradients.append(np.load(tmp_path / "outputs" / "grad_0.npy"))
    np.testing.assert_array_equal(*gradients)

    shutil.copy(WEIGHTS, tmp_path / "net.weights")
    assert "net.weights: the weights are of another" in tenon("bench", library, status=1).stderr
    (tmp_path / "net.weights").unlink()
    assert "compiled with --weights file" in tenon("bench", library, status=1).stderr


def test_a_tape_takes_its_parameters_from_the_file(tmp_path):
    tenon("compile", write_affine(tmp_path), *APART, "--grad", "b", "-o", tmp_path / "model.o")
    source = """#include "model.h"
    #include "tenon/grad.h"
    int main(void) {
      tenon_weights weights;
      tenon_tape *tape;
      tenon_model *model;
      tenon_variable bias;
      tenon_tensor value;
      return tenon_weights_open(&weights, &model_module, "model.weights") ||
             tenon_tape_create(NULL, &tape) ||
             tenon_model_create(tape, &model_module, NULL, &model) != TENON_NO_WEIGHTS ||
             tenon_model_create(tape, weights.module, NULL, &model) ||
             tenon_model_parameter(model, "b", &bias) || tenon_variable_value(tape, bias, &value) ||
             ((float *)value.data)[2] != 30;
    }
    """
    libraries = [BUILD / "lib" / "libtenon_grad.a", RUNTIME]
    execute(build_program(source, [tmp_path / "model.o"], tmp_path, flags=libraries), cwd=tmp_path)


def test_the_three_files_are_replaced_together_or_not_at_all(tmp_path):
    def contents():
        return {
            path.name: path.read_bytes()
            for path in tmp_path.glob("*")
            if path.suffix != ".onnx" and path.is_file()
        }

    tenon("compile", write_affine(tmp_path), *APART, "-o", tmp_path / "model.o")
    (tmp_path / "model.h").unlink()
    (tmp_path / "model.h").mkdir()
    before = contents()
    tenon("compile", write_affine(tmp_path, bias=31), *APART, "-o", tmp_path / "model.o", status=1)
    assert contents() == before
    assert set(before) == {"model.o", "model.weights"}


def test_a_model_of_more_than_2_gb(tmp_path):
    """Its table is a sparse file, with values only in the rows that are looked up."""
    rows, width = 2**19 + 9, 1024
    wanted = np.array([0, 2**19 - 1, rows - 1])
    expected = np.random.default_rng(0).standard_normal((3, width), np.float32)
    with (tmp_path / "table.bin").open("wb") as file:
        for row, values in zip(wanted, expected, strict=True):
            file.seek(row * width * 4)
            file.write(values.tobytes())
    model = parse(f"""(int64[3] rows) => (float[3, {width}] y) {{
      found = Gather (table, rows)
      y = Mul (found, scale)
    }}""")
    table = onnx.TensorProto(name="table", data_type=onnx.TensorProto.FLOAT, dims=[rows, width])
    table.data_location = onnx.TensorProto.EXTERNAL
    table.external_data.add(key="location", value="table.bin")
    scale = np.arange(width, dtype=np.float32)
    model.graph.initializer.extend([table, onnx.numpy_helper.from_array(scale, "scale")])
    source, library = save(model, tmp_path), tmp_path / "large.so"

    error = tenon("compile", source, "-o", library, status=1).stderr
    assert "2.15 GB" in error and "use --weights file" in error
    try:
        tenon("compile", source, *APART, "-o", library)
        assert_same(run_model(library, [wanted], tmp_path), [expected * scale])
    finally:
        library.with_suffix(".weights").unlink(missing_ok=True)
