"""A window model  ->  a step model whose state goes out and comes back in on every call."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import onnx_ir as ir

from ..errors import Refused
from ..graph.analysis import Analysis
from ..graph.build import Builder
from ..graph.feeds import Feed, random_feed
from ..graph.recurrent import Recurrent, is_layer
from ..graph.states import METADATA_KEY, State, Stream
from ..graph.values import MOVES, RESHAPES, attribute, dtype_of, name_of, operand, origin, sizes
from ..runners.ort import OnnxRuntime
from .any_length import require_any_length
from .timeline import Timeline, cannot_stream


@dataclass(frozen=True)
class _Slot:
    """One state of one layer."""

    layer: Recurrent
    name: str
    position: int  # among the node's inputs
    initial: ir.Value | None
    final: ir.Value


def require_layers(nodes: Iterable[ir.Node]) -> None:
    if not any(map(is_layer, nodes)):
        raise Refused(
            "The model cannot stream: it has no LSTM, GRU or RNN node. If the exporter unrolled "
            "it, export nn.LSTM, nn.GRU or nn.RNN with the TorchScript exporter."
        )


def make_step_model(graph: Analysis, unpinned: ir.Model) -> Stream:
    """The graph must be static and folded. `unpinned` is a spare copy from before that."""
    model = graph.model
    require_layers(graph.nodes)
    for layer in graph.layers:
        if layer.node.graph is not model.graph:
            raise cannot_stream(layer.node, "is inside an If or a Loop that --value has not fixed")
    try:
        timeline = Timeline(graph)
    except Refused:
        if (states := _states_of_a_step_model(graph)) is None:
            raise
        stream = Stream(states)
    else:
        require_any_length(timeline, unpinned)
        time_axes, nodes = timeline.time_axes(), [layer.node for layer in timeline.layers]
        timeline.resize(1)
        stream = Stream(_carry_states(Analysis(model), nodes), time_axes)
    model.metadata_props[METADATA_KEY] = stream.to_json()
    return stream


def _states_of_a_step_model(graph: Analysis) -> list[State] | None:
    """The state pairs, if the model's author already passes them in and out."""
    single = [layer for layer in graph.layers if layer.steps == 1]
    if not single or any(layer.direction != "forward" for layer in single):
        return None
    sources = {output: graph.ancestors(output, MOVES) for output in graph.model.graph.outputs}
    # Each state of a layer, then other buffers, such as a convolution's past frames.
    links = [
        (graph.ancestors(start, MOVES) if start else set(), end)
        for layer in single
        for start, end in zip(layer.initial_states.values(), (layer.y_h, layer.y_c), strict=False)
    ]
    pairs: dict[ir.Value, ir.Value] = {}
    for starts, end in [*links, *(({value}, value) for value in graph.inputs)]:
        for value, output in product(graph.inputs, sources):
            free = value not in pairs and output not in pairs.values()
            if (
                free
                and value in starts
                and end in sources[output]
                and sizes(value) == sizes(output)
            ):
                pairs[value] = output
    if any(starts.isdisjoint(pairs) for starts, _ in links):
        return None
    return [_zero_state(value, output) for value, output in pairs.items()]


def _zero_state(value: ir.Value, output: ir.Value) -> State:
    return State(name_of(value), name_of(output), np.zeros(sizes(value), dtype_of(value)))


def _carry_states(graph: Analysis, nodes: Sequence[ir.Node]) -> list[State]:
    build = Builder(graph.model)
    slots = [slot for i, node in enumerate(nodes) for slot in _slots(build, Recurrent(node), i)]
    by_input: dict[ir.Value, list[_Slot]] = {}
    stored = {}
    for slot in slots:
        if slot.initial is None or slot.initial in graph.constants:
            stored[slot.final] = slot
            continue
        flow = graph.ancestors(slot.initial)
        inputs = [value for value in graph.inputs if value in flow]
        if len(inputs) != 1 or any((n := v.producer()) and n.op_type not in MOVES for v in flow):
            raise cannot_stream(slot.layer.node, "starts from a state that the graph computes")
        by_input.setdefault(inputs[0], []).append(slot)
    states = [_pair_with_output(graph, build, value, group) for value, group in by_input.items()]
    for output in list(graph.model.graph.outputs):  # hn and cn keep their names
        parts = _stacked_parts(output)
        if len(set(parts)) == len(parts) and all(part in stored for part in parts):
            states.append(_add_input(graph, build, [stored.pop(part) for part in parts], output))
    for slot in stored.values():
        output = _add_output(graph, build, slot.final, f"{slot.name}_out", slot.layer.state_shape)
        states.append(_add_input(graph, build, [slot], output))
    return states


def _slots(build: Builder, layer: Recurrent, number: int) -> list[_Slot]:
    node = layer.node
    node.resize_inputs(max(len(node.inputs), 5 + len(layer.initial_states)))
    node.resize_outputs(1 + len(layer.initial_states))
    slots = []
    for index, (kind, initial) in enumerate(layer.initial_states.items()):
        final = node.outputs[1 + index]
        final.name = final.name or build.fresh(f"{node.name}_final_{kind}")
        final.type = operand(node).type
        slots.append(_Slot(layer, f"{kind}{number}", 5 + index, initial, final))
    return slots


def _stacked_parts(output: ir.Value) -> list[ir.Value]:
    value = origin(output, RESHAPES)
    node = value.producer()
    if node is None or node.op_type != "Concat" or attribute(node, "axis") != 0:
        return [value]
    return [origin(operand(node, index), RESHAPES) for index in range(len(node.inputs))]


def _add_output(
    graph: Analysis, build: Builder, value: ir.Value, name: str, shape: Sequence[int]
) -> ir.Value:
    build.at_end(f"{name}/")
    if value.is_graph_output():
        value = build.op("Identity", value)
    value.name, value.shape = build.fresh(name), ir.Shape(shape)
    graph.model.graph.outputs.append(value)
    return value


def _add_input(graph: Analysis, build: Builder, slots: list[_Slot], output: ir.Value) -> State:
    """A new input, shaped like `output`, in place of the constant states of these slots."""
    name = (
        slots[0].name
        if output is slots[0].final and output.name == f"{slots[0].name}_out"
        else output.name
    )
    dtype, shape = dtype_of(slots[0].layer.w), sizes(output)
    value = ir.val(build.fresh(f"{name}_in"), ir.DataType.from_numpy(dtype), shape)
    graph.model.graph.inputs.append(value)
    output.type = value.type
    initial, start = [], 0
    for slot in slots:
        given = graph.constant(slot.initial)
        initial.append(np.zeros(slot.layer.state_shape, dtype) if given is None else given)
        build.before(slot.layer.node)
        part, stop = value, start + initial[-1].size
        if len(slots) > 1:
            part = build.slice(
                build.reshape(value, (1, int(np.prod(shape)))), {1: range(start, stop)}
            )
        part = build.reshape(part, slot.layer.state_shape)
        slot.layer.node.replace_input_with(slot.position, part)
        start = stop
    return State(name_of(value), name_of(output), np.concatenate(initial, None).reshape(shape))


def _pair_with_output(
    graph: Analysis, build: Builder, value: ir.Value, slots: list[_Slot]
) -> State:
    """Find or build the output that is this state input, one step later.

    Models pack their states in many ways. Feeding 0, 1, 2, ... shows where each number goes.
    """
    shape, size = sizes(value), int(np.prod(sizes(value)))
    starts = [name_of(operand(slot.layer.node, slot.position)) for slot in slots]
    finals = [name_of(slot.final) for slot in slots]
    feed = random_feed(graph.inputs, seed=0)
    counting = {name_of(value): np.arange(size, dtype=dtype_of(value)).reshape(shape)}
    numbered, seen = _observe(graph, starts + finals, [feed | counting, feed])
    order = sorted(range(len(slots)), key=lambda index: numbered[starts[index]].min())
    places = np.concatenate([numbered[starts[index]] for index in order], None)
    if sorted(places) != list(range(size)):
        raise cannot_stream(slots[0].layer.node, f"uses only part of {value.name!r}, or shares it")
    back = np.argsort(places)
    expected = np.concatenate([seen[finals[index]] for index in order], None)[back].reshape(shape)
    matches = [o for o in graph.model.graph.outputs if np.array_equal(seen[name_of(o)], expected)]
    if matches:  # at one step the sequence output equals the final state; prefer the state
        states = [o for o in matches if slots[0].final in graph.ancestors(o, MOVES)]
        return _zero_state(value, (states or matches)[0])
    build.at_end(f"{value.name}_out/")
    packed = build.concat(
        [build.reshape(slots[i].final, (1, seen[finals[i]].size)) for i in order], 1
    )
    if (back != np.arange(size)).any():
        packed = build.op("Gather", packed, build.integers(back.tolist()), axis=1)
    output = _add_output(graph, build, build.reshape(packed, shape), f"{value.name}_out", shape)
    output.type = value.type
    return _zero_state(value, output)


def _observe(graph: Analysis, names: list[str], feeds: list[Feed]) -> list[Feed]:
    proto = ir.to_proto(graph.model)
    for name in set(names) - {output.name for output in proto.graph.output}:
        proto.graph.output.add(name=name)
    return list(map(OnnxRuntime(proto), feeds))
