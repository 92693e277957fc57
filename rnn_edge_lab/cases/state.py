"""The three ways in which every case can start its layer."""

import torch
from torch import Tensor, nn

# A module, its example inputs by name, and the names of its outputs.
Built = tuple[nn.Module, dict[str, Tensor], list[str]]


def initial_state(
    layer: nn.RNNBase, state: str, x: Tensor, given: tuple[Tensor, ...]
) -> Tensor | tuple[Tensor, ...] | None:
    """PyTorch's "default" zeros, "zeros" made in forward, or the model's "inputs"."""
    if state == "zeros":
        shape = (layer.num_layers, x.size(0 if layer.batch_first else 1), layer.hidden_size)
        given = tuple(torch.zeros(shape) for _ in _names(layer))
    return given[0] if len(given) == 1 else given or None


def example_inputs(layer: nn.RNNBase, state: str, steps: int, batch: int = 1) -> dict[str, Tensor]:
    outer = (batch, steps) if layer.batch_first else (steps, batch)
    inputs = {"input": torch.randn(*outer, layer.input_size)}
    for name in _names(layer) if state == "inputs" else ():
        inputs[name] = torch.randn(layer.num_layers, batch, layer.hidden_size)
    return inputs


def _names(layer: nn.RNNBase) -> tuple[str, ...]:
    return ("h0", "c0") if isinstance(layer, nn.LSTM) else ("h0",)
