"""Higher derivatives. The next order of a model is its backward pass, compiled as a model with
gradients of its own: see `--order`."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ._model import Model

Seed = tuple[int, int]
Arrays = dict[str, np.ndarray]
HessianProduct = Callable[[Mapping[str, object]], Arrays]


class NoNextOrderError(RuntimeError):
    """The message says why."""


class NextOrder:
    """Holds that model, or compiles it when it is first asked for."""

    def __init__(self, make: "Callable[[], Model] | None" = None) -> None:
        self._make = make
        self._model: Model | None = None
        self._cause = (
            "compile the model again with --order one higher, and give that to set_next_order"
        )
        self._lock = threading.Lock()
        # For the model that holds this, from when its seed is set until it has run.
        self.turn = threading.Lock()

    def find(self) -> "Model | None":
        with self._lock:
            if self._make:
                try:
                    self._model = self._make()
                except NoNextOrderError as error:
                    self._cause = str(error)
                self._make = None
            return self._model

    def explain(self) -> NoNextOrderError:
        """Why `find` gives nothing."""
        return NoNextOrderError(f"this gradient cannot be differentiated: {self._cause}")

    def require(self) -> "Model":
        if (model := self.find()) is None:
            raise self.explain()
        return model


def check_next_order(model: "Model", higher: "Model") -> None:
    lower, upper = model._require_gradient(), higher._require_gradient()
    inputs = lower.inputs[: len(lower.inputs) - len(lower.states) - len(lower.parameters)]
    targets = [lower.inputs[target] for target in lower.targets]
    if (
        len(higher.inputs) != len(inputs) + len(lower.sources)
        or [info.name for info in higher.inputs[: len(inputs)]] != [info.name for info in inputs]
        or [(info.name.rstrip("_"), info.dtype) for info in higher.outputs]
        != [(f"grad_{info.name}".rstrip("_"), info.dtype) for info in targets]
        or (upper.states, upper.parameters.keys(), upper.has_torch_scale)
        != (lower.states, lower.parameters.keys(), lower.has_torch_scale)
    ):
        raise ValueError(
            f'"{higher.name}" is not the next order of "{model.name}"; compile both with the same '
            "flags, and --order one higher"
        )


def arrange(model: "Model", arguments: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
    """The arguments of the next order's forward pass, from those of the two passes of `model`."""
    names = model.parameters
    first = len(arguments) - len(names)
    count = first - len(model._require_gradient().states)
    parameters = dict(zip(names, arguments[first:], strict=True))
    ordered = (parameters[name] for name in model._next_order.require().parameters)
    return [*arguments[:count], *cotangents, *arguments[count:first], *ordered]


@contextmanager
def replay(higher: "Model", seed: Seed) -> Iterator[None]:
    """Makes a call draw the random numbers that the first order's did."""
    with higher._next_order.turn:
        higher.set_seed(*seed)
        yield


def linearize_gradients(
    model: "Model", inputs: tuple[object, ...], named: dict[str, object]
) -> tuple[Arrays, HessianProduct]:
    """See `Model.hvp`."""
    from ._model import FORWARD  # which imports this module

    gradient, higher = model._require_gradient(), model._next_order.require()
    arguments, seed = model._complete(FORWARD, inputs, named), model.get_seed()
    *results, _ = model._run(FORWARD, arguments)
    # The next values of states are no part of the sum.
    count = len(results) - len(gradient.states)
    ones = [np.full_like(results[source], source < count) for source in gradient.sources]
    names = [info.name for info in higher._require_gradient().inputs]
    with replay(higher, seed):
        found, pullback = higher.vjp(
            **dict(zip(names, arrange(model, arguments, ones), strict=True))
        )
    targets = [gradient.inputs[target].name for target in gradient.targets]
    gradients = dict(zip(targets, found if len(targets) > 1 else [found], strict=True))
    likes = {name: (array.shape, array.dtype) for name, array in gradients.items()}

    def multiply(vector: Mapping[str, object]) -> Arrays:
        if unknown := [name for name in vector if name not in likes]:
            raise ValueError(f'there is no gradient of "{unknown[0]}"; the model has {targets}')
        products = pullback(
            *(vector[name] if name in vector else np.zeros(*like) for name, like in likes.items())
        )
        # A state that no gradient depends on has none at the next order.
        return {k: products[k] if k in products else np.zeros(*like) for k, like in likes.items()}

    return gradients, multiply
