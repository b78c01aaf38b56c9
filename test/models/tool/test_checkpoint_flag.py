"""--checkpoint: parameters that the training library saved become a model's weights."""

import struct

import numpy as np
import pytest
from onnx_support import parse, save
from support import BUILD, RUNTIME, build_program, execute, run_model, tenon

MODEL = """(float[2] x) => (float[2] y) <float[2] scale = {1, 1}, float[2] shift = {10, 20}> {
    product = Mul(x, scale)
    y = Add(product, shift)
}"""

# Each argument after the file is a scope. The k-th gets the scale (k, -k).
PROGRAM = r"""
#include "net.h"
#include <tenon/grad.h>

int main(int count, char **arguments) {
  tenon_tape *tape;
  tenon_status status = tenon_tape_create(NULL, &tape);
  for (int k = 2; k < count && !status; ++k) {
    float values[] = {(float)k, (float)-k};
    int64_t shape[] = {2};
    tenon_tensor value = tenon_tensor_view(values, TENON_F32, 1, shape);
    tenon_model *model;
    tenon_variable scale;
    status = tenon_model_create(tape, &net_module, arguments[k], &model) ||
             tenon_model_parameter(model, "scale", &scale) ||
             tenon_parameter_assign(tape, scale, &value);
  }
  status = status || tenon_checkpoint_save(tape, arguments[1], 0);
  tenon_tape_destroy(tape);
  return status;
}
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder with the model, and checkpoints of one and of two scopes."""
    folder = tmp_path_factory.mktemp("checkpoints")
    tenon("compile", save(parse(MODEL), folder), "-o", folder / "net.o", "--grad", "scale")
    libraries = [BUILD / "lib" / "libtenon_grad.a", RUNTIME, "-lm"]
    program = build_program(PROGRAM, [folder / "net.o"], folder, flags=libraries)
    execute(program, folder / "one", "net")
    execute(program, folder / "two", "actor", "critic")
    return folder


def run(model, folder, *flags):
    return run_model(model, [np.ones(2, np.float32)], folder, *flags)[0].tolist()


def test_trained_weights_replace_the_models(saved, tmp_path):
    model, flags = saved / "model.onnx", ["--checkpoint", saved / "one"]
    assert run(model, tmp_path, *flags) == [12, 18]
    for command, name in [("compile", "net.so"), ("convert", "net.tenon")]:
        tenon(command, model, "-o", tmp_path / name, *flags)
        assert run(tmp_path / name, tmp_path) == [12, 18]


def test_the_name_picks_a_scope(saved, tmp_path):
    model, flags = saved / "model.onnx", ["--checkpoint", saved / "two"]
    assert run(model, tmp_path, *flags, "--name", "critic") == [13, 17]
    assert "of actor, critic; choose" in tenon("check", model, *flags, status=1).stderr


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("scale", "scales", 'no weight "scale"; did you mean "scales"?'),
        ("[2] scale = {1, 1}", "[1] scale = {1}", '"scale" is f32[2] here but f32[1] in the model'),
    ],
)
def test_another_model_is_refused(old, new, message, saved, tmp_path):
    model = save(parse(MODEL.replace(old, new)), tmp_path)
    assert message in tenon("check", model, "--checkpoint", saved / "one", status=1).stderr


def test_damage_is_refused(saved, tmp_path):
    whole = (saved / "one").read_bytes()
    values = whole.index(np.array([2, -2], np.float32).tobytes())
    changed = whole[:values] + b"\1" + whole[values + 1 :]
    for contents in [b"", b"not a checkpoint", whole[:40], whole[: values + 4], changed]:
        (tmp_path / "bad").write_bytes(contents)
        error = tenon("check", saved / "model.onnx", "--checkpoint", tmp_path / "bad", status=1)
        assert any(cause in error.stderr for cause in ("damaged", "not a checkpoint", "is empty"))


def test_a_shape_that_is_not_aligned_is_read_and_refused(saved, tmp_path):
    data = bytearray((saved / "one").read_bytes())
    # The shape's one extent, 2, then counts as the length of a list that starts 4 bytes on.
    start = data.index(struct.pack("<Iq", 1, 2))
    (place,) = (
        at for at in range(0, start, 4) if data[at : at + 4] == struct.pack("<I", start - at)
    )
    data[place] += 4
    (tmp_path / "bad").write_bytes(data)
    error = tenon("check", saved / "model.onnx", "--checkpoint", tmp_path / "bad", status=1).stderr
    assert '"scale" are damaged' in error
