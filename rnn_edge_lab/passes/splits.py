"""Split  ->  one Slice per part."""

from collections.abc import Sequence

import onnx_ir as ir

from ..graph.analysis import Analysis
from ..graph.build import Builder
from ..graph.values import attribute, is_static, operand, sizes


def split_to_slices(graph: Analysis, build: Builder, nodes: Sequence[ir.Node]) -> str | None:
    known = [node for node in nodes if all(map(is_static, node.outputs))]
    for node in known:
        build.before(node)
        axis, start = attribute(node, "axis", 0) % len(sizes(node.outputs[0])), 0
        for part in node.outputs:
            stop = start + sizes(part)[axis]
            build.replace(part, build.slice(operand(node), {axis: range(start, stop)}))
            start = stop
    return "Replaced Split with Slice." if known else None
