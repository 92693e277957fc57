"""The user's module as the source of expected numbers. Only copies of it are ever run."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.utils import _pytree as tree

from ..errors import LabError, first_line
from ..graph.infer import Array


class Reference:
    def __init__(self, module: torch.nn.Module, example_inputs: Any) -> None:
        if not isinstance(module, torch.nn.Module):
            raise LabError(f"export takes a torch.nn.Module, not a {type(module).__name__}.")
        self.module = module
        listed = isinstance(example_inputs, tuple | list)
        self.arguments = tuple(example_inputs) if listed else (example_inputs,)
        self.examples = _tensors(self.arguments)
        if not self.examples:
            raise LabError("The example inputs hold no tensor. Give a tensor or a tuple of them.")

    def copy(self) -> torch.nn.Module:
        # deepcopy refuses a tensor with a history, such as a state kept from the last call.
        kept = _tensors([vars(part) for part in self.module.modules()])
        memo = {id(tensor): tensor.detach().clone() for tensor in kept if not tensor.is_leaf}
        try:
            return copy.deepcopy(self.module, memo).eval()
        except Exception as error:
            raise LabError(
                f"The module cannot be copied: {first_line(error)}. Export a module that holds "
                "only layers and tensors."
            ) from error

    def with_tensors(self, tensors: Sequence[torch.Tensor]) -> tuple[Any, ...]:
        """The example arguments, with copies of these tensors in place of theirs."""
        fresh = (tensor.detach().clone() for tensor in tensors)
        return tree.tree_map_only(torch.Tensor, lambda _: next(fresh), self.arguments)

    def __call__(self, tensors: Sequence[torch.Tensor], calls: int = 1) -> list[Array]:
        """The outputs of a fresh copy, at its last of `calls` calls."""
        module = self.copy()
        try:
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                results = [module(*self.with_tensors(tensors)) for _ in range(calls)]
            return [tensor.numpy(force=True) for tensor in _tensors(results[-1])]
        except Exception as error:  # the user's code can raise anything
            shapes = [list(tensor.shape) for tensor in tensors]
            raise LabError(
                f"The module fails on inputs of shape {shapes}: {first_line(error)}. "
                "Check that module(*example_inputs) runs."
            ) from error

    def random(self, axes: Mapping[int, int] | None = None, extra: int = 0) -> list[torch.Tensor]:
        """Inputs like the examples, `extra` longer along the given axis of each numbered input."""
        generator, tensors = torch.Generator().manual_seed(0), []
        for index, tensor in enumerate(self.examples):
            if axes and (axis := axes.get(index)) is not None:
                size = tensor.shape[axis]
                tensor = tensor.index_select(axis, torch.arange(size + extra) % size)
            if tensor.is_floating_point():
                tensor = torch.randn(tensor.shape, generator=generator, dtype=tensor.dtype)
            tensors.append(tensor)
        return tensors

    def takes_numbers(self) -> bool:
        """Whether `forward` gets a plain number, given or by default."""
        bound = inspect.signature(self.module.forward).bind(*self.arguments)
        bound.apply_defaults()
        return any(map(is_number, (*bound.args, *bound.kwargs.values())))

    def input_names(self) -> list[str]:
        """After the parameters of `forward`."""
        parameters = list(inspect.signature(self.module.forward).parameters)
        names = []
        for index, argument in enumerate(self.arguments):
            name = parameters[index] if index < len(parameters) else f"input{index}"
            count = len(_tensors(argument))
            names += [name] if count == 1 else [f"{name}_{part}" for part in range(count)]
        return names


def is_number(argument: Any) -> bool:
    return isinstance(argument, int | float)


def _tensors(nested: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree.tree_leaves(nested) if isinstance(leaf, torch.Tensor)]
