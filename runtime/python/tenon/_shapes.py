"""Gives torch.export the shapes of results that it cannot find for itself."""

import torch
from torch import Tensor


def describe_ctc_loss(scores: Tensor, labels: Tensor, *rest: object) -> tuple[Tensor, Tensor]:
    """The second result is only for PyTorch's own gradient, and its real width depends on data."""
    steps, batch, _ = scores.shape
    return scores.new_empty(batch), scores.new_empty(batch, steps, 2 * labels.shape[-1] + 1)


for overload in "aten::_ctc_loss", "aten::_ctc_loss.Tensor":
    torch.library.register_fake(overload, describe_ctc_loss)
