"""Networks that are trained from C on real digits, and taken back into PyTorch."""

import pytest
import torch
from loaded_tape import Tape, link_for_training
from pt2_support import assert_close
from safetensors_support import read_safetensors
from sklearn.datasets import load_digits
from support import tenon
from torch import nn


class Convolutional(nn.Sequential):
    def __init__(self):
        first = (
            nn.Unflatten(1, (1, 8)),
            nn.Conv2d(1, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
        )
        second = nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)
        super().__init__(*first, *second, nn.Flatten(), nn.Dropout(0.2), nn.Linear(256, 10))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.positions = nn.Linear(8, 32), nn.Parameter(torch.randn(8, 32))
        layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True)
        self.encoder, self.head = nn.TransformerEncoder(layer, 2), nn.Linear(32, 10)

    def forward(self, rows):
        return self.head(self.encoder(self.embed(rows) + self.positions).mean(1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(8, 32, batch_first=True), nn.Linear(32, 10)

    def forward(self, rows):
        return self.head(self.lstm(rows)[0][:, -1])


@pytest.mark.parametrize(
    ("kind", "rate"), [(Convolutional, 0.02), (Transformer, 0.03), (Recurrent, 0.2)]
)
def test_a_network_scores_the_same_back_in_pytorch(tmp_path, kind, rate):
    torch.manual_seed(0)
    digits, network = load_digits(), kind()
    images, labels = torch.tensor(digits.images / 8 - 1).float(), torch.tensor(digits.target)
    batches = [(images[batch], labels[batch]) for batch in torch.randperm(1792).view(-1, 64)]
    for mode in "train", "eval":
        program = torch.export.export(network.train(mode == "train"), (batches[0][0],))
        torch.export.save(program, tmp_path / f"{mode}.pt2")

    flags = "--eval", tmp_path / "eval.pt2", "--grad", "@weights", "--loss", "cross-entropy"
    tape = Tape(link_for_training(tmp_path / "train.pt2", tmp_path, *flags))
    for x, y in batches[4:] * 10:
        tape.backward(tape.call(x.numpy(), y.numpy(), outputs=2)[1])
        tape.step(rate, 0.9)
    tape.save(checkpoint := tmp_path / "net.checkpoint")
    tenon("convert", "--checkpoint", checkpoint, "-o", weights := tmp_path / "net.safetensors")

    trained = kind().eval()
    trained.load_state_dict({k: torch.from_numpy(w) for k, w in read_safetensors(weights).items()})
    tape.set_training(False)
    for x, y in batches[:4]:
        scores = tape.read(tape.call(x.numpy())[0])
        assert_close(scores, trained(x))
        assert (scores.argmax(1) == y.numpy()).mean() > 0.85
