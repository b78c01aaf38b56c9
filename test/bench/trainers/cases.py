"""What is trained, and what every engine's trainer does. This imports no engine."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[2]
BUILD = Path(os.environ.get("TENON_BUILD_DIR") or SOURCE / "build").resolve()

Arrays = dict[str, np.ndarray]

HEADS = 12


@dataclass(frozen=True)
class Case:
    name: str
    inputs: dict[str, tuple[int, ...]]
    classes: int = 0  # for cross-entropy; without, the loss is the mean squared error
    is_sequence: bool = False  # whether the model is a cell, stepped along the first axis of x
    takes_classes: bool = False  # whether the inputs are classes too, as tokens are
    is_in_jax: bool = True
    # Of millions of rectifiers, a few lie within a rounding error of 0. Each that falls the other
    # way moves one filter's gradient by percents, so gradients are compared by their length.
    has_many_rectifiers: bool = False

    @property
    def folder(self) -> Path:
        return BUILD / "bench" / "training" / self.name

    def is_exported(self) -> bool:
        weights = self.folder / "weights.npz"
        edited = max((HERE / name).stat().st_mtime for name in ("cases.py", "with_torch.py"))
        return weights.exists() and weights.stat().st_mtime > edited

    def load_weights(self) -> Arrays:
        """The starting values, by PyTorch's names."""
        return dict(np.load(self.folder / "weights.npz"))

    def make_batch(self) -> list[np.ndarray]:
        """The inputs, and then the target."""
        random = np.random.default_rng(0)
        batch: list[np.ndarray] = [
            random.standard_normal(shape, np.float32) for shape in self.inputs.values()
        ]
        if self.takes_classes:
            batch = [random.integers(0, self.classes, shape) for shape in self.inputs.values()]
        if self.classes:
            return [*batch, random.integers(0, self.classes, len(batch[0]))]
        return [*batch, random.standard_normal(batch[0].shape, np.float32)]


STATE = {"h": (32, 128), "c": (32, 128)}
CASES = {
    case.name: case
    for case in [
        Case("mlp", {"x": (32, 128)}, classes=10),
        Case("lstm_cell", {"x": (32, 128), **STATE}),
        Case("lstm_16_steps", {"x": (16, 32, 128), **STATE}, is_sequence=True),
        Case("cnn", {"x": (32, 1, 28, 28)}, classes=10),
        Case("minilm_layer", {"x": (4, 128, 384)}),
        Case(
            "resnet18",
            {"x": (8, 3, 224, 224)},
            classes=1000,
            is_in_jax=False,
            has_many_rectifiers=True,
        ),
        Case("lora", {"tokens": (256,)}, classes=49152, takes_classes=True, is_in_jax=False),
    ]
}

# Trained on one batch at the usual rate, a model would soon have no gradients but denormal ones.
# AdamW's other settings are PyTorch's defaults.
LEARNING_RATE = 1e-5


class Trainer(Protocol):
    def step(self) -> float:
        """Trains on the batch once, and gives the loss from before the update."""

    def gradients(self) -> Arrays:
        """Those that the first step used. It is called straight after that."""
