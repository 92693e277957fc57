"""Reshape(allowzero=1)  ->  Reshape to the same shape, written out."""

from collections.abc import Sequence

import onnx_ir as ir

from ..graph.analysis import Analysis
from ..graph.build import Builder
from ..graph.values import is_static, sizes


def drop_allowzero(graph: Analysis, build: Builder, nodes: Sequence[ir.Node]) -> str | None:
    known = [n for n in nodes if is_static(n.outputs[0]) and 0 not in sizes(n.outputs[0])]
    for node in known:
        build.before(node)
        node.replace_input_with(1, build.integers(sizes(node.outputs[0])))
        del node.attributes["allowzero"]
    return "Removed allowzero from Reshape." if known else None
