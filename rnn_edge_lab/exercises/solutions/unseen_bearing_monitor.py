"""The 2020 CPU runtime reads a Gather's index as unsigned, and gives zeros for -1. The Linear
layer then returns its bias, whatever the input."""

from typing import Any

from torch import Tensor, nn


class Repaired(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self.original = original

    def forward(self, x: Tensor) -> Tensor:
        _, h_n = self.original.rnn(x)
        return self.original.head(h_n[self.original.rnn.num_layers - 1])


answer = Repaired
