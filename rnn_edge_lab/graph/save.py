"""Turn an editable graph back into a ModelProto.

onnx_ir searches every node and value for notes to write. An unrolled layer has hundreds of new
nodes with none, and writing those directly is nearly twice as fast.
"""

import copy

import onnx
import onnx_ir as ir


def new_nodes(model: ir.Model) -> set[ir.Node]:
    """Those that a rewrite has made. They have no notes, and their domain is ONNX's own."""
    return model.meta.setdefault("new_nodes", set())


def to_proto(model: ir.Model) -> onnx.ModelProto:
    """The same result as ir.to_proto's."""
    bare = _bare_nodes(model)
    if not bare:
        return ir.to_proto(model)
    proto = ir.to_proto(_without(model, bare))
    others = iter(list(proto.graph.node))
    proto.graph.ClearField("node")
    written = proto.graph.node
    for node in model.graph:
        if node not in bare:
            written.append(next(others))
            continue
        inputs = [value.name if value else "" for value in node.inputs]
        outputs = [value.name for value in node.outputs]
        made = written.add(op_type=node.op_type, name=node.name, input=inputs, output=outputs)
        for name in node.attributes:
            ir.serde.serialize_attribute_into(made.attribute.add(), node.attributes[name])
    return proto


def _bare_nodes(model: ir.Model) -> set[ir.Node]:
    """The new nodes whose results have no type or shape yet."""
    new = new_nodes(model)
    results = (value for node in new for value in node.outputs)
    return new - {v.producer() for v in results if v.type is not None or v.shape is not None}


def _without(model: ir.Model, left_out: set[ir.Node]) -> ir.Model:
    graph, rest = model.graph, copy.copy(model)
    rest.graph = ir.GraphView(  # type: ignore[assignment]
        graph.inputs,
        graph.outputs,
        nodes=[node for node in graph if node not in left_out],
        initializers=list(graph.initializers.values()),
        name=graph.name,
        doc_string=graph.doc_string,
        opset_imports=graph.opset_imports,
        metadata_props=graph.metadata_props,
    )
    return rest
