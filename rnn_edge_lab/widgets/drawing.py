"""A model as the browser needs it in order to draw it."""

import base64
from collections import Counter
from collections.abc import Mapping
from typing import Any

import onnx

from ..graph.weightless import drawable
from ..results import Report

MAX_QUICK_NODES = 250  # Netron takes seconds beyond this
MAX_BYTES_WITH_WEIGHTS = 4 * 2**20  # for a notebook, which sends the model at every change


def drawing(
    model: onnx.ModelProto, marks: Mapping[str, str], weights: bool | None
) -> dict[str, Any]:
    """`marks` gives the severity by node name. With `weights` None, small models keep theirs."""
    if weights is None:
        weights = model.ByteSize() <= MAX_BYTES_WITH_WEIGHTS
    counts = Counter(node.op_type for node in model.graph.node if node.op_type != "Constant")
    common = ", ".join(f"{count} {op}" for op, count in counts.most_common(8))
    return {
        "graph": base64.b64encode(drawable(model, weights).SerializeToString()).decode(),
        "marks": list(marks.items()),
        "large": counts.total() > MAX_QUICK_NODES,
        "summary": f"{counts.total():,} nodes: {common}{', …' * (len(counts) > 8)}",
    }


def blamed(report: Report) -> dict[str, str]:
    """The severity of each blamed node, worst first."""
    marks: dict[str, str] = {}
    for finding in report.findings:
        for node in finding.nodes:
            marks.setdefault(node, finding.severity)
    return marks
