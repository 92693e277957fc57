"""LSTM(X=h, initial_h=h)  ->  LSTM(X=Reshape(h), initial_h=h).

The Reshape changes nothing, but it survives a converter that would remove an Identity.
"""

from collections.abc import Sequence

import onnx_ir as ir

from ..graph.analysis import Analysis
from ..graph.build import Builder
from ..graph.values import input_at, sizes

_INITIAL_H, _INITIAL_C, _X = 5, 6, 0


def separate_inputs(graph: Analysis, build: Builder, nodes: Sequence[ir.Node]) -> str:
    for node in nodes:
        build.before(node)
        seen = set()
        for index in (_INITIAL_H, _INITIAL_C, _X):
            if (value := input_at(node, index)) is None:
                continue
            if graph.original(value) in seen:
                copy = build.op("Reshape", value, build.integers(sizes(value)))
                node.replace_input_with(index, copy)
            seen.add(graph.original(value))
    return "Added a Reshape so that no tensor enters a layer twice."
