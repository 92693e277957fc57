"""The final state Y_h  ->  the last step of the sequence Y, which holds the same numbers."""

from collections.abc import Sequence

import onnx_ir as ir

from ..graph.analysis import Analysis
from ..graph.build import Builder
from ..graph.recurrent import Recurrent
from ..graph.values import name_of


def read_last_step(graph: Analysis, build: Builder, nodes: Sequence[ir.Node]) -> str:
    for node in nodes:
        layer = Recurrent(node)
        assert layer.y and layer.y_h and layer.steps and node.graph is not None
        order = list(node.graph)
        build.at_end("")
        for following in order[order.index(node) + 1 :][:1]:
            build.before(following)
        build.prefix = f"{node.name}/last_step/"
        last = layer.y
        last.name = name_of(last) or build.fresh(f"{node.name}_Y")
        if layer.steps > 1:
            step = layer.steps - 1 if layer.direction == "forward" else 0
            last = build.slice(last, {layer.time_axis: range(step, step + 1)})
        build.replace(layer.y_h, build.reshape(last, layer.state_shape))
    return "Read the last step of the output sequence instead of the final state."
