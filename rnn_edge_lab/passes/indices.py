"""x[:, -1]  ->  x[:, 29], and x[:, -1:]  ->  x[:, 29:30]."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ..graph.analysis import Analysis
from ..graph.build import Builder
from ..graph.values import attribute, is_static, operand, sizes


def count_from_start(graph: Analysis, build: Builder, nodes: Sequence[ir.Node]) -> str | None:
    changed = False
    for node in nodes:
        if not is_static(node.inputs[0]):
            continue
        build.before(node)
        shape = sizes(node.inputs[0])
        if node.op_type == "Gather":
            indices = graph.constants[operand(node, 1)]
            positive = np.where(indices < 0, indices + shape[attribute(node, "axis", 0)], indices)
            node.replace_input_with(1, build.constant(positive.astype(indices.dtype), "index"))
            changed = True
            continue
        kept = {a: range(shape[a])[s] for a, s in (graph.slice_bounds(node) or {}).items()}
        if all(each.stop >= 0 for each in kept.values()):  # a full reversal has no such form
            build.replace(node.outputs[0], build.slice(operand(node), kept))
            changed = True
    return "Wrote indices and slice bounds as positions from the start." if changed else None
