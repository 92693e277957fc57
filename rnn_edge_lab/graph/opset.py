"""Unsqueeze(x, axes) at opset 13  ->  Unsqueeze(x, axes=[0]) at opset 11, and likewise for all.

ONNX's own converter lacks many of the downward steps. Most only move a constant input back
into an attribute, which the two versions' schemas are enough to tell.
"""

from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes.common import RemoveUnusedNodesPass

from .analysis import Analysis
from .values import attribute, dims, sizes

_RENAMED = {"constant_value": "value"}
# These changed their meaning, not only their form.
_REDEFINED = {"Resize", "GridSample", "RoiAlign", "GroupNormalization", "DFT"}


def lower_opset(graph: Analysis, opset: int) -> str | None:
    """Does nothing, and returns None, if some node has no older form."""
    if graph.opset <= opset:
        return None
    nodes = [node for node in graph.nodes if not node.domain]
    forms = [_older_form(graph, node, opset) for node in nodes]
    if None in forms:
        return None
    for node, form in zip(nodes, forms, strict=True):
        assert form is not None
        inputs, settings = form
        node.resize_inputs(inputs)
        node.attributes.clear()
        node.attributes.update({a.name: a for a in ir.convenience.convert_attributes(settings)})
        node.version = None
    RemoveUnusedNodesPass()(graph.model)
    graph.model.opset_imports[""] = opset
    oldest = onnx.helper.find_min_ir_version_for([onnx.helper.make_opsetid("", opset)])
    graph.model.ir_version = max(oldest, 4)
    return f"Lowered the opset from {graph.opset} to {opset}."


def _older_form(graph: Analysis, node: ir.Node, opset: int) -> tuple[int, dict[str, Any]] | None:
    """How many inputs the node keeps, and its attributes."""
    op = node.op_type
    if not onnx.defs.has(op, opset):
        return None
    new, old = onnx.defs.get_schema(op, graph.opset), onnx.defs.get_schema(op, opset)
    settings: dict[str, Any] = dict(node.attributes)
    if new.since_version == old.since_version:
        return len(node.inputs), settings
    if op in _REDEFINED or len(node.inputs) < old.min_input or not _types_fit(node, old):
        return None
    for formal, value in list(zip(new.inputs, node.inputs, strict=False))[old.max_input :]:
        name, array = _RENAMED.get(formal.name, formal.name), graph.constant(value)
        if value is None:
            continue
        if array is None or name not in old.attributes:
            return None
        listed = old.attributes[name].type == onnx.defs.OpSchema.AttrType.INTS
        settings[name] = array.ravel().tolist() if listed else float(array.item())
    if op == "Split" and settings.pop("num_outputs", None):
        settings["split"] = [sizes(part)[attribute(node, "axis", 0)] for part in node.outputs]
    if op == "Reshape" and 0 not in sizes(node.outputs[0]):
        settings.pop("allowzero", None)
    if op in ("Softmax", "LogSoftmax", "Hardmax") and opset < 13 <= graph.opset:
        last = len(dims(node.inputs[0])) - 1  # older versions flatten everything after the axis
        if attribute(node, "axis", -1) not in (-1, last):
            return None
        settings["axis"] = last
    for name in settings.keys() & {"axis", "axes"}:  # negative ones came with opset 11
        rank = len(dims(node.outputs[0] if op == "Unsqueeze" else node.inputs[0]))
        axes = np.array(getattr(settings[name], "value", settings[name]))
        settings[name] = np.where(axes < 0, axes + rank, axes).tolist()
    for name in settings.keys() - old.attributes.keys():
        default = new.attributes[name].default_value
        if (
            not default.type
            or attribute(node, name) != ir.serde.deserialize_attribute(default).value
        ):
            return None
        del settings[name]
    return min(len(node.inputs), old.max_input), settings


def _types_fit(node: ir.Node, schema: onnx.defs.OpSchema) -> bool:
    return all(
        value is None
        or value.dtype is None
        or f"tensor({value.dtype.name.lower()})" in formal.types
        for formal, value in zip(schema.inputs, node.inputs, strict=False)
    )
