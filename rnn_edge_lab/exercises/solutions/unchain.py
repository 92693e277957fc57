"""The output sequence is h at every step, so its last step is the final h. The graph then reads
only Y, which the tool supports."""

from typing import Any

from torch import Tensor, nn


class Unchained(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self.original = original

    def forward(self, x: Tensor) -> Tensor:
        out, _ = self.original.first(x)
        out, _ = self.original.second(out[:, -1].unsqueeze(1))
        return self.original.head(out[:, -1])


answer = Unchained
