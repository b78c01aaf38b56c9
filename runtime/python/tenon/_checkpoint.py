"""Checkpoints of the training library as dictionaries of arrays. The runtime has the format."""

import operator
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from . import _runtime

MOMENT_COUNTS = {"": 0, "sgd": 1, "adamw": 2}


@dataclass
class OptimizerState:
    """What an optimizer keeps for one parameter. For 16-bit floats, the arrays are float32."""

    name: str = ""  # "sgd", "adamw", or "" for none
    steps: int = 0
    moments: tuple[Any, ...] = ()  # SGD's velocity, or AdamW's mean and mean square
    master: Any = None  # what a 16-bit parameter is rounded from


class Checkpoint(dict[str, Any]):
    """The parameters of one scope, by name, with all else that their file holds."""

    def __init__(
        self, parameters: Mapping[str, Any] | None = None, *, scope: str, position: int = 0
    ) -> None:
        super().__init__(parameters or {})
        self.scope = scope
        self.position = position
        self.optimizer: dict[str, OptimizerState] = {}
        self.others: dict[str, Checkpoint] = {}  # the file's other scopes
        # For `tenon convert`: the tied names, and the tensors that were not trained.
        self._state_dicts: list[np.ndarray] = []


def decode(name: bytes) -> str:
    return name.decode(errors="surrogateescape")


def encode(name: str) -> bytes:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a str, not {type(name).__name__}")
    if "\0" in name:
        raise ValueError(f"the name {name!r} has a null character")
    return name.encode(errors="surrogateescape")


def read_scopes(data: bytes) -> dict[str, Checkpoint]:
    position, parameters, state_dicts = _runtime.read_checkpoint(data)
    scopes: dict[str, Checkpoint] = {}
    for stored_scope, stored_name, value, optimizer, steps, master, moments in parameters:
        scope, name = decode(stored_scope), decode(stored_name)
        part = scopes.setdefault(scope, Checkpoint(scope=scope, position=position))
        if name in part:
            raise ValueError(f'it is damaged: it has parameter "{name}" twice')
        part[name] = value
        if optimizer or steps or master is not None:
            part.optimizer[name] = OptimizerState(optimizer, steps, tuple(moments), master)
    for stored_scope, _, value, *_ in state_dicts:
        if decode(stored_scope) in scopes:
            scopes[decode(stored_scope)]._state_dicts.append(value)
    return scopes or {"": Checkpoint(scope="", position=position)}


def choose_scope(scopes: Mapping[str, Checkpoint], wanted: str | None) -> str:
    choices = [scope for scope in scopes if scope] or [""]
    if wanted is None and len(choices) == 1:
        return choices[0]
    if wanted is None or wanted not in scopes:
        raise ValueError(
            f"it has the scopes {', '.join(map(repr, scopes))}; choose one with scope="
        )
    return wanted


def load_checkpoint(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview, scope: str | None = None
) -> Checkpoint:
    """Reads a file, or its bytes. `scope` is needed if it has the parameters of several models."""
    if isinstance(source, bytes | bytearray | memoryview):
        label, data = "the checkpoint", bytes(source)
    else:
        label, data = os.fspath(source), Path(source).read_bytes()
    try:
        scopes = read_scopes(data)
        chosen = scopes.pop(choose_scope(scopes, scope))
    except ValueError as error:
        raise ValueError(f"{label}: {error}") from None
    chosen.others = scopes
    return chosen


def to_array(name: str, value: Any) -> np.ndarray:
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        return _runtime.copy_dlpack(name, value.detach() if hasattr(value, "detach") else value)
    array = np.asarray(value, order="C")
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def make_entry(scope: str, name: str, value: Any, state: OptimizerState) -> "_runtime._Entry":
    names, array = (encode(scope), encode(name)), to_array(name, value)
    if MOMENT_COUNTS.get(state.name) != len(state.moments) or state.steps < 0:
        raise ValueError(
            f'the optimizer of "{name}" must be "sgd" with one moment, "adamw" with two or "" with '
            "none, and its steps must not be negative"
        )
    is_short = array.dtype.name in ("float16", "bfloat16")
    if state.master is not None and not is_short:
        raise ValueError(f'"{name}" is {array.dtype}, and only 16-bit floats have a master copy')

    def conform(given: Any) -> np.ndarray:
        kept, dtype = to_array(name, given), np.dtype(np.float32) if is_short else array.dtype
        if (kept.dtype, kept.shape) != (dtype, array.shape):
            raise ValueError(
                f'the optimizer state of "{name}" is {kept.dtype}{list(kept.shape)}, but must be '
                f"{dtype}{list(array.shape)}"
            )
        return kept

    master = None if state.master is None else conform(state.master)
    return *names, array, state.name, state.steps, master, list(map(conform, state.moments))


def list_entries(scope: str, part: Checkpoint) -> Iterator["_runtime._Entry"]:
    for name, value in part.items():
        yield make_entry(scope, name, value, part.optimizer.get(name, OptimizerState()))


def save_checkpoint(
    destination: str | os.PathLike[str] | BinaryIO,
    parameters: Mapping[str, Any],
    *,
    scope: str | None = None,
    position: int | None = None,
) -> None:
    """Writes what `tenon_checkpoint_load` takes. A file is replaced only by a complete one.

    `scope` is the name of the compiled module, unless the program chose another. A `Checkpoint` has
    its own scope and position, and keeps its optimizer state and its other scopes.
    """
    if not isinstance(parameters, Checkpoint):
        if scope is None:
            raise TypeError("scope= must give the name of the compiled module, such as 'net'")
        parameters = Checkpoint(parameters, scope=scope)
    scope = parameters.scope if scope is None else scope
    if scope in parameters.others:
        raise ValueError(f"the checkpoint already has another scope {scope!r}")
    position = operator.index(parameters.position if position is None else position)
    if not -(2**63) <= position < 2**63:
        raise OverflowError("the position must fit 64 bits")
    parts = {scope: parameters, **parameters.others}
    entries = [entry for name, part in parts.items() for entry in list_entries(name, part)]
    state_dicts = [
        make_entry(name, "", value, OptimizerState())
        for name, part in parts.items()
        for value in part._state_dicts
    ]
    if not isinstance(destination, str | os.PathLike):
        destination.write(_runtime.write_checkpoint(None, position, entries, state_dicts))
    elif b"\0" in (path := os.fsencode(destination)):
        raise ValueError("the path has a null character")
    else:
        _runtime.write_checkpoint(path, position, entries, state_dicts)
