"""Both formats stack the same four blocks of rows. ONNX keeps the three sigmoid gates together and
puts the candidate last."""

import torch


def answer(weights: torch.Tensor) -> torch.Tensor:
    i, f, g, o = weights.chunk(4)
    return torch.cat([i, o, f, g])
