"""A compiled model as a layer of a PyTorch network."""

from typing import Any, NoReturn

import numpy as np
import torch

from ._model import BACKWARD, FORWARD, Model, unwrap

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


class _FirstDerivative(torch.autograd.Function):
    """Ties a gradient to what it was computed from, so that it does not pass for a constant."""

    @staticmethod
    def forward(context: Any, gradient: torch.Tensor, *sources: torch.Tensor) -> torch.Tensor:
        return gradient.clone()

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor) -> NoReturn:
        raise RuntimeError(
            "a tenon.torch.Module has only first derivatives, so its gradient cannot be "
            "differentiated, as a Hessian or a gradient penalty would; detach the gradient"
        )


class _Call(torch.autograd.Function):
    """The two passes of a model. `scale` turns its complex gradients into PyTorch's."""

    @staticmethod
    def forward(context: Any, model: Model, scale: float, *inputs: Any) -> tuple[torch.Tensor, ...]:
        *outputs, saved = map(_to_tensor, model._run(FORWARD, tuple(map(_expose, inputs))))
        context.model, context.scale = model, scale
        context.save_for_backward(*inputs, saved)
        sources = model._require_gradient().sources
        context.mark_non_differentiable(*(y for k, y in enumerate(outputs) if k not in sources))
        return tuple(outputs)

    @staticmethod
    def backward(context: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradient = context.model._require_gradient()
        *inputs, saved = context.saved_tensors
        seeds = [_scale_complex(cotangents[k], 1 / context.scale) for k in gradient.sources]
        found = context.model._run(BACKWARD, tuple(map(_expose, (*inputs, *seeds, saved))))
        gradients: list[torch.Tensor | None] = [None] * len(inputs)
        for target, array in zip(gradient.targets, found, strict=True):
            gradients[target] = _scale_complex(_to_tensor(array), context.scale)
            if torch.is_grad_enabled():  # create_graph=True
                gradients[target] = _FirstDerivative.apply(gradients[target], *inputs, *seeds)
        return None, None, *gradients


class Module(torch.nn.Module):
    """Wraps a model that was compiled with gradients, as one `torch.autograd.Function`.

    The weights that have gradients become this module's parameters, under their own names.
    Complex gradients have PyTorch's scale, whatever `--complex-grad` the model was compiled with.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self._model = model
        self._gradient_scale = 1.0 if model._require_gradient().has_torch_scale else 2.0
        self._paths: dict[str, list[str]] = {}
        for name, value in model._require_gradient().parameters.items():
            self._paths[name] = self._add_parameter(name, _to_tensor(value.copy()))

    def _add_parameter(self, name: str, value: torch.Tensor) -> list[str]:
        """Dots make submodules, so that a state_dict fits the network that was exported. A part
        that is empty or taken gets underscores."""
        owner: torch.nn.Module = self
        parts = name.split(".")
        for position, part in enumerate(parts):
            is_last = position == len(parts) - 1
            while not part or (hasattr(owner, part) and (is_last or part not in owner._modules)):
                part += "_"
            parts[position] = part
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
        return unwrap(_Call.apply(self._model, self._gradient_scale, *arguments))

    def extra_repr(self) -> str:
        return repr(self._model)
