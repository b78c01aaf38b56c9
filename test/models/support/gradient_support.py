"""Running `tenon run --grad` on arrays, and comparing gradients."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from support import run_model


def run_gradients(
    model: Path,
    inputs: Sequence[np.ndarray] | dict[str, np.ndarray],
    folder: Path,
    targets: Sequence[str],
    *flags: object,
    cotangents: Sequence[np.ndarray] = (),
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The outputs, and the gradients in the order of `targets`."""
    for stale in folder.glob("outputs/grad_*.npy"):
        stale.unlink()
    for position, cotangent in enumerate(cotangents):
        np.save(folder / f"cotangent_{position}.npy", cotangent)
        flags += ("--cotangent", folder / f"cotangent_{position}.npy")
    outputs = run_model(model, inputs, folder, "--grad", ",".join(targets), *flags)
    count = len(list(folder.glob("outputs/grad_*.npy")))
    return outputs, [np.load(folder / "outputs" / f"grad_{k}.npy") for k in range(count)]


def assert_gradients(
    actual: Sequence[np.ndarray], expected: Mapping[str, np.ndarray], tolerance: float
) -> None:
    """Each gradient may be off by `tolerance` times its largest value.

    One that is zero in exact arithmetic, like that of an attention key's bias, is rounding error on
    both sides. So no gradient counts as smaller than a thousandth of the largest of all.
    """
    largest = {name: np.abs(want).max(initial=0) for name, want in expected.items()}
    floor = 1e-3 * max(largest.values())
    for have, (name, want) in zip(actual, expected.items(), strict=True):
        assert (have.dtype, have.shape) == (want.dtype, want.shape), name
        allowed = tolerance * max(largest[name], floor)
        np.testing.assert_allclose(have, want, rtol=0, atol=allowed, err_msg=name)
