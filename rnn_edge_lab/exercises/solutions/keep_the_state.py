"""With one layer, reshaping c and permuting it give the same numbers. The Reshape stays in the
graph, so X and initial_c are different tensors."""

from typing import Any

from torch import Tensor, nn


class Separated(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self.original = original

    def forward(self, x: Tensor) -> Tensor:
        _, (h, c) = self.original.encoder(x)
        first = c.reshape(-1, 1, self.original.decoder.input_size)
        return self.original.decoder(first, (h, c))[0]


answer = Separated
