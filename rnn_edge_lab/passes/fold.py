"""Shape(x) -> Gather -> Concat -> Expand(0)  ->  a stored block of zeros.

Everything that is the same on every call is computed now. That includes weights behind Slice
and Concat, and the choice of an If whose condition is known.
"""

import onnx_ir as ir
from onnx_ir.passes import common

from ..graph.analysis import Analysis
from ..graph.build import Builder
from ..graph.values import is_used, name_of, operand


def fold(graph: Analysis) -> int:
    """Returns how many nodes went. The analysis is out of date if any did."""
    model = graph.model
    before = sum(1 for _ in model.graph.all_nodes())
    build = Builder(model)
    copies = {node for node in graph.nodes if graph.is_copy(node)}
    choices = {
        n: b[0] for n in graph.nodes if n.op_type == "If" and len(b := graph.branches(n)) == 1
    }
    for node in graph.nodes:
        build.before(node)
        if node in choices:
            _inline(build, node, choices[node])
        elif all(value in graph.constants for value in node.outputs):
            build.prefix = ""
            for value in filter(is_used, node.outputs):
                if node.op_type == "Identity" and value.is_graph_output():
                    continue  # as folded as an output can be
                name = name_of(value)
                build.replace(value, build.constant(graph.constants[value], name))
        elif node in copies and not node.outputs[0].is_graph_output():
            build.replace(node.outputs[0], operand(node))
    common.RemoveUnusedNodesPass()(model)
    if choices:  # two branches may have used the same names
        common.NameFixPass()(model)
    return before - sum(1 for _ in model.graph.all_nodes())


def _inline(build: Builder, node: ir.Node, branch: ir.Graph) -> None:
    inner, results = list(branch), list(branch.outputs)
    branch.outputs.clear()
    branch.remove(inner)
    node.prepend(inner)
    for old, new in zip(node.outputs, results, strict=True):
        build.replace(old, new)
    assert node.graph is not None
    node.graph.remove(node, safe=True)
