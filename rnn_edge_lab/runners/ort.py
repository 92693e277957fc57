"""onnxruntime on the CPU: the reference for every other number in the lab."""

from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from ..errors import LabError, first_line
from ..graph.analysis import Analysis
from ..graph.build import Builder
from ..graph.feeds import Feed
from ..graph.layout import make_time_first
from ..graph.load import to_ir
from ..graph.opset import lower_opset
from ..graph.recurrent import RECURRENT, Recurrent

NEWEST_OPSET = 28


class OnnxRuntime:
    def __init__(self, model: onnx.ModelProto) -> None:
        import onnxruntime  # here, so that `check` and `explain` start without it

        options = onnxruntime.SessionOptions()
        # Optimisation would hide live dropout, and undo the rounding that fp16 and int8 emulate.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        self.cost: dict[str, Any] = {}
        try:
            self._session = onnxruntime.InferenceSession(
                _loadable(model).SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:  # onnxruntime's errors share no base class
            advice = "Check any shapes that you gave. Otherwise export it again, in float32."
            raise _failure("load the model", error, advice) from None
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, feed: Feed) -> Feed:
        try:
            results = self._session.run(None, feed)
        except Exception as error:
            shapes = {name: list(array.shape) for name, array in feed.items()}
            advice = "Give it the shapes and values that it was made for."
            raise _failure(f"run the model on {shapes}", error, advice) from None
        return dict(zip(self._names, map(np.asarray, results), strict=True))


def _failure(action: str, error: Exception, advice: str) -> LabError:
    if "support double" in str(error):
        advice = "Convert the module with module.float() and export it again."
    return LabError(f"onnxruntime cannot {action}: {first_line(error)}. {advice}")


def _loadable(proto: onnx.ModelProto) -> onnx.ModelProto:
    """The same model without what onnxruntime refuses: layout=1, and ONNX's very latest opset."""
    too_new = any(not each.domain and each.version > NEWEST_OPSET for each in proto.opset_import)
    if not (too_new or _has_batch_first(proto.graph)):
        return proto
    model = to_ir(proto)
    lower_opset(Analysis(model), NEWEST_OPSET)
    build = Builder(model)
    for node in list(model.graph.all_nodes()):
        if node.op_type in RECURRENT and (layer := Recurrent(node)).batch_first:
            make_time_first(build, layer)
    return ir.to_proto(model)


def _has_batch_first(graph: onnx.GraphProto) -> bool:
    return any(
        (a.name == "layout" and a.i == 1) or (a.HasField("g") and _has_batch_first(a.g))
        for node in graph.node
        for a in node.attribute
    )
