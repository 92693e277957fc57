"""A layer with layout=1  ->  the time-first layer between two Transposes."""

from collections.abc import Sequence

import onnx_ir as ir

from ..graph.analysis import Analysis
from ..graph.build import Builder
from ..graph.layout import make_time_first
from ..graph.recurrent import Recurrent


def put_time_first(graph: Analysis, build: Builder, nodes: Sequence[ir.Node]) -> str:
    for node in nodes:
        make_time_first(build, Recurrent(node))
    return "Changed layout=1 to the time-first layout."
