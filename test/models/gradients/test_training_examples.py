"""Builds and runs the training examples of docs/examples, as their comments say to."""

import json
import re
import shutil
import zlib

import numpy as np
import onnx
import pytest
from install_support import open_example
from support import SOURCE, execute


def losses_of(log):
    return np.array(re.findall(r"loss (\S+)", log), float)


def accuracy_of(log):
    return float(re.search(r"([\d.]+)%", log)[1])


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    """The folder of a finished training, and what that printed."""
    project = open_example("digits", tmp_path_factory.mktemp("digits"))
    return project.folder, project.build()


def test_the_cnn_learns_the_digits(digits):
    assert accuracy_of(digits[1]) >= 97


def test_training_resumes_bit_for_bit(digits, tmp_path):
    folder, log = digits
    for samples in folder.glob("*.bin"):
        shutil.copy(samples, tmp_path)
    logs = [execute(folder / "train", *stop, cwd=tmp_path).stdout for stop in ([1], [137], [])]
    assert list(losses_of("".join(logs))) == list(losses_of(log))
    name = "digits.checkpoint"
    assert (tmp_path / name).read_bytes() == (folder / name).read_bytes()


def test_a_checkpoint_bakes_into_an_inference_object(digits):
    folder, log = digits
    assert accuracy_of(execute(folder / "classify", cwd=folder).stdout) == accuracy_of(log)


def test_flatc_and_the_runtime_read_each_others_checkpoints(digits, tmp_path):
    """The runtime uses no generated code, so it could stray from the schema."""
    folder, _ = digits
    schema = SOURCE / "schemas" / "checkpoint.fbs"
    path = tmp_path / "digits.checkpoint"
    original = (folder / path.name).read_bytes()
    flatc = ["flatc", "--size-prefixed", "--strict-json", "-o", tmp_path]
    execute(*flatc, "--json", schema, "--", folder / path.name)
    header = json.loads((tmp_path / "digits.json").read_text())
    assert (header["version"], header["position"]) == (1, 600)

    data = original[-(-(4 + int.from_bytes(original[:4], "little")) // 64) * 64 :]
    shapes = {w.name: list(w.dims) for w in onnx.load(folder / "digits.onnx").graph.initializer}
    assert {entry["name"]: entry["shape"] for entry in header["parameters"]} == shapes
    for entry in header["parameters"]:
        facts = [entry[key] for key in ("scope", "type", "optimizer", "steps")]
        assert facts == ["digits", "f32", "adamw", 600]
        for place in [entry["value"], *entry["moments"]]:
            assert place["offset"] % 64 == 0
            assert zlib.crc32(data[place["offset"] :][: place["size"]]) == place["crc32"]

    # flatc lays it out in its own way. Loading that and saving again must give the original.
    header["parameters"].reverse()
    (tmp_path / "digits.json").write_text(json.dumps(header))
    execute(*flatc, "--binary", schema, tmp_path / "digits.json")
    rebuilt = path.read_bytes()
    path.write_bytes(rebuilt + bytes(-len(rebuilt) % 64) + data)
    for samples in folder.glob("*.bin"):
        shutil.copy(samples, tmp_path)
    assert "step" not in execute(folder / "train", cwd=tmp_path).stdout
    assert path.read_bytes() == original


@pytest.mark.pretrained
def test_the_loss_curve_follows_pytorchs(digits):
    import torch
    from torch.nn import functional

    folder, log = digits
    weights = [
        torch.tensor(onnx.numpy_helper.to_array(weight), requires_grad=True)
        for weight in onnx.load(folder / "digits.onnx").graph.initializer
    ]
    samples = torch.from_numpy(np.fromfile(folder / "training.bin", np.uint8).reshape(-1, 65))
    optimizer = torch.optim.AdamW(weights)
    expected = []
    for step in range(600):
        batch = samples[(step * 32 + torch.arange(32)) % len(samples)]
        x = batch[:, :64].reshape(32, 1, 8, 8) / 16
        x = functional.conv2d(x, *weights[0:2], padding=1).relu()
        x = functional.conv2d(x, *weights[2:4], padding=1).relu()
        scores = functional.linear(functional.max_pool2d(x, 2).flatten(1), *weights[4:6])
        loss = functional.cross_entropy(scores, batch[:, 64].long())
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.param_groups[0]["lr"] = 0.01 * (1 - step / 600)
        optimizer.step()
        expected.append(loss.item())
    # Rounding decides on which side of a ReLU a value falls, so in time two runs may drift apart.
    found, expected = losses_of(log), expected[::10]
    np.testing.assert_allclose(found[:5], expected[:5], rtol=1e-3)
    np.testing.assert_allclose(found, expected, atol=0.01 * expected[0])


def test_a_cell_learns_parity_through_time(tmp_path):
    project = open_example("recurrent", tmp_path)
    project.build()
    log = project.run("train").stdout
    assert len(set(re.findall(r"length (\d+),", log))) > 4
    assert accuracy_of(log) == 100
