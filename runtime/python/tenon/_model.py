"""A compiled model as a Python object. Calling it is native code; the rest is here."""

import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any, NoReturn

import numpy as np

from ._orders import HessianProduct, NextOrder, check_next_order, linearize_gradients
from ._runtime import Library, Runner

MODEL, FORWARD, BACKWARD, EVALUATE = range(4)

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

    inputs: tuple[TensorInfo, ...]  # the model's, a loss's target, the states, the parameters
    parameters: Mapping[str, np.ndarray]
    targets: Sequence[int]  # for each gradient, its position among the inputs
    sources: Sequence[int]  # for each cotangent, its position among the outputs
    has_torch_scale: bool  # complex gradients are twice dL/dz-bar
    # Their next values are the last outputs, but for the saved values.
    states: tuple[TensorInfo, ...]
    buffers: Mapping[str, np.ndarray]  # the first value of each state that the model gives one
    has_evaluation: bool  # whether there is a function EVALUATE


def describe(library: Library, function: int) -> list[tuple[TensorInfo, ...]]:
    """A function's inputs, and its outputs."""
    sides = library.describe_function(function)
    return [tuple(TensorInfo(*fields) for fields in side) for side in sides]


def describe_gradient(library: Library) -> Gradient | None:
    if not (layout := library.describe_gradient()):
        return None
    values, targets, sources, has_torch_scale, firsts, has_evaluation = layout
    inputs, _ = describe(library, FORWARD)
    names = [info.name for info in inputs[len(inputs) - len(values) :]]
    parameters = MappingProxyType(dict(zip(names, values, strict=True)))
    states = inputs[len(inputs) - len(values) - len(firsts) : len(inputs) - len(values)]
    buffers = {info.name: x for info, x in zip(states, firsts, strict=True) if x is not None}
    return Gradient(
        inputs, parameters, targets, sources, has_torch_scale, states, buffers, has_evaluation
    )


def is_new(info: TensorInfo, value: np.ndarray) -> bool:
    """Whether a state is waiting for a call to give it its shape."""
    dynamic = [have for have, want in zip(value.shape, info.shape, strict=True) if want is None]
    return bool(dynamic) and not any(dynamic)


def unwrap(outputs: Sequence[Any]) -> Any:
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


class Model(Runner):
    """What `tenon.compile` and `tenon.load` give.

    Call it with the inputs, in order or by name. It gives a NumPy array, or a tuple if there are
    several outputs, and `out=` takes arrays to fill instead. Any thread may call it at any time.
    A model with gradients also takes trained parameters and buffers by name.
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
        self._next_order = NextOrder()
        # The buffers that only training changes. To the model's own function they are weights.
        self._statistics: dict[str, np.ndarray] = {}
        if gradient := self._gradient:
            names = {info.name for info in self.states}
            self._statistics = {k: x for k, x in gradient.buffers.items() if k not in names}
            self.states += tuple(info for info in gradient.states if info.name in self._statistics)
        self._turn = threading.Lock() if self.states else nullcontext()

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, side)) for side in (self.inputs, self.outputs))
        return f"<tenon.Model {self.name}({inputs}) -> ({outputs})>"

    def __copy__(self) -> "Model":
        """Shares the code and the weights, and has its own copy of the state and the seed."""
        twin = Model(self._library, self._threads, self.variant)
        twin.set_state(self.get_state())
        twin.set_seed(*self.get_seed())
        twin._next_order = self._next_order
        return twin

    def __deepcopy__(self, memo: object) -> "Model":
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a tenon.Model cannot be pickled; compile it with library=PATH, and load that"
        )

    def reset(self) -> None:
        """Makes every state as it was at first."""
        self._reset()
        for name in self._statistics:
            self._statistics[name] = self._require_gradient().buffers[name]

    def get_state(self) -> dict[str, np.ndarray]:
        """Gives a copy of every state, by name."""
        return self._get_state() | {name: x.copy() for name, x in self._statistics.items()}

    def set_state(self, values: Mapping[str, object]) -> None:
        """Overwrites the states that are named."""
        names = [info.name for info in self.states]
        if unknown := [name for name in values if name not in names]:
            raise ValueError(f'there is no state "{unknown[0]}"; the model has {names or "none"}')
        statistics = {}
        for position, info in enumerate(self._gradient.inputs if self._gradient else ()):
            if info.name in self._statistics and info.name in values:
                value = statistics[info.name] = self._copy_input(
                    FORWARD, position, values[info.name]
                )
                if value.shape != info.shape:
                    raise ValueError(
                        f'the value for state "{info.name}" has the shape {list(value.shape)}, '
                        f"but must be {info._text}"
                    )
        self._set_state(dict(values))
        self._statistics |= statistics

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

        A parameter or a state that is passed by name replaces the model's value, and the model
        keeps the next value of each state. The function takes the gradient of each float or complex
        output, or only of the loss, with ones as the default, and by name those of the next states,
        with zeros. It gives the gradients by name, for the inputs as they are now.
        """
        gradient = self._require_gradient()
        with self._turn:
            # The backward pass reads the inputs again. The model's own parameters are read-only.
            arguments = tuple(
                value
                if value is gradient.parameters.get(info.name)
                else self._copy_input(FORWARD, position, value)
                for position, (info, value) in enumerate(
                    zip(gradient.inputs, self._complete(FORWARD, inputs, named), strict=True)
                )
            )
            *results, saved = self._run(FORWARD, arguments)
            outputs = self._keep_states(results)
        likes = [(results[source].shape, results[source].dtype) for source in gradient.sources]
        carried = [
            gradient.states[k - len(outputs)].name for k in gradient.sources if k >= len(outputs)
        ]
        count = len(likes) - len(carried)

        def pullback(*cotangents: object, **states: object) -> dict[str, np.ndarray]:
            if cotangents and len(cotangents) != count:
                raise TypeError(
                    f"{len(cotangents)} cotangents are given, but the model takes {count}"
                )
            if unknown := [name for name in states if name not in carried]:
                raise TypeError(
                    f'no gradient passes through a state "{unknown[0]}"; '
                    f"one does through {carried or 'none'}"
                )
            seeds = list(cotangents or [np.ones(*like) for like in likes[:count]])
            for name, like in zip(carried, likes[count:], strict=True):
                seeds.append(states[name] if name in states else np.zeros(*like))
            found = self._run(BACKWARD, (*arguments, *seeds, saved))
            names = (gradient.inputs[target].name for target in gradient.targets)
            return dict(zip(names, found, strict=True))

        return unwrap(outputs), pullback

    def hvp(
        self, /, *inputs: object, **named: object
    ) -> tuple[dict[str, np.ndarray], HessianProduct]:
        """Gives the gradients of the loss, or else of the sum of all float outputs, and a function
        that multiplies their Hessian by a vector. The arguments are those of `vjp`, but the
        model's states stay as they are.

        The vector and the product have an array for each gradient, by name. One that the vector
        lacks counts as zeros.
        """
        return linearize_gradients(self, inputs, named)

    def set_next_order(self, higher: "Model") -> None:
        """Takes the same model as compiled with `--order` one higher, for `hvp` and PyTorch's
        double backward. A model from `tenon.compile` compiles that when it is first needed."""
        check_next_order(self, higher)
        self._next_order = NextOrder(lambda: higher)

    def _call_trained(
        self, inputs: tuple[object, ...], named: dict[str, object], out: object
    ) -> Any:
        """What a call comes to that names a parameter, a state or the target of a loss."""
        if out is not None:
            raise TypeError("out cannot be given together with parameters, states or a target")
        gradient = self._require_gradient()
        function = EVALUATE if gradient.has_evaluation else FORWARD
        has_loss = len(gradient.inputs) - len(gradient.states) - len(gradient.parameters) > len(
            self.inputs
        )
        target = gradient.inputs[len(self.inputs)].name if has_loss else None
        predicts = target is not None and target not in named and len(inputs) <= len(self.inputs)
        if target is not None and predicts:
            named = {**named, target: None}
        with self._turn:
            results = self._run(function, self._complete(function, inputs, named, fills=predicts))
            outputs = self._keep_states(
                results if function == EVALUATE else results[:-1], function == FORWARD
            )
        return unwrap(outputs[:-1] if predicts else outputs)

    def _complete(
        self,
        function: int,
        inputs: tuple[object, ...],
        named: dict[str, object],
        fills: bool = False,
    ) -> tuple[object, ...]:
        """All the arguments of a function, with the model's own for those that are not given."""
        gradient = self._require_gradient()
        states: dict[str, Any] = self._get_state() | self._statistics if gradient.states else {}
        for info in gradient.states:
            if info.name not in named and is_new(info, states[info.name]):
                states[info.name], fills = None, True
        given = self._bind(function, inputs, {**states, **gradient.parameters, **named})
        return self._fill_inputs(function, given) if fills else given

    def _keep_states(
        self, results: Sequence[np.ndarray], is_training: bool = True
    ) -> Sequence[np.ndarray]:
        """Takes the next values of the states off the end of a function's results."""
        states = self._require_gradient().states
        count = len(results) - len(states)
        if states:
            values = {info.name: x for info, x in zip(states, results[count:], strict=True)}
            self._set_state(dict(values))
            self._statistics |= {name: values[name] for name in self._statistics if is_training}
        return results[:count]

    def _require_gradient(self) -> Gradient:
        if not self._gradient:
            raise ValueError(
                f'the model "{self.name}" has no gradients; compile it with grad=NAMES, or --grad'
            )
        return self._gradient
