"""A compiled model as a layer of a PyTorch network."""

from contextlib import nullcontext
from typing import Any, NoReturn

import numpy as np
import torch

from . import _shapes  # noqa: F401
from ._model import BACKWARD, EVALUATE, FORWARD, Model, unwrap
from ._orders import Seed, arrange, replay

__all__ = ["Module"]


def _to_tensor(array: np.ndarray) -> torch.Tensor:
    # torch takes no bfloat16 from NumPy.
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def _expose(value: object) -> object:
    """DLPack has no way to say that a tensor is tracked, or conjugated or negated lazily."""
    return value.detach().resolve_conj().resolve_neg() if torch.is_tensor(value) else value  # type: ignore[attr-defined]


def _scale_complex(tensor: torch.Tensor, factor: float) -> torch.Tensor:
    return tensor * factor if tensor.is_complex() and factor != 1 else tensor


class _LastOrder(torch.autograd.Function):
    """Ties a gradient that has no derivative to what it was computed from, so that it does not pass
    for a constant."""

    @staticmethod
    def forward(
        context: Any, model: Model, gradient: torch.Tensor, *sources: torch.Tensor
    ) -> torch.Tensor:
        context.model = model
        return gradient.clone()

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor) -> NoReturn:
        raise context.model._next_order.explain()


class _Call(torch.autograd.Function):
    """The two passes of a model. A higher order is given the `seed` of the first one's call."""

    @staticmethod
    def forward(
        context: Any, model: Model, seed: Seed | None, *inputs: Any
    ) -> tuple[torch.Tensor, ...]:
        context.model, context.seed = model, seed or model.get_seed()
        with replay(model, seed) if seed else nullcontext():
            *outputs, saved = map(_to_tensor, model._run(FORWARD, tuple(map(_expose, inputs))))
        context.save_for_backward(*inputs, saved)
        sources = model._require_gradient().sources
        context.mark_non_differentiable(*(y for k, y in enumerate(outputs) if k not in sources))
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        model, gradient = context.model, context.model._require_gradient()
        scale = 1.0 if gradient.has_torch_scale else 2.0
        *inputs, saved = context.saved_tensors
        given = [_scale_complex(cotangents[k], 1 / scale) for k in gradient.sources]
        creates_graph = torch.is_grad_enabled()
        if higher := creates_graph and model._next_order.find():
            outputs = _Call.apply(higher, context.seed, *arrange(model, inputs, given))
            found = outputs[: len(gradient.targets)]  # The next values of states follow.
        else:
            arrays = model._run(BACKWARD, tuple(map(_expose, (*inputs, *given, saved))))
            found = map(_to_tensor, arrays)
            if creates_graph:
                found = [_LastOrder.apply(model, each, *inputs, *given) for each in found]
        gradients: list[torch.Tensor | None] = [None] * len(inputs)
        for target, each in zip(gradient.targets, found, strict=True):
            gradients[target] = _scale_complex(each, scale)
        return None, None, *gradients


class Module(torch.nn.Module):
    """Wraps a model that was compiled with gradients, as one `torch.autograd.Function`.

    The weights that have gradients become this module's parameters, under their own names.
    Complex gradients have PyTorch's scale, whatever `--complex-grad` the model was compiled with.
    With `create_graph=True` the gradients come from the model's next order.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model
        self._paths: dict[str, list[str]] = {}
        for name, value in model._require_gradient().parameters.items():
            self._paths[name] = self._add_parameter(name, _to_tensor(value.copy()))
        states = model.get_state()
        for name in (info.name for info in model._require_gradient().states):
            if name not in model._require_gradient().buffers:
                raise ValueError(f'compile "{name}" without state=, and pass it from call to call')
            self._paths[name] = self._add_parameter(name, _to_tensor(states[name]), is_buffer=True)

    def _add_parameter(self, name: str, value: torch.Tensor, is_buffer: bool = False) -> list[str]:
        """Dots make submodules, so that a state_dict fits the network that was exported. A part
        that is empty or taken gets underscores."""
        owner: torch.nn.Module = self
        parts = name.split(".")
        for position, part in enumerate(parts):
            is_last = position == len(parts) - 1
            while not part or (hasattr(owner, part) and (is_last or part not in owner._modules)):
                part += "_"
            parts[position] = part
            if is_last and is_buffer:
                owner.register_buffer(part, value)
                break
            if is_last:
                owner.register_parameter(part, torch.nn.Parameter(value))
                break
            if part not in owner._modules:
                owner.add_module(part, torch.nn.Module())
            owner = getattr(owner, part)
        return parts

    def forward(self, /, *inputs: torch.Tensor, **named: torch.Tensor) -> Any:
        parameters: dict[str, Any] = {}
        for name, path in self._paths.items():
            parameters[name] = self
            for part in path:
                parameters[name] = getattr(parameters[name], part)
        arguments = self._model._bind(FORWARD, inputs, {**parameters, **named})
        gradient = self._model._require_gradient()
        for position, (info, value) in enumerate(zip(gradient.inputs, arguments, strict=True)):
            if not torch.is_tensor(value):
                raise TypeError(f'input "{info.name}" must be a tensor, not {type(value).__name__}')
            is_tracked = torch.is_grad_enabled() and getattr(value, "requires_grad", False)
            if is_tracked and position not in gradient.targets:
                raise ValueError(
                    f'input "{info.name}" requires a gradient that the model was not compiled '
                    "with; add it to grad=, or detach it"
                )
        return unwrap(self._run_with_buffers(arguments))

    def _run_with_buffers(self, arguments: tuple[Any, ...]) -> tuple[torch.Tensor, ...]:
        """Runs the module's present mode, and updates its buffers in place."""
        gradient = self._model._require_gradient()
        end = len(arguments) - len(gradient.parameters)
        first = end - len(gradient.states)
        # The backward pass needs the values that the buffers have now.
        given = (*arguments[:first], *map(torch.clone, arguments[first:end]), *arguments[end:])
        if self.training or not gradient.has_evaluation:
            outputs = _Call.apply(self._model, None, *given)
        elif torch.is_grad_enabled() and any(x.requires_grad for x in given[:first]):
            raise ValueError("the mode for evaluation has no gradient; use torch.no_grad()")
        else:
            outputs = tuple(map(_to_tensor, self._model._run(EVALUATE, tuple(map(_expose, given)))))
        count = len(outputs) - len(gradient.states)
        for buffer, value in zip(arguments[first:end], outputs[count:], strict=True):
            buffer.copy_(value)
        return tuple(outputs[:count])

    def extra_repr(self) -> str:
        return repr(self._model)
