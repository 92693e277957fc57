"""One call of torch.onnx.export: its arguments, its result and its source code."""

import inspect
import io
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr, suppress
from functools import cached_property
from typing import Any

import onnx
import torch
from torch.utils import _pytree as tree

from ..errors import LabError, first_line, unknown_name
from ..graph.analysis import Analysis
from ..graph.axes import Roles, input_roles
from ..graph.load import to_ir
from .options import Options
from .reference import Reference, is_number


class Call:
    def __init__(self, module: torch.nn.Module, example_inputs: Any, options: Options) -> None:
        self.options = options
        self.reference = reference = Reference(module, example_inputs)
        self.expected = reference(reference.examples)
        count = len(self.expected)
        outputs = ["output"] if count == 1 else [f"output_{index}" for index in range(count)]
        inputs = reference.input_names()
        self.inputs = [*options.input_names, *inputs[len(options.input_names) :]][: len(inputs)]
        self.outputs = [*options.output_names, *outputs[len(options.output_names) :]][:count]
        asked = {"batch": options.dynamic_batch, "time": options.dynamic_time}
        # For "batch" and "time": the axis of each input that has one, by the input's number.
        self.axes = {role: self._axes(role, given) for role, given in asked.items() if given}

    def run(self) -> onnx.ModelProto:
        return self._export(self._keywords())

    def code(self) -> str:
        keywords = self._keywords()
        lines = "".join(f"    {name}={value!r},\n" for name, value in keywords.items())
        dims = "".join(f'{role} = torch.export.Dim("{role}")\n' for role in self.axes)
        before = dims * ("dynamic_shapes" in keywords)
        if not keywords["dynamo"] and self.reference.takes_numbers():
            before = _hiding_code(self.reference.arguments)
        return (
            f"{before}torch.onnx.export(\n"
            f'    module.eval(), example_inputs, "model.onnx",\n{lines})'
        )

    def _keywords(self) -> dict[str, Any]:
        options, dynamo = self.options, self.options.exporter == "dynamo"
        keywords: dict[str, Any] = {"dynamo": dynamo, "opset_version": options.opset}
        keywords |= {"input_names": self.inputs, "output_names": self.outputs}
        if not options.constant_folding:
            keywords["optimize" if dynamo else "do_constant_folding"] = False
        if dynamo:
            keywords["external_data"] = False
        if any(self.axes.values()) and dynamo:
            keywords["dynamic_shapes"] = self._dynamic_shapes()
        elif any(self.axes.values()):
            keywords["dynamic_axes"] = self._dynamic_axes()
        return keywords

    def _roles_of(self, index: int) -> dict[int, str]:
        return {axes[index]: role for role, axes in self.axes.items() if index in axes}

    def _dynamic_shapes(self) -> Any:
        dims = {role: _Dim(role) for role in self.axes}
        numbers = iter(range(len(self.inputs)))

        def shape_of(leaf: Any) -> dict[int, Any] | None:
            if not isinstance(leaf, torch.Tensor):
                return None
            return {axis: dims[role] for axis, role in self._roles_of(next(numbers)).items()}

        shapes = tree.tree_map(shape_of, self.reference.arguments)
        # torch.export wants the shapes of *args as one entry.
        bound = inspect.signature(self.reference.module.forward).bind(*shapes)
        return tuple(bound.arguments.values())

    def _dynamic_axes(self) -> dict[str, dict[int, str]]:
        named = {name: self._roles_of(index) for index, name in enumerate(self.inputs)}
        for role, axes in self.axes.items():  # an output's axis is one that grows with it
            with suppress(LabError):
                grown = self.reference(self.reference.random(axes, extra=1))
                for name, small, large in zip(self.outputs, self.expected, grown, strict=False):
                    for axis, sizes in enumerate(zip(small.shape, large.shape, strict=False)):
                        if sizes[0] != sizes[1]:
                            named.setdefault(name, {}).setdefault(axis, role)
        return {name: roles for name, roles in named.items() if roles}

    def _axes(self, role: str, given: bool | Mapping[str, int]) -> dict[int, int]:
        if not isinstance(given, Mapping):
            return {self.inputs.index(n): a for (n, a), r in self._roles.items() if r == role}
        for name, axis in given.items():
            if name not in self.inputs:
                raise unknown_name("input", name, self.inputs)
            if axis not in range(self.reference.examples[self.inputs.index(name)].ndim):
                raise LabError(f"Input {name!r} has no axis {axis!r}. Count its axes from 0.")
        return {self.inputs.index(name): axis for name, axis in given.items()}

    @cached_property
    def _roles(self) -> Roles:
        """From a static export. With no recurrent node to go by: batch first, time second."""
        with suppress(LabError):
            static = self._export({"dynamo": False, "input_names": self.inputs})
            if roles := input_roles(Analysis(to_ir(static))):
                return {key: role for key, role in roles.items() if key[0] in self.inputs}
        ranks = dict(zip(self.inputs, (x.ndim for x in self.reference.examples), strict=True))
        batches = {(name, 0): "batch" for name, rank in ranks.items() if rank}
        return batches | {(name, 1): "time" for name, rank in ranks.items() if rank > 2}

    def _export(self, keywords: dict[str, Any]) -> onnx.ModelProto:
        module, file = self.reference.copy(), io.BytesIO()
        arguments = self.reference.with_tensors(self.reference.examples)
        try:
            with _quiet(), torch.random.fork_rng(devices=[]):
                if keywords["dynamo"]:
                    program = torch.onnx.export(module, arguments, verbose=False, **keywords)
                    assert program is not None
                    return program.model_proto
                if self.reference.takes_numbers():
                    arguments = _hide_numbers(module, arguments)
                torch.onnx.export(module, arguments, file, **keywords)  # type: ignore[arg-type]
        except Exception as error:  # the exporters run the user's code, so anything can be raised
            raise _failure(self.options.exporter, error) from error
        return onnx.load_from_string(file.getvalue())


class _Dim(torch.export.Dim):
    """Prints as the variable that the generated code gives it."""

    def __repr__(self) -> str:
        return self.__name__


def _hide_numbers(module: torch.nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """TorchScript would turn each plain number that `forward` takes into an input of the graph."""
    forward = module.forward

    def with_numbers(*others: Any) -> Any:
        given = iter(others)
        return forward(*(each if is_number(each) else next(given) for each in arguments))

    module.forward = with_numbers
    return tuple(each for each in arguments if not is_number(each))


def _hiding_code(arguments: tuple[Any, ...]) -> str:
    kept = [index for index, each in enumerate(arguments) if not is_number(each)]
    taken = ", ".join(f"a{index}" for index in kept)
    passed = ", ".join(f"a{i}" if i in kept else repr(each) for i, each in enumerate(arguments))
    code = (
        "# Keep the plain numbers that forward takes from becoming inputs.\n"
        "import copy\nforward, module = module.eval().forward, copy.copy(module)\n"
        f"module.forward = lambda {taken}: forward({passed})\n"
    )
    if len(kept) < len(arguments):
        code += f"example_inputs = tuple(example_inputs[i] for i in {kept})\n"
    return code


def _failure(exporter: str, error: BaseException) -> LabError:
    while error.__cause__ is not None:
        error = error.__cause__
    advice = "Try the other exporter or another opset."
    if "projections" in str(error):
        advice = "ONNX's LSTM has no projection: write the layer with plain operators."
    return LabError(f"The {exporter} exporter failed: {first_line(error)}. {advice}")


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporters warn of much that is harmless. We test the file instead."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
