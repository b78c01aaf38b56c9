"""Weights on their way between a tape, safetensors and PyTorch's load_state_dict."""

import copy
import struct

import ml_dtypes
import numpy as np
import pytest
import torch
from loaded_tape import Tape, TapeError, link_for_training
from safetensors_support import pack, read_safetensors, write_safetensors
from support import GOLDEN, run_model, tenon, write_graph
from torch import nn


class Net(nn.Module):
    """It has every kind of tensor that a state dict has, and two kinds that none does."""

    def __init__(self, frozen_width=4):
        super().__init__()
        self.first, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.last = nn.Linear(4, 4, bias=False)
        self.last.weight = self.first.weight
        self.frozen = nn.Parameter(torch.randn(frozen_width), requires_grad=False)
        self.unused = nn.Linear(2, 2)
        self.register_buffer("mask", torch.tensor([True, False, True, True]))
        self.register_buffer("shift", torch.randn(4), persistent=False)
        self.register_buffer("seen", torch.zeros(()), persistent=False)

    def forward(self, x):
        if self.training:
            self.seen.add_(1)
        hidden = self.norm(self.first(x)) + self.frozen[:4] + self.shift
        return self.last(torch.where(self.mask, hidden, 0))


X = torch.randn(8, 4, generator=torch.Generator().manual_seed(1))


def to_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.detach().numpy()


def read(path):
    return {
        name: torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        if array.dtype == ml_dtypes.bfloat16
        else torch.from_numpy(array)
        for name, array in read_safetensors(path).items()
    }


def export(net, path, x=X):
    torch.export.save(torch.export.export(copy.deepcopy(net), (x,)), path)
    return path


def train(model, folder, x=X):
    """Three steps on the sum of the outputs, which leave the file `trained` in the folder."""
    tape = Tape(link_for_training(model, folder, "--grad", "@weights"))
    for _ in range(3):
        tape.backward(*tape.call(to_numpy(x)))
        tape.step(0.01, 0.5)
    tape.save(folder / "trained")
    return tape


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with both exports and a checkpoint, the tape, and PyTorch's result of the same."""
    folder = tmp_path_factory.mktemp("trained")
    torch.manual_seed(0)
    net = Net()
    export(net.eval(), folder / "eval.pt2")
    tape = train(export(net.train(), folder / "train.pt2"), folder)
    optimizer = torch.optim.SGD(net.parameters(), 0.01, 0.5)
    for _ in range(3):
        optimizer.zero_grad()
        net(X).sum().backward()
        optimizer.step()
    return folder, tape, net.eval()


def convert(folder, *arguments):
    """The state dict, and what the tool said."""
    said = tenon("convert", *arguments, "-o", folder / "w.safetensors").stderr
    return read(folder / "w.safetensors"), said


def evaluate(model, folder, *files):
    flags = [word for file in files for word in ("--checkpoint", file)]
    return torch.from_numpy(run_model(model, [X.numpy()], folder, "--reference", *flags)[0])


def save(net, path, **changes):
    tensors = {name: to_numpy(value) for name, value in net.state_dict().items()} | changes
    return write_safetensors(path, {k: v for k, v in tensors.items() if v is not None})


@pytest.mark.parametrize("model", [[], ["train.pt2"], ["eval.pt2"]], ids=str)
def test_a_checkpoint_gives_the_whole_state_dict(model, trained, tmp_path):
    folder, _, net = trained
    weights, said = convert(
        tmp_path, *(folder / m for m in model), "--checkpoint", folder / "trained"
    )
    assert not said
    Net().load_state_dict(weights, strict=True)
    torch.testing.assert_close(weights, net.state_dict())


def test_a_saved_stage_keeps_what_goes_along(trained, tmp_path):
    folder, _, net = trained
    stage = tmp_path / "net.mlir"
    tenon("compile", folder / "train.pt2", "--grad", "@weights", "--emit", "simplify", "-o", stage)
    train(stage, tmp_path)
    weights, _ = convert(tmp_path, "--checkpoint", tmp_path / "trained")
    torch.testing.assert_close(weights, net.state_dict())


def test_what_is_too_large_to_go_along_is_named_and_comes_from_the_model(tmp_path):
    net = Net(frozen_width=100_000)
    model = export(net, tmp_path / "net.pt2")
    train(model, tmp_path)
    assert (tmp_path / "trained").stat().st_size < 10_000
    weights, said = convert(tmp_path, "--checkpoint", tmp_path / "trained")
    assert 'lacks "frozen", "mask", "unused.bias", "unused.weight" of' in said
    assert "give the model too" in said
    whole, said = convert(tmp_path, model, "--checkpoint", tmp_path / "trained")
    assert not said
    torch.testing.assert_close(whole, net.state_dict() | weights, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_short_floats_stay_what_the_model_has(dtype, tmp_path):
    net, x = nn.Linear(4, 3).to(dtype), X.to(dtype)
    tape = train(export(net, tmp_path / "net.pt2", x), tmp_path, x=x)
    weights, _ = convert(tmp_path, "--checkpoint", tmp_path / "trained")
    for name, value in tape.values().items():
        assert weights[name].dtype == dtype
        assert to_numpy(weights[name]).tobytes() == value.tobytes()
        assert not torch.equal(weights[name], net.state_dict()[name])


def test_a_checkpoint_of_training_bakes_into_the_export_for_evaluation(trained, tmp_path):
    folder, _, net = trained
    torch.testing.assert_close(evaluate(folder / "eval.pt2", tmp_path, folder / "trained"), net(X))


def test_safetensors_give_buffers_their_first_values_in_both_modes(trained, tmp_path):
    folder, _, net = trained
    net = copy.deepcopy(net)
    net.frozen += 1
    flags = ["--grad", "@weights", "--eval", folder / "eval.pt2"]
    flags += ["--checkpoint", save(net, tmp_path / "w")]
    tape = Tape(link_for_training(folder / "train.pt2", tmp_path, *flags))
    assert tape.values()["norm.num_batches_tracked"] == 3
    tape.set_training(False)
    actual = tape.read(*tape.call(X.numpy()))
    np.testing.assert_allclose(actual, to_numpy(net(X)), rtol=1e-5, atol=1e-5)
    tape.save(tmp_path / "again")
    weights, _ = convert(tmp_path, "--checkpoint", tmp_path / "again")
    torch.testing.assert_close(weights, net.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("left_out", ["first.weight", "last.weight"])
def test_either_name_of_a_tied_weight_will_do(left_out, trained, tmp_path):
    folder, _, net = trained
    file = save(net, tmp_path / "w", **{left_out: None})
    torch.testing.assert_close(evaluate(folder / "eval.pt2", tmp_path, file), net(X))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64], ids=str)
def test_other_floats_are_converted(dtype, trained, tmp_path):
    folder, _, net = trained
    other = copy.deepcopy(net).to(dtype)
    weights, _ = convert(tmp_path, folder / "eval.pt2", "--checkpoint", save(other, tmp_path / "w"))
    torch.testing.assert_close(weights, other.float().state_dict(), rtol=0, atol=0)


def test_a_later_file_overrides_an_earlier_one_and_other_names_are_noted(trained, tmp_path):
    folder, _, net = trained
    bias = np.arange(4, dtype=np.float32)
    later = write_safetensors(tmp_path / "w", {"first.bias": bias, "extra": bias})
    files = ["--checkpoint", folder / "trained", "--checkpoint", later]
    weights, said = convert(tmp_path, folder / "eval.pt2", *files)
    assert 'the model has no weight for "extra"' in said
    torch.testing.assert_close(weights, net.state_dict() | {"first.bias": torch.from_numpy(bias)})


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        (
            {"module.first.bias": np.ones(4, "f")},
            'it has "module.first.bias", and the model "first.',
        ),
        ({}, "none of its tensors has the name of a weight"),
        ({"first.weight": np.eye(4), "last.weight": np.ones((4, 4))}, "one tensor in the model"),
        ({"first.bias": np.ones(3, "f")}, '"first.bias" is f32[3] here but f32[4] in the model'),
        ({"first.bias": np.ones(4, "i")}, '"first.bias" is i32[4] here but f32[4] in the model'),
        ({"first.bias": np.ones(4, ml_dtypes.float8_e4m3fn)}, "F8_E4M3, which Tenon lacks"),
    ],
)
def test_tensors_that_do_not_fit_are_refused(tensors, message, trained, tmp_path):
    flags = ["--checkpoint", write_safetensors(tmp_path / "w", tensors)]
    assert message in tenon("check", trained[0] / "eval.pt2", *flags, status=1).stderr


def test_safetensors_become_a_checkpoint_that_a_tape_loads(trained, tmp_path):
    folder, tape, net = trained
    flags = ["--name", "model", "-o", tmp_path / "w.checkpoint"]
    tenon("convert", folder / "train.pt2", "--checkpoint", save(net, tmp_path / "w"), *flags)
    fresh = Tape(tape.library)
    fresh.load(tmp_path / "w.checkpoint")
    for name, value in fresh.values().items():
        if name != "seen":
            np.testing.assert_array_equal(value, to_numpy(net.state_dict()[name]))
    tenon("convert", "--checkpoint", write_safetensors(tmp_path / "w", tape.values()), *flags)
    fresh.load(tmp_path / "w.checkpoint")
    np.testing.assert_equal(fresh.values(), tape.values())


def test_damage_to_what_goes_along_is_found(trained, tmp_path):
    folder, tape, _ = trained
    damaged = (folder / "trained").read_bytes().replace(b'"last.weight"', b'"lost.weight"')
    (tmp_path / "bad").write_bytes(damaged)
    with pytest.raises(TapeError, match="damaged"):
        Tape(tape.library).load(tmp_path / "bad")
    flags = ["--checkpoint", tmp_path / "bad", "-o", tmp_path / "w.safetensors"]
    assert "damaged" in tenon("convert", *flags, status=1).stderr


def test_a_file_of_the_safetensors_library_is_read(tmp_path):
    weights, _ = convert(tmp_path, "--checkpoint", GOLDEN / "library.safetensors")
    expected = {
        "w": torch.tensor([0.5, -1.5]),
        "half": torch.tensor([[1.0], [2], [3]], dtype=torch.bfloat16),
        "count": torch.tensor(7),
        "flags": torch.tensor([True, False]),
        "empty": torch.zeros(0, 4),
        "größe": torch.tensor([1 + 2j]),
    }
    torch.testing.assert_close(weights, expected, rtol=0, atol=0)


def entry(shape=(2,), offsets=(0, 8), dtype="F32"):
    return {"dtype": dtype, "shape": shape, "data_offsets": offsets}


DAMAGED = {
    "header cut": (pack({"w": entry()})[:20], "cut short, within its header"),
    "huge header": (struct.pack("<Q", 1 << 50) + b"{}", "cut short, within its header"),
    "data cut": (pack({"w": entry()}, bytes(7)), 'cut short, within "w"'),
    "more data": (pack({"w": entry()}, bytes(9)), "1 bytes follow its last tensor"),
    "not JSON": (pack('{"w": '), "the header is damaged"),
    "deep": (pack('{"w": ' + "[" * 1_000_000), "nested too deeply"),
    "no object": (pack({"w": 3}), '"w" needs a dtype, a shape and two data_offsets'),
    "fraction": (pack({"w": entry([1.5])}, bytes(8)), '"w" needs a dtype'),
    "metadata": (pack({"__metadata__": {"a": 1}}), "its metadata must be strings"),
    "overlap": (pack({"w": entry(), "v": entry()}, bytes(8)), '"w" does not start where'),
    "backwards": (pack({"w": entry(offsets=[0, -8])}), '"w" does not start where'),
    "negative": (pack({"w": entry([-1, -2])}, bytes(8)), "do not suit its type and shape"),
    "overflow": (pack({"w": entry([1 << 62, 4], [0, 0])}), "do not suit its type and shape"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_damaged_safetensors_are_refused(name, tmp_path):
    contents, message = DAMAGED[name]
    (tmp_path / "w").write_bytes(contents)
    model = write_graph(tmp_path / "g.json", {"x": ("f32", [2])}, [], ["x"])
    error = tenon("check", model, "--checkpoint", tmp_path / "w", status=1).stderr
    assert f"{tmp_path / 'w'}: " in error
    assert message in error
