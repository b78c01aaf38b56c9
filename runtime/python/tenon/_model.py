"""A compiled model as a Python object. Calling it is native code; the rest is here."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from ._runtime import Library, Runner

MODEL, FORWARD, BACKWARD = range(3)

Pullback = Callable[..., dict[str, np.ndarray]]


@dataclass(frozen=True)
class TensorInfo:
    """What a model declares about an input, output or state. A dynamic extent is None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    _text: str = field(repr=False, compare=False)
    # Of a classifier's output: the strings that its integers index, or the names of its columns.
    labels: tuple[str, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        return f"{self.name}: {self._text}"


@dataclass(frozen=True)
class Gradient:
    """The interface of the forward and backward functions."""

    inputs: tuple[TensorInfo, ...]  # the model's, then a loss's target, then the parameters
    parameters: Mapping[str, np.ndarray]
    targets: Sequence[int]  # for each gradient, its position among the inputs
    sources: Sequence[int]  # for each cotangent, its position among the outputs
    has_torch_scale: bool  # complex gradients are twice dL/dz-bar


def describe(library: Library, function: int) -> list[tuple[TensorInfo, ...]]:
    """A function's inputs, and its outputs."""
    sides = library.describe_function(function)
    return [tuple(TensorInfo(*fields) for fields in side) for side in sides]


def describe_gradient(library: Library) -> Gradient | None:
    if not (layout := library.describe_gradient()):
        return None
    values, targets, sources, has_torch_scale = layout
    inputs, _ = describe(library, FORWARD)
    names = [info.name for info in inputs[len(inputs) - len(values) :]]
    parameters = MappingProxyType(dict(zip(names, values, strict=True)))
    return Gradient(inputs, parameters, targets, sources, has_torch_scale)


def unwrap(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


class Model(Runner):
    """What `tenon.compile` and `tenon.load` give.

    Call it with the inputs, in order or by name. It gives a NumPy array, or a tuple if there are
    several outputs, and `out=` takes arrays to fill instead. Any thread may call it at any time.
    """

    def __init__(self, library: Library, threads: int, variant: str | None) -> None:
        if threads < 0:
            raise ValueError(f"threads is {threads}, but must be 0 (one for each CPU) or more")
        if variant is not None and variant not in library.variants:
            raise ValueError(f'there is no variant "{variant}"; the model has {library.variants}')
        super().__init__(library, threads, variant or "")
        self.name = library.name
        self.inputs, outputs = describe(library, MODEL)
        self.outputs = tuple(
            replace(info, labels=tuple(labels))
            for info, labels in zip(outputs, library.describe_labels(), strict=True)
        )
        self.states = tuple(TensorInfo(*fields) for fields in library.describe_states())
        self._library, self._threads = library, threads
        self._gradient = describe_gradient(library)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"<tenon.Model {self.name}({inputs}) -> ({outputs})>"

    def __copy__(self) -> "Model":
        """Shares the code and the weights, and has its own copy of the state and the seed."""
        twin = Model(self._library, self._threads, self.variant)
        twin.set_state(self.get_state())
        twin.set_seed(*self.get_seed())
        return twin

    def __deepcopy__(self, memo: object) -> "Model":
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a tenon.Model cannot be pickled; compile it with library=PATH, and load that"
        )

    def set_state(self, values: Mapping[str, object]) -> None:
        """Overwrites the states that are named."""
        names = [info.name for info in self.states]
        if unknown := [name for name in values if name not in names]:
            raise ValueError(f'there is no state "{unknown[0]}"; the model has {names or "none"}')
        self._set_state(dict(values))

    def set_seed(self, seed: int, call: int = 0) -> None:
        """Chooses the random numbers that the model draws. `call` is the next call's number."""
        for name, value in ("seed", seed), ("call", call):
            if not 0 <= operator.index(value) < 2**64:
                raise ValueError(f"{name} is {value}, but must be from 0 to 2**64 - 1")
        self._set_seed(int(seed), int(call))

    @property
    def parameters(self) -> Mapping[str, np.ndarray]:
        """The weights that have gradients, read-only, as they are in the model."""
        return self._gradient.parameters if self._gradient else {}

    def vjp(self, /, *inputs: object, **named: object) -> tuple[Any, Pullback]:
        """Runs the forward pass, and gives its outputs and the backward pass as a function.

        A parameter that is passed by name replaces the model's value. The function takes the
        gradient of each float or complex output, or only of the loss, with ones as the default.
        It gives the gradients by name, for the inputs as they are now.
        """
        gradient = self._require_gradient()
        given = self._bind(FORWARD, inputs, {**gradient.parameters, **named})
        # The backward pass reads the inputs again. The model's own parameters are read-only.
        arguments = tuple(
            value
            if value is gradient.parameters.get(info.name)
            else self._copy_input(FORWARD, position, value)
            for position, (info, value) in enumerate(zip(gradient.inputs, given, strict=True))
        )
        *outputs, saved = self._run(FORWARD, arguments)
        likes = [(outputs[source].shape, outputs[source].dtype) for source in gradient.sources]

        def pullback(*cotangents: object) -> dict[str, np.ndarray]:
            if cotangents and len(cotangents) != len(likes):
                raise TypeError(
                    f"{len(cotangents)} cotangents are given, but the model takes {len(likes)}"
                )
            seeds = cotangents or [np.ones(*like) for like in likes]
            found = self._run(BACKWARD, (*arguments, *seeds, saved))
            names = (gradient.inputs[target].name for target in gradient.targets)
            return dict(zip(names, found, strict=True))

        return unwrap(outputs), pullback

    def _require_gradient(self) -> Gradient:
        if not self._gradient:
            raise ValueError(
                f'the model "{self.name}" has no gradients; compile it with grad=NAMES, or --grad'
            )
        return self._gradient
