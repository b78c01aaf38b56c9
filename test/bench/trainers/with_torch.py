"""The models in PyTorch, which trains them eagerly and exports them for Tenon."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainers.cases import HEADS, LEARNING_RATE, Arrays, Case


class Cell(nn.LSTMCell):
    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, Tensor]:
        return super().forward(x, (h, c))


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


class Adapted(nn.Module):
    def __init__(self, frozen: nn.Linear, rank: int = 8) -> None:
        super().__init__()
        self.frozen = frozen
        self.down = nn.Linear(frozen.in_features, rank, bias=False)
        self.up = nn.Linear(rank, frozen.out_features, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.frozen(x) + self.up(self.down(x))


class Lora(nn.Module):
    """SmolLM2-135M in f32, with adapters on its queries and values."""

    def __init__(self) -> None:
        from transformers import AutoModelForCausalLM

        super().__init__()
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        self.network = AutoModelForCausalLM.from_pretrained(name, dtype="float32")
        self.network.requires_grad_(False)
        for layer in self.network.model.layers:
            layer.self_attn.q_proj = Adapted(layer.self_attn.q_proj)
            layer.self_attn.v_proj = Adapted(layer.self_attn.v_proj)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.network(tokens[None], use_cache=False).logits[0]


def make_resnet() -> nn.Module:
    import torchvision

    return torchvision.models.resnet18()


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
    "resnet18": make_resnet,
    "lora": Lora,
}


def export(case: Case) -> None:
    torch.manual_seed(0)
    model = MODELS[case.name]()
    inputs = [torch.from_numpy(array) for array in case.make_batch()[:-1]]
    if case.is_sequence:
        inputs[0] = inputs[0][0]
    case.folder.mkdir(parents=True, exist_ok=True)
    weights = {name: w.detach().numpy() for name, w in model.named_parameters() if w.requires_grad}
    torch.export.save(torch.export.export(model, tuple(inputs)), case.folder / "model.pt2")
    np.savez(case.folder / "weights.npz", **weights)


class Trainer:
    def __init__(self, case: Case, threads: int) -> None:
        torch.set_num_threads(threads)
        self.case = case
        self.model = MODELS[case.name]()
        weights = case.load_weights()
        self.model.load_state_dict({k: torch.from_numpy(weights[k]) for k in weights}, strict=False)
        self.trained = {name: self.model.get_parameter(name) for name in weights}
        *self.inputs, self.target = map(torch.from_numpy, case.make_batch())
        self.loss = functional.cross_entropy if case.classes else functional.mse_loss
        # The fused form is PyTorch's fastest on a CPU, though not its default.
        self.optimizer = torch.optim.AdamW(self.trained.values(), LEARNING_RATE, fused=True)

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

    def measure_loss(self) -> Tensor:
        return self.loss(self.predict(), self.target)

    def step(self) -> float:
        self.optimizer.zero_grad()
        loss = self.measure_loss()
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def gradients(self) -> Arrays:
        return {name: weight.grad.numpy() for name, weight in self.trained.items()}
