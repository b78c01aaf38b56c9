"""The models in PyTorch, which trains them eagerly and exports them for the other engines."""

import warnings

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.cases import HEADS, LEARNING_RATE, Arrays, Case


class Cell(nn.LSTMCell):
    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        if not torch.onnx.is_in_onnx_export():
            return super().forward(x, (h, c))
        # The exporter would rearrange the weights of the built-in cell, and lose their names.
        gates = functional.linear(x, self.weight_ih, self.bias_ih)
        gates = gates + functional.linear(h, self.weight_hh, self.bias_hh)
        admit, keep, fresh, show = gates.split(self.hidden_size, 1)
        c = keep.sigmoid() * c + admit.sigmoid() * fresh.tanh()
        return show.sigmoid() * c.tanh(), c


class EncoderLayer(nn.Module):
    """A layer of all-MiniLM-L6-v2, without dropout."""

    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width) for _ in range(4))
        self.expand, self.contract = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.norm1, self.norm2 = (nn.LayerNorm(width, eps=1e-12) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        heads = (
            projection(x).view(*x.shape[:2], HEADS, -1).transpose(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        attended = functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        x = self.norm1(x + self.mix(attended))
        return self.norm2(x + self.contract(functional.gelu(self.expand(x))))


def make_mlp() -> nn.Module:
    hidden = [layer for _ in range(2) for layer in (nn.Linear(128, 128), nn.ReLU())]
    return nn.Sequential(*hidden, nn.Linear(128, 10))


def make_cnn() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
    )


MODELS = {
    "mlp": make_mlp,
    "lstm_cell": lambda: Cell(128, 128),
    "lstm_16_steps": lambda: Cell(128, 128),
    "cnn": make_cnn,
    "minilm_layer": EncoderLayer,
}


def export(case: Case) -> None:
    torch.manual_seed(0)
    model = MODELS[case.name]()
    with torch.no_grad():  # The exporter merges weights that start out equal, as the norms' do.
        for parameter in model.parameters():
            parameter += 0.01 * torch.randn_like(parameter)
    inputs = [torch.from_numpy(array) for array in case.make_batch()[:-1]]
    if case.is_sequence:
        inputs[0] = inputs[0][0]
    case.folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            tuple(inputs),
            case.folder / "model.onnx",
            input_names=list(case.inputs),
            opset_version=17,
            do_constant_folding=False,
            dynamo=False,
        )
    weights = {name: weight.numpy() for name, weight in model.state_dict().items()}
    np.savez(case.folder / "weights.npz", **weights)


class Trainer:
    def __init__(self, case: Case, threads: int) -> None:
        torch.set_num_threads(threads)
        self.case = case
        self.model = MODELS[case.name]()
        weights = case.load_weights()
        self.model.load_state_dict({name: torch.from_numpy(weights[name]) for name in weights})
        *self.inputs, self.target = map(torch.from_numpy, case.make_batch())
        self.loss = functional.cross_entropy if case.classes else functional.mse_loss
        # The fused form is PyTorch's fastest on a CPU, though not its default.
        self.optimizer = torch.optim.AdamW(self.model.parameters(), LEARNING_RATE, fused=True)

    def predict(self) -> Tensor:
        if not self.case.is_sequence:
            output = self.model(*self.inputs)
            return output[0] if isinstance(output, tuple) else output
        sequence, *state = self.inputs
        outputs = []
        for x in sequence:
            state = self.model(x, *state)
            outputs.append(state[0])
        return torch.stack(outputs)

    def step(self) -> float:
        self.optimizer.zero_grad()
        loss = self.loss(self.predict(), self.target)
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def gradients(self) -> Arrays:
        return {name: weight.grad.numpy() for name, weight in self.model.named_parameters()}
