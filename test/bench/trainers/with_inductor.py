"""The models in PyTorch, with the network and its loss under torch.compile."""

import torch

from trainers import with_torch


class Trainer(with_torch.Trainer):
    measure_loss = torch.compile(with_torch.Trainer.measure_loss)
