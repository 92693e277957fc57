"""A layer with layout=1  ->  Transpose, the same layer with layout=0, Transpose.

onnxruntime and some compilers only know the time-first layout.
"""

import onnx_ir as ir

from .build import Builder
from .recurrent import Recurrent
from .values import is_used

_SWAP = [1, 0, 2]


def make_time_first(build: Builder, layer: Recurrent) -> None:
    node = layer.node
    build.before(node)
    inputs = [
        build.op("Transpose", value, perm=_SWAP) if value and index in (0, 5, 6) else value
        for index, value in enumerate(node.inputs)
    ]
    results = [ir.Value(name=build.fresh(f"{node.name}_out")) for _ in node.outputs]
    settings = {name: attr for name, attr in node.attributes.items() if name != "layout"}
    node.prepend(ir.node(layer.op, inputs, settings, outputs=results, name=node.name))
    for old, new, order in zip(node.outputs, results, ([2, 0, 1, 3], _SWAP, _SWAP), strict=False):
        if is_used(old):
            build.replace(old, build.op("Transpose", new, perm=order))
    assert node.graph is not None
    node.graph.remove(node, safe=True)
