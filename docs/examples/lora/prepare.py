"""Adds LoRA adapters to a language model, and writes lora.pt2 and the text's tokens.bin."""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
ADAPTED = ("q_proj", "k_proj", "v_proj", "o_proj")
LENGTH, RANK, SCALE = 512, 8, 2.0


class Adapted(nn.Module):
    """A frozen layer, plus a product of two thin matrices that starts at zero."""

    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(torch.randn(RANK, base.in_features) / base.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(base.out_features, RANK))

    def forward(self, x: Tensor) -> Tensor:
        change = functional.linear(SCALE * functional.linear(x, self.down), self.up)
        return change.add(self.base(x))


class Objective(nn.Module):
    """The loss of predicting each next token. Only the adapters require gradients."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model.requires_grad_(False).eval()
        for module in list(model.modules()):
            for name, child in module.named_children():
                if name in ADAPTED and isinstance(child, nn.Linear):
                    setattr(module, name, Adapted(child))

    def forward(self, tokens: Tensor, following: Tensor) -> Tensor:
        output = self.model(tokens)
        logits = getattr(output, "logits", output)
        return functional.cross_entropy(logits.flatten(0, 1), following.flatten())


class TinyLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.q_proj, self.k_proj, self.v_proj, self.o_proj, self.up_proj, self.down_proj = (
            nn.Linear(width, width, bias=False) for _ in range(6)
        )

    def forward(self, x: Tensor) -> Tensor:
        normal = functional.rms_norm(x, x.shape[-1:])
        q, k, v = (
            layer(normal).unflatten(-1, (4, -1)).transpose(1, 2)
            for layer in (self.q_proj, self.k_proj, self.v_proj)
        )
        heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.o_proj(heads.transpose(1, 2).flatten(2))
        hidden = functional.silu(self.up_proj(functional.rms_norm(x, x.shape[-1:])))
        return x.add(self.down_proj(hidden))


def make_tiny(text: str) -> tuple[nn.Module, list[int]]:
    """The weights are random, and each byte of the text is a token."""
    width, vocabulary = 64, 2048
    layers = [TinyLayer(width) for _ in range(3)]
    head = nn.Linear(width, vocabulary, bias=False)
    model = nn.Sequential(nn.Embedding(vocabulary, width), *layers, nn.RMSNorm(width), head)
    return model, list(text.encode())


def load_smollm2(text: str) -> tuple[nn.Module, list[int]]:
    """Needs transformers, and downloads 270 MB."""
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32, use_cache=False)
    return model, AutoTokenizer.from_pretrained(SMOLLM2).encode(text)


def prepare(name: str, text: str) -> tuple[Objective, list[int]]:
    torch.manual_seed(0)
    model, tokens = (load_smollm2 if name == "smollm2" else make_tiny)(text)
    return Objective(model), tokens


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["tiny", "smollm2"], nargs="?", default="tiny")
    parser.add_argument("--text", type=Path, default=Path(__file__), help="to learn from")
    arguments = parser.parse_args()
    objective, tokens = prepare(arguments.model, arguments.text.read_text(encoding="utf-8"))
    np.array(tokens, "<i8").tofile("tokens.bin")
    examples = tuple(torch.zeros(1, LENGTH, dtype=torch.int64) for _ in range(2))
    torch.export.save(torch.export.export(objective, examples), "lora.pt2")
