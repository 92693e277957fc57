"""One walk through a graph that finds every shape and says what is constant."""

import math
from functools import cached_property

import numpy as np
import onnx
import onnx_ir as ir

from ..errors import LabError, first_line
from .infer import Array, Inference
from .load import damaged
from .recurrent import RECURRENT, Recurrent, is_layer
from .values import MOVES, attribute, dims, input_at, is_static, operand, sizes, subgraphs

# Stands for a dynamic size inside a Shape result, so that the static sizes beside it still fold.
_DYNAMIC = -(2**30)
_MAX_FOLDED_VALUES = 2**24
# Folding the first would turn int8 weights into floats; ONNX's reference code for the
# recurrent operators ignores some of their attributes.
_NEVER_FOLDED = {"DequantizeLinear", *RECURRENT}
_RANDOM = ("Random", "Bernoulli", "Multinomial")


class Analysis:
    """Sorts a model's values into three kinds, and fills in their shapes.

    Data depends on the numbers in an input. A sized value depends only on a dynamic size, as
    `zeros(x.size(0), 64)` does. Everything else is constant.
    """

    def __init__(self, model: ir.Model) -> None:
        self.model = model
        self.opset = model.opset_imports[""]
        self.inputs = list(model.graph.inputs)
        self.nodes: list[ir.Node] = []  # those that can run, in order, subgraphs included
        self.constants: dict[ir.Value, Array] = {}
        self.data = set(self.inputs)
        self.sized: set[ir.Value] = set()
        self.conflicts: list[str] = []  # nodes whose input shapes do not fit
        self._shape_parts: dict[ir.Value, Array] = {}
        self._inference = Inference(model, self.constants)
        for value in model.graph.initializers.values():
            self._store_tensor(value)
        self._walk(model.graph)

    def is_constant(self, value: ir.Value | None) -> bool:
        return value not in self.data and value not in self.sized

    def constant(self, value: ir.Value | None) -> Array | None:
        return None if value is None else self.constants.get(value)

    @cached_property
    def data_nodes(self) -> list[ir.Node]:
        """The nodes that compute on data: what is left once a compiler has folded the rest."""
        return [node for node in self.nodes if not self.data.isdisjoint(node.outputs)]

    @cached_property
    def layers(self) -> list[Recurrent]:
        return [Recurrent(node) for node in self.nodes if is_layer(node)]

    def require_sound_layers(self) -> None:
        """Dynamo writes an LSTM with proj_size as a node that nothing can run."""
        for layer in self.layers:
            states = {f"initial_{name}": v for name, v in layer.initial_states.items() if v}
            for role, value in ({"R": layer.r} | states).items():
                if dims(value) and dims(value)[-1] not in (None, layer.hidden):
                    raise LabError(
                        f"Node {layer.node.name!r} has {role} of shape {list(dims(value))}, which "
                        f"does not fit its hidden size, {layer.hidden}. Check any shapes that you "
                        "gave. ONNX has no projection (proj_size): write that with plain operators."
                    )

    def find(self, *op_types: str) -> list[ir.Node]:
        return [node for node in self.data_nodes if node.op_type in op_types]

    def branches(self, node: ir.Node) -> list[ir.Graph]:
        """The subgraphs that can run: for an If with a constant condition, only one."""
        if node.op_type == "If" and (condition := self.constant(node.inputs[0])) is not None:
            return [attribute(node, "then_branch" if condition.item() else "else_branch")]
        return subgraphs(node)

    def integers(self, node: ir.Node, name: str, position: int) -> list[int] | None:
        """A setting that older opsets keep in an attribute and newer ones in an input."""
        if name in node.attributes:
            return list(attribute(node, name))
        array = self.constant(input_at(node, position))
        return None if array is None else array.ravel().tolist()

    def slice_bounds(self, node: ir.Node) -> dict[int, slice] | None:
        """What a Slice keeps of each axis that it names, as written."""
        starts, ends = self.integers(node, "starts", 1), self.integers(node, "ends", 2)
        rank = len(dims(node.inputs[0]))
        if starts is None or ends is None or not rank or not self.reads_constants(node):
            return None
        axes = self.integers(node, "axes", 3) or range(len(starts))
        steps = self.integers(node, "steps", 4) or [1] * len(starts)
        return {a % rank: slice(*s) for a, *s in zip(axes, starts, ends, steps, strict=False)}

    def reads_constants(self, node: ir.Node) -> bool:
        """Whether every input after the first is known."""
        return all(value is None or value in self.constants for value in node.inputs[1:])

    def is_copy(self, node: ir.Node) -> bool:
        """Whether the node is an Identity, a Slice that keeps all, or an Expand that adds none."""
        if node.op_type in ("Expand", "Tile"):
            return is_static(node.inputs[0]) and dims(node.inputs[0]) == dims(node.outputs[0])
        if node.op_type != "Slice" or (bounds := self.slice_bounds(node)) is None:
            return node.op_type == "Identity"
        shape = dims(node.inputs[0])
        whole = {axis: range(shape[axis] or 2**31 - 1) for axis in bounds}
        return all(whole[axis][kept] == whole[axis] for axis, kept in bounds.items())

    def original(self, value: ir.Value) -> ir.Value:
        """The value that this one is a plain copy of, or itself."""
        while (node := value.producer()) is not None and self.is_copy(node):
            value = operand(node)
        return value

    def ancestors(self, value: ir.Value, through: frozenset[str] | None = None) -> set[ir.Value]:
        """The data that flows into a value, optionally only through some operators."""
        seen: set[ir.Value] = set()
        queue: list[ir.Value | None] = [value]
        while queue:
            current = queue.pop()
            if current is None or current in seen or current not in self.data:
                continue
            seen.add(current)
            node = current.producer()
            if node is not None and node.op_type == "If":
                position = node.outputs.index(current)
                queue += [branch.outputs[position] for branch in self.branches(node)]
            elif node is not None and (through is None or node.op_type in through):
                queue += node.inputs
        return seen

    def _walk(self, graph: ir.Graph) -> None:
        for node in graph:
            inputs = [value for value in node.inputs if value is not None]
            for value in inputs:
                if not (value.producer() or value.is_graph_input() or value.is_initializer()):
                    raise damaged(f"node {node.name!r} reads {value.name!r}, which nothing makes")
            if node.op_type == "Constant":
                self._store_tensor(node.outputs[0])
            elif branches := self.branches(node):
                self._walk_branches(node, branches)
            else:
                self._infer(node)
                self._classify(node, inputs)
            self.nodes.append(node)

    def _store_tensor(self, value: ir.Value) -> None:
        try:
            tensor = ir.convenience.get_const_tensor(value, propagate_shape_type=True)
            if tensor is not None:
                self.constants[value] = tensor.numpy()
        except (ValueError, TypeError, AssertionError) as error:
            raise damaged(f"tensor {value.name!r} cannot be read ({first_line(error)})") from None

    def _walk_branches(self, node: ir.Node, branches: list[ir.Graph]) -> None:
        for branch in branches:
            self.data.update(branch.inputs)
            self._walk(branch)
        if node.op_type != "If":
            self.data.update(node.outputs)
            return
        for index, value in enumerate(node.outputs):
            results = [branch.outputs[index] for branch in branches]
            value.type = results[0].type or value.type
            if results[0].shape is not None and len({dims(each) for each in results}) == 1:
                value.shape = results[0].shape
            self._inherit([value], [operand(node), *results])
            if len(results) == 1 and results[0] in self.constants:
                self.constants[value] = self.constants[results[0]]

    def _infer(self, node: ir.Node) -> None:
        try:
            inferred = self._inference.output_types(node)
        except onnx.shape_inference.InferenceError as error:
            self.conflicts.append(f"node {node.name!r}: {first_line(error)}")
            return
        for value, (kind, shape) in zip(node.outputs, inferred, strict=True):
            value.type = kind or value.type
            if shape is None:
                continue
            declared = dims(value)
            if not shape.is_static() and len(declared) == len(shape):
                shape = ir.Shape(
                    new if isinstance(new, int) or old is None else old
                    for new, old in zip(shape, declared, strict=True)
                )
            value.shape = shape

    def _inherit(self, outputs: list[ir.Value], inputs: list[ir.Value]) -> None:
        if not self.data.isdisjoint(inputs):
            self.data.update(outputs)
        elif not self.sized.isdisjoint(inputs):
            self.sized.update(outputs)

    def _classify(self, node: ir.Node, inputs: list[ir.Value]) -> None:
        outputs = list(node.outputs)
        if node.op_type in ("Shape", "Size"):
            self._measure(node)
        elif node.op_type.startswith(_RANDOM) or not self.data.isdisjoint(inputs):
            self.data.update(outputs)
        else:
            self._inherit(outputs, inputs)
            self._fold(node, inputs)

    def _measure(self, node: ir.Node) -> None:
        self.sized.add(node.outputs[0])
        shape = np.array([_DYNAMIC if n is None else n for n in dims(node.inputs[0])], np.int64)
        if node.op_type == "Size" and is_static(node.inputs[0]):
            self._store(node.outputs[0], np.array(shape.prod()))
        elif node.op_type == "Shape" and operand(node).shape is not None:
            self._store(node.outputs[0], shape[attribute(node, "start") : attribute(node, "end")])

    def _fold(self, node: ir.Node, inputs: list[ir.Value]) -> None:
        known = {value: self.constants[value] for value in inputs if value in self.constants}
        if node.op_type in MOVES:
            moved = inputs if node.op_type == "Concat" else inputs[:1]
            known |= {v: self._shape_parts[v] for v in moved if v in self._shape_parts}
        if node.op_type in _NEVER_FOLDED or not all(value in known for value in inputs):
            return
        if math.prod(sizes(node.outputs[0])) <= _MAX_FOLDED_VALUES:
            results = self._inference.evaluate(node, known) or []
            for value, result in zip(node.outputs, results, strict=False):
                self._store(value, result.astype(value.dtype.numpy()) if value.dtype else result)

    def _store(self, value: ir.Value, array: Array) -> None:
        value.shape = ir.Shape(array.shape)
        if value in self.sized and (array.dtype == bool or (array == _DYNAMIC).any()):
            if array.dtype != bool:  # a Cast to bool has lost track of the dynamic sizes
                self._shape_parts[value] = array
        else:
            self.sized.discard(value)
            self.constants[value] = array
