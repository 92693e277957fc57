"""(1 - z) * n  ->  n - z * n. Any other c - x  ->  (x - c) * -1."""

from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from ..graph.analysis import Analysis
from ..graph.build import Builder
from ..graph.values import dtype_of, operand


def remove_one_minus(graph: Analysis, build: Builder, nodes: Sequence[ir.Node]) -> str:
    for node in nodes:
        c, x = sorted((operand(node, 0), operand(node, 1)), key=graph.data.__contains__)
        if node.op_type == "Add" and (negation := x.producer()):  # c + Neg(x)
            x = operand(negation)
        result, number = node.outputs[0], graph.constant(c)
        is_one = number is not None and (number == 1).all() and x.shape == result.shape
        for product, position in result.uses() if is_one else ():
            other = product.inputs[1 - position] if product.op_type == "Mul" else None
            if other is not result and other is not None and not graph.is_constant(other):
                build.before(product)
                scaled = build.op("Mul", x, other)
                build.replace(product.outputs[0], build.op("Sub", other, scaled))
        build.before(node)  # for any reader that is left
        minus_one = build.constant(np.array(-1, dtype_of(c)), "minus_one")
        build.replace(result, build.op("Mul", build.op("Sub", x, c), minus_one))
    return "Rewrote `1 - z` without subtracting from a constant."
