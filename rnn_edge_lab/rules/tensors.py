"""Rules about the shapes, types and sizes of tensors."""

from ..graph.analysis import Analysis
from ..graph.axes import dynamic_axes, probed_roles
from ..graph.memory import largest_activation_bytes, weight_bytes
from ..graph.values import dims, name_of, shape_text
from .rule import Hit, Hits, Settings, rule


@rule(
    "Export with fixed sizes. `fix` sets a batch to 1; give any other size with --shape.",
    "02-neural-art",
    repair="fold",
    facts="axis",
)
def dynamic_shape(graph: Analysis, _: Settings) -> Hits:
    """The tool plans all memory when it compiles, so it must know every size."""
    open_axes = dynamic_axes(graph.model)
    roles = probed_roles(graph.model) if open_axes and graph.layers else {}
    for value in graph.inputs:
        kinds = {
            roles.get((name, axis), "other" if axis else "batch")
            for name, axis in open_axes
            if name == name_of(value)
        }
        if kinds or value.shape is None:
            found = f"Input {value.name!r} is {shape_text(value)}."
            yield Hit(value, found, axis="batch" if kinds == {"batch"} else "other")
    for node in graph.find("NonZero", "Unique", "Compress", "NonMaxSuppression"):
        yield Hit(node, f"The data decides the shape of {node.op_type}'s result.", axis="other")


@rule("Reshape in the module, so that the tensor has fewer axes.", facts="place", needs="limit")
def too_many_axes(graph: Analysis, settings: Settings) -> Hits:
    """The tool's tensors have a fixed number of axes at most."""
    made = [value for node in graph.data_nodes for value in node.outputs]
    for value in (*graph.inputs, *made):
        if len(dims(value)) > settings.limit:
            found = f"{value.name!r} is {shape_text(value)}; the limit is {settings.limit} axes."
            edge = value.is_graph_input() or value.is_graph_output()
            yield Hit(value.producer() or value, found, place="edge" if edge else "inside")


@rule("Use a smaller input, or one step per call with `fix --stream`.", needs="limit")
def axis_too_long(graph: Analysis, settings: Settings) -> Hits:
    """The tool limits the length of each axis of an input or output."""
    for value in (*graph.inputs, *graph.model.graph.outputs):
        if any((size or 0) > settings.limit for size in dims(value)):
            found = f"{value.name!r} is {shape_text(value)}; the limit is {settings.limit:,}."
            yield Hit(value.producer() or value, found)


@rule("Convert the module with module.float() and export it again.", facts="type")
def element_type(graph: Analysis, _: Settings) -> Hits:
    """The target does not compute with numbers of this type."""
    for node in graph.data_nodes:
        if (kind := node.outputs[0].dtype) is not None:
            yield Hit(node, f"The result is {kind.name.lower()}.", type=kind.name.lower())


@rule("Use fewer units or layers, or quantise the weights.", "09-capstone", needs="limit")
def too_much_memory(graph: Analysis, settings: Settings) -> Hits:
    """The weights and the working memory do not fit the target's own memory."""
    if (needed := weight_bytes(graph) + largest_activation_bytes(graph)) > settings.limit:
        yield Hit(None, f"The model needs at least {needed:,} bytes; it has {settings.limit:,}.")
