"""The cell has the layer's weights in the same gate order. The exporter records the loop step by
step, so no LSTM node is left."""

from typing import Any

import torch
from torch import Tensor, nn


class Unrolled(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self.cell = nn.LSTMCell(original.input_size, original.hidden_size)
        weights = original.state_dict()
        self.cell.load_state_dict({name.removesuffix("_l0"): w for name, w in weights.items()})

    def forward(self, x: Tensor) -> Tensor:
        state, outputs = None, []
        for t in range(x.size(0)):
            state = self.cell(x[t], state)
            outputs.append(state[0])
        return torch.stack(outputs)


answer = Unrolled
