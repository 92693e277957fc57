"""The modules that the exercises are about. Notebooks show their source."""

from collections.abc import Callable

import torch
from torch import Tensor, nn


class Chained(nn.Module):
    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.first = nn.LSTM(features, hidden, batch_first=True)
        self.second = nn.LSTM(hidden, hidden, batch_first=True)
        self.head = nn.Linear(hidden, 2)

    def forward(self, x: Tensor) -> Tensor:
        _, (h_n, _) = self.first(x)
        out, _ = self.second(h_n)
        return self.head(out[:, -1])


class Classifier(nn.Module):
    def __init__(self, rnn: nn.RNNBase, classes: int = 2) -> None:
        super().__init__()
        self.rnn = rnn
        self.head = nn.Linear(rnn.hidden_size * (1 + rnn.bidirectional), classes)

    def forward(self, x: Tensor) -> Tensor:
        out, _ = self.rnn(x)
        return self.head(out[:, -1])


class Translator(nn.Module):
    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.encoder = nn.LSTM(features, hidden, batch_first=True)
        self.decoder = nn.LSTM(hidden, hidden, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        _, (h, c) = self.encoder(x)
        out, _ = self.decoder(c.permute(1, 0, 2), (h, c))
        return out


class Relay(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.north, self.east, self.south, self.west = (nn.LSTM(4, 4) for _ in range(4))

    def forward(self, x: Tensor, h0: Tensor, c0: Tensor) -> Tensor:
        out, state = self.north(x, (h0, c0))
        _, (h, c) = self.east(out, state)
        out, state = self.south(h, (h, c))
        return self.west(out, state)[0]


class Amplified(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.rnn = nn.LSTM(features, 6, batch_first=True)

    def forward(self, x: Tensor, gain: Tensor) -> Tensor:
        return self.rnn(x * gain)[0]


class Pedometer(nn.Module):
    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.hidden = hidden
        self.rnn = nn.LSTM(features, hidden, batch_first=True)
        self.wide = nn.Linear(hidden, 2 * hidden)
        self.head = nn.Linear(hidden, 1)

    def forward(self, x: Tensor) -> Tensor:
        out, _ = self.rnn(x)
        value, weight = self.wide(out[:, -1]).split(self.hidden, dim=1)
        return self.head(value * weight)


class WakeWord(nn.Module):
    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.listen = nn.Linear(3 * features, hidden)
        self.recall = nn.Linear(hidden, hidden)

    def forward(self, frames: Tensor, h: Tensor) -> Tensor:
        recent = frames[:, -3:].flatten(1)
        return torch.tanh(self.listen(recent) + self.recall(h))


class BearingMonitor(nn.Module):
    def __init__(self, features: int, hidden: int) -> None:
        super().__init__()
        self.rnn = nn.GRU(features, hidden, num_layers=2, batch_first=True)
        self.head = nn.Linear(hidden, 2)

    def forward(self, x: Tensor) -> Tensor:
        _, h_n = self.rnn(x)
        return self.head(h_n[-1])


class Wired(nn.Module):
    """A layer, and a function for what is done with its output sequence and final state."""

    def __init__(self, rnn: nn.RNNBase, after: Callable[..., Tensor]) -> None:
        super().__init__()
        self.rnn, self.after = rnn, after

    def forward(self, x: Tensor) -> Tensor:
        return self.after(*self.rnn(x))
