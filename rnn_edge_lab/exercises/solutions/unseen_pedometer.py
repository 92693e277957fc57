"""Hailo's parser fails when two outputs of one Split enter the same node. Two Slices give the same
halves from two nodes."""

from typing import Any

from torch import Tensor, nn


class Repaired(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self.original = original

    def forward(self, x: Tensor) -> Tensor:
        m = self.original
        both = m.wide(m.rnn(x)[0][:, -1])
        return m.head(both[:, : m.hidden] * both[:, m.hidden : 2 * m.hidden])


answer = Repaired
