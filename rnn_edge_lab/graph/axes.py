"""Tell an input's batch axis from its time axis by where each one arrives, not by its name."""

from collections.abc import Iterator, Mapping, Sequence

import onnx_ir as ir

from .analysis import Analysis
from .follow import Axis, follow
from .values import dims, name_of, set_input_shapes, sizes

Trail = dict[ir.Value, Axis]  # the values that carry one axis, and where
Roles = dict[tuple[str, int], str]  # (input name, axis) -> "batch" or "time"

_PROBE_SIZES = (7, 1)  # 7 is easy to follow through a Reshape; some graphs only fit 1


def trail_from(
    graph: Analysis, starts: Mapping[ir.Value, int], stop_at: Sequence[ir.Node] = ()
) -> Trail:
    trail = {value: Axis(index, sizes(value)[index]) for value, index in starts.items()}
    for node in graph.data_nodes:
        if node in stop_at:
            continue
        if node.op_type == "If":
            for branch in graph.branches(node):
                pairs = zip(node.outputs, branch.outputs, strict=True)
                trail |= {outer: trail[inner] for outer, inner in pairs if inner in trail}
            continue
        for position, value in enumerate(node.inputs):
            if value in trail and trail[value].place < len(sizes(value)):
                axes = follow(graph, node, position, trail[value]).outputs
                for output, axis in zip(node.outputs, axes, strict=False):
                    if axis is not None:
                        trail.setdefault(output, axis)
    return trail


def input_roles(graph: Analysis) -> Roles:
    """The role of each input axis at the first layer that it reaches. Shapes must be static."""
    trails = {
        (name_of(value), index): trail_from(graph, {value: index})
        for value in graph.inputs
        for index in range(len(dims(value)))
    }
    roles = {key: role for key, t in trails.items() if (role := next(_arrivals(graph, t), None))}
    for key, trail in trails.items():  # an input that joins after the layers, such as a mask
        for known, role in list(roles.items()):
            if key not in roles and key[0] != known[0] and trail.items() & trails[known].items():
                roles[key] = role
    return roles


def probed_roles(model: ir.Model, shapes: Mapping[str, Sequence[int]] | None = None) -> Roles:
    """The same for a model with dynamic axes, found on a copy in which they have sizes."""
    roles: Roles = {}
    for size in _PROBE_SIZES:
        probe = model.clone()
        filled = {name_of(v): [n or size for n in dims(v)] for v in probe.graph.inputs}
        set_input_shapes(probe, {**filled, **(shapes or {})})
        roles = input_roles(Analysis(probe)) | roles
        if all(key in roles for key in dynamic_axes(model)):
            break
    return roles


def dynamic_axes(model: ir.Model) -> list[tuple[str, int]]:
    return [
        (name_of(value), index)
        for value in model.graph.inputs
        for index, size in enumerate(dims(value))
        if size is None
    ]


def axes_with_role(graph: Analysis, role: str) -> dict[ir.Value, int]:
    roles = input_roles(graph)
    found: dict[ir.Value, int] = {}
    for value in graph.inputs:
        for index in range(len(dims(value))):
            if roles.get((name_of(value), index)) == role:
                found.setdefault(value, index)
    return found


def _arrivals(graph: Analysis, trail: Trail) -> Iterator[str]:
    for layer in graph.layers:
        for value in (layer.x, layer.initial_h, layer.initial_c):
            if value in trail and trail[value].place == layer.batch_axis:
                yield "batch"
        if layer.sequence_lens in trail:
            yield "batch"
        if layer.x in trail and trail[layer.x].place == layer.time_axis:
            yield "time"
