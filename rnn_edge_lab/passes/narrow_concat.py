"""Concat of 30 parts  ->  5 Concats of 6 parts, and a Concat of those."""

import onnx_ir as ir

from ..graph.values import attribute, is_static, sizes
from .rewrite import Declined, Rewrite


class NarrowConcat(Rewrite):
    summary = "Joined the inputs of a wide Concat in groups."

    def rewrite(self, node: ir.Node) -> None:
        parts = [part for part in node.inputs if part is not None]
        if len(parts) < 3 or not all(map(is_static, parts)):
            raise Declined("it has two inputs only, or one whose size is known only at run time.")
        shapes = [sizes(part) for part in parts]
        axis = attribute(node, "axis") % len(shapes[0])
        self.build.replace(node.outputs[0], self.build.concat_in_groups(parts, shapes, axis))
