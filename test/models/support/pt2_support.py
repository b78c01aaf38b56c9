"""Compares modules that are compiled through torch.export with eager PyTorch."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from python_support import tenon
from torch.utils._pytree import tree_leaves, tree_map


class Function(torch.nn.Module):
    """A function as a module. It is given the module first if that has any `members`."""

    def __init__(self, function: Callable[..., Any], **members: Any) -> None:
        super().__init__()
        self.function, self.has_members = function, bool(members)
        for name, member in members.items():
            setattr(self, name, member)

    def forward(self, *inputs: Any) -> Any:
        return self.function(self, *inputs) if self.has_members else self.function(*inputs)


def export(
    module: Any, inputs: Sequence[Any], dynamic: Any = None, decomposed: bool = False
) -> Any:
    """`dynamic` has a dictionary of axes, or None, for each input."""
    if not isinstance(module, torch.nn.Module):
        module = Function(module)
    if dynamic and isinstance(module, Function):
        dynamic = (tuple(dynamic),)
    program = torch.export.export(module, clone(tuple(inputs)), dynamic_shapes=dynamic)
    return program.run_decompositions() if decomposed else program


def clone(values: Any) -> Any:
    def copy_one(x: Any) -> Any:
        return x.detach().clone().requires_grad_(x.requires_grad) if torch.is_tensor(x) else x

    return tree_map(copy_one, values)


def list_arrays(values: Any) -> list[np.ndarray]:
    leaves = (x for x in tree_leaves(values) if x is not None)
    return [x.detach().numpy() if torch.is_tensor(x) else np.asarray(x) for x in leaves]


def assert_close(found: Any, expected: Any, tolerance: float = 1e-5, what: str = "output") -> None:
    """The tolerance is a share of each tensor's largest finite value, or of 1."""
    pairs = zip(list_arrays(found), list_arrays(expected), strict=True)
    for position, (ours, theirs) in enumerate(pairs):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), f"{what} {position}"
        scale = np.abs(theirs[np.isfinite(theirs)].astype(complex)).max(initial=1)
        allowed = tolerance * scale if theirs.dtype.kind in "fc" else 0
        np.testing.assert_allclose(ours, theirs, 0, allowed, err_msg=f"{what} {position}")


def check(
    module: Any,
    *inputs: Any,
    dynamic: Any = None,
    others: Sequence[Sequence[Any]] = (),
    decomposed: bool = False,
    tolerance: float = 1e-5,
) -> Any:
    """Compares the outputs for `inputs` and then for each of `others`. Inputs and parameters that
    require gradients have theirs compared too. Gives the compiled model."""
    module = module if isinstance(module, torch.nn.Module) else Function(module)
    program = export(copy.deepcopy(module), inputs, dynamic, decomposed)
    names = [name for name in program.graph_signature.user_inputs if isinstance(name, str)]
    tensors = [x for x in tree_leaves(inputs) if torch.is_tensor(x)]
    grad = [name for name, x in zip(names, tensors, strict=False) if x.requires_grad]
    parameters = {name: p for name, p in module.named_parameters() if p.requires_grad}
    model = tenon.compile(program, grad=grad + ["@weights"] * bool(parameters), threads=1)
    assert list(model.parameters) == list(parameters)
    for arguments in map(clone, [inputs, *others]):
        leaves = dict(zip(names, tree_leaves(arguments), strict=False))
        arrays = [array.copy() for array in list_arrays(arguments)][: len(model.inputs)]
        expected = [y for y in tree_leaves(module(*arguments)) if y is not None]
        if not grad and not parameters:
            assert_close(tree_leaves(model(*arrays))[: len(expected)], expected, tolerance)
            continue
        found, pullback = model.vjp(*arrays)
        assert_close(found, expected, tolerance)
        sources = [y for y in expected if torch.is_tensor(y) and y.is_floating_point()]
        seeds = [torch.randn_like(y) for y in sources]
        total = sum((y * seed).sum() for y, seed in zip(sources, seeds, strict=True))
        targets = {name: leaves[name] for name in grad} | parameters
        wanted = torch.autograd.grad(total, targets, materialize_grads=True)
        gradients = pullback(*list_arrays(seeds))
        for name in targets:
            assert_close(gradients[name], wanted[name], tolerance, f"gradient of {name}")
    return model
