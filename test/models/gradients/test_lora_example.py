"""Builds docs/examples/lora, and compares its training with PyTorch's."""

import re
import runpy
import sys

import numpy as np
import pytest
import torch
from install_support import open_example
from support import execute, inspect, run_model

MIB = 1 << 20
# The peak of a child that a small process has started, since a child's counts from its parent's.
MEASURE = """import os, subprocess, sys
status, usage = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[1:]
print("peak", usage.ru_maxrss * 1024)
sys.exit(status != 0)"""


def train(name, folder, steps, *options):
    """Gives the project, PyTorch's module, one window of tokens, and what training on it prints."""
    project = open_example("lora", folder, "-DMODEL_FLAGS=--cpu;native", *options)
    execute(sys.executable, "prepare.py", name, cwd=project.source)
    project.build()
    window = np.fromfile(project.source / "tokens.bin", "<i8")[:513]
    window.tofile(project.source / "window.bin")
    command = [sys.executable, "-c", MEASURE, project.folder / "train", "window.bin", steps]
    log = execute(*command, cwd=project.source).stdout
    objective, _ = runpy.run_path(str(project.source / "prepare.py"))["prepare"](name, "")
    return project, objective, torch.tensor(window)[None], log


def read_losses(log):
    return np.array(re.findall(r"loss (\S+)", log), float)


def train_in_pytorch(objective, window, steps):
    adapters = [weight for weight in objective.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(adapters)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = objective(window[:, :-1], window[:, 1:])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(adapters, 1.0)
        optimizer.step()
        yield loss.item()


class Matrices(torch.nn.Module):
    """Gives each layer's weights by multiplying them, which shows how they have been rounded."""

    def __init__(self, layers):
        super().__init__()
        self.layers = torch.nn.ModuleList(layers)

    def forward(self, identity):
        return [layer(identity) for layer in self.layers]


def test_a_tiny_model_learns_as_in_pytorch(tmp_path):
    project, objective, window, log = train("tiny", tmp_path, 20, "-DBUDGET=4M")
    model = project.source / "lora.pt2"
    assert inspect(model, "--quantize", "int4", "--grad", "@weights")["saved_bytes"] > 2 * 4 * MIB

    layers = [layer for layer in objective.modules() if isinstance(layer, torch.nn.Linear)]
    identity = torch.eye(layers[0].in_features)
    torch.export.save(torch.export.export(Matrices(layers), (identity,)), tmp_path / "layers.pt2")
    rounded = run_model(tmp_path / "layers.pt2", [identity.numpy()], tmp_path, "--quantize", "int4")
    for layer, matrix in zip(layers, rounded, strict=True):
        layer.weight.data = torch.tensor(matrix.T)

    losses = read_losses(log)
    np.testing.assert_allclose(losses, list(train_in_pytorch(objective, window, 20)), rtol=1e-4)
    assert losses[-1] < losses[0] - 0.2
    # The checkpoint has the adapters after the last step.
    inputs = [window[:, :-1].numpy(), window[:, 1:].numpy()]
    flags = ["--quantize", "int4", "--checkpoint", project.source / "lora.checkpoint"]
    (loss,) = run_model(model, inputs, tmp_path, *flags)
    assert loss == pytest.approx(objective(window[:, :-1], window[:, 1:]).item(), rel=1e-4)


@pytest.mark.pretrained
def test_smollm2_trains_in_300_mib(tmp_path):
    _, objective, window, log = train("smollm2", tmp_path, 3)
    assert int(re.search(r"peak (\d+)", log)[1]) <= 300 * MIB
    # PyTorch's weights are not rounded.
    losses, expected = read_losses(log), np.array(list(train_in_pytorch(objective, window, 3)))
    np.testing.assert_allclose(losses, expected, rtol=0.15)
    np.testing.assert_allclose(np.diff(losses), np.diff(expected), rtol=0.5)
