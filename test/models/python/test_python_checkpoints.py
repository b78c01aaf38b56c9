"""tenon.load_checkpoint and tenon.save_checkpoint, against the training library."""

import io
import os

import ml_dtypes
import numpy as np
import pytest
import support
from loaded_tape import Tape, link_for_training
from python_support import parse, tenon
from safetensors_support import read_safetensors

MODEL = parse(
    "g (float[2] x) => (float[2] y) { p = Mul(x, w) q = Mul(p, p) y = Add(q, frozen) }",
    w=np.float32([1, 2]),
    frozen=np.float32([3, 4]),
)
GOLDEN = support.GOLDEN / "version_1_masters.checkpoint"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    (folder / "model.onnx").write_bytes(MODEL)
    return link_for_training(folder / "model.onnx", folder, "--grad", "w")


def train(tape, steps):
    for _ in range(steps):
        tape.backward(*tape.call(np.float32([1, -2])))
        tape.step(0.01, 0.9)
    return tape


def test_a_checkpoint_from_c_is_a_dict_that_c_resumes_from(library, tmp_path):
    tape = train(Tape(library), 2)
    tape.save(tmp_path / "c")
    checkpoint = tenon.load_checkpoint(tmp_path / "c")
    np.testing.assert_equal(checkpoint, tape.values())
    assert (checkpoint.scope, checkpoint.optimizer["w"].name) == ("model", "sgd")
    tenon.save_checkpoint(tmp_path / "python", checkpoint)
    assert (tmp_path / "python").read_bytes() == (tmp_path / "c").read_bytes()
    resumed = Tape(library)
    resumed.load(tmp_path / "python")
    np.testing.assert_equal(train(resumed, 3).values(), train(tape, 3).values())


def test_any_mapping_of_arrays_is_saved(library, tmp_path):
    tape = Tape(library)
    for value in [np.float32([5, 0, 6])[::2], np.array([5, 6], ">f4")]:
        tenon.save_checkpoint(tmp_path / "c", {"w": value}, scope="model", position=2**40)
        tape.load(tmp_path / "c")
        assert tape.values()["w"].tolist() == [5, 6]
    assert tenon.load_checkpoint(tmp_path / "c").position == 2**40


def test_torch_tensors_and_every_scope_reach_safetensors(tmp_path):
    import torch

    weight = torch.arange(6.0).reshape(2, 3).bfloat16().T.requires_grad_()
    checkpoint = tenon.Checkpoint({"w": weight, "count": torch.tensor(3)}, scope="actor")
    checkpoint.others["critic"] = tenon.Checkpoint({"w": np.ones(1)}, scope="critic")
    tenon.save_checkpoint(tmp_path / "c", checkpoint)
    with pytest.raises(ValueError, match="'actor', 'critic'; choose one with scope="):
        tenon.load_checkpoint(tmp_path / "c")
    flags = ["--checkpoint", tmp_path / "c", "-o", tmp_path / "w.safetensors"]
    assert "choose a model with --name" in support.tenon("convert", *flags, status=1).stderr
    support.tenon("convert", *flags, "--name", "actor")
    for actor in [
        read_safetensors(tmp_path / "w.safetensors"),
        tenon.load_checkpoint(tmp_path / "c", "actor"),
    ]:
        assert (actor["w"].dtype, actor["count"].shape) == (ml_dtypes.bfloat16, ())
        assert (actor["w"].tolist(), actor["count"]) == (weight.tolist(), 3)


def test_the_golden_file_survives_a_trip_through_memory():
    stream = io.BytesIO()
    tenon.save_checkpoint(stream, tenon.load_checkpoint(GOLDEN))
    cell = tenon.load_checkpoint(stream.getbuffer())
    assert (cell.scope, cell.position, cell.optimizer["w"].steps) == ("cell", 5_000_000_000, 3)
    assert [moment.shape for moment in cell.optimizer["w"].moments] == [(2,), (2,)]
    free = cell.others[""]
    assert (free["scale"], free["empty"].shape) == (2.5, (0, 4))
    # Three steps of SGD at 1/8 with a momentum of 1/2 go 17/32 of the gradient.
    expected = 1 - np.float32([[1], [2], [-0.5]]) * 17 / 32
    np.testing.assert_array_equal(free.optimizer["half"].master, expected, strict=True)
    np.testing.assert_array_equal(free["half"], expected.astype(np.float16), strict=True)


def test_damage_anywhere_is_refused_or_harmless():
    whole = GOLDEN.read_bytes()
    weight = tenon.load_checkpoint(whole)["w"]
    for position in range(len(whole)):
        with pytest.raises(ValueError, match="the checkpoint: "):
            tenon.load_checkpoint(whole[:position])
        damaged = bytearray(whole)
        damaged[position] ^= 0x11
        try:
            loaded = tenon.load_checkpoint(damaged, "cell")
        except ValueError:
            continue
        np.testing.assert_array_equal(loaded.get("w", weight), weight)


def test_what_cannot_be_saved_leaves_no_file(tmp_path):
    path, checkpoint = tmp_path / "c", tenon.Checkpoint({"w": np.ones(2, "f")}, scope="net")
    with pytest.raises(TypeError, match="scope= must give"):
        tenon.save_checkpoint(path, {"w": np.ones(2)})
    with pytest.raises(TypeError, match='"w" has the dtype <U1'):
        tenon.save_checkpoint(path, {"w": "a"}, scope="net")
    with pytest.raises(ValueError, match="more than 8 axes"):
        tenon.save_checkpoint(path, {"w": np.ones([1] * 9)}, scope="net")
    with pytest.raises(FileNotFoundError):
        tenon.save_checkpoint(tmp_path / "no" / "such", checkpoint)
    for state, message in [
        (tenon.OptimizerState("adamw", 1, (np.ones(2, "f"),)), '"adamw" with two'),
        (tenon.OptimizerState("sgd", 1, (np.ones(3, "f"),)), r"must be float32\[2\]"),
        (tenon.OptimizerState(master=np.ones(2, "f")), "only 16-bit floats"),
    ]:
        checkpoint.optimizer["w"] = state
        with pytest.raises(ValueError, match=message):
            tenon.save_checkpoint(path, checkpoint)
    assert not os.listdir(tmp_path)
