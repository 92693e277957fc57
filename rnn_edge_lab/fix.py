"""Make the smallest change that a target needs, and check that the numbers stayed the same."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import onnx_ir as ir

from .check import objections, report_on
from .errors import LabError, Refused
from .graph.analysis import Analysis
from .graph.build import Builder
from .graph.load import Model, opened, to_ir
from .graph.opset import lower_opset
from .graph.states import stream_of
from .graph.values import dims, name_of
from .passes.fold import fold
from .passes.indices import count_from_start
from .passes.last_step import read_last_step
from .passes.one_minus import remove_one_minus
from .passes.pin import Shapes, choose_shapes, fix_values, pin
from .passes.reshapes import drop_allowzero
from .passes.separate import separate_inputs
from .passes.splits import split_to_slices
from .passes.stream import make_step_model, require_layers
from .passes.time_first import put_time_first
from .passes.unroll import unroll
from .results import Repair
from .runners.ort import NEWEST_OPSET
from .targets import Target, TargetName, load_target
from .verify import STREAM_STEPS, Original

# The repairs that rules name, in an order in which none undoes an earlier one.
_PASSES: dict[str, Callable[[Analysis, Builder, Sequence[ir.Node]], str | None]] = {
    "unroll": unroll,
    "time-first": put_time_first,
    "last-step": read_last_step,
    "separate": separate_inputs,
    "indices": count_from_start,
    "one-minus": remove_one_minus,
    "slices": split_to_slices,
    "allowzero": drop_allowzero,
}


def fix(
    model: Model,
    target: TargetName,
    shapes: Shapes | None = None,
    values: Mapping[str, Any] | None = None,
    stream: bool = False,
    *,
    samples: Any = None,
    tolerance: float | None = None,
) -> Repair:
    """Repair a model for a target, or raise LabError if its numbers would change.

    `shapes` sizes dynamic inputs and `values` turns inputs into constants, both by name. With
    `stream` the result takes one time step per call. It is checked on `samples`, or else on
    random inputs, and may differ by `tolerance` (default 1e-4, scaled up for outputs above 1).
    """
    tool = load_target(target)
    if not all(isinstance(each, Mapping) for each in (shapes or {}, values or {})):
        raise LabError('shapes and values are dicts by input name, such as {"x": (1, 30, 14)}.')
    if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < math.inf):
        raise LabError(f"The tolerance {tolerance!r} is not a number of 0 or more. Try 1e-4.")
    with opened(model) as proto:
        stream = stream and not stream_of(proto).states
        editable = to_ir(proto)
        fixed = fix_values(editable, values or {})
        steps = [f"Fixed the input {name!r} to a constant." for name in fixed]
        if stream:
            require_layers(editable.graph.all_nodes())
        unpinned = editable.clone() if stream else editable
        before = {name_of(value): list(dims(value)) for value in editable.graph.inputs}
        chosen = choose_shapes(editable, shapes or {}, STREAM_STEPS if stream else None)
        if changed := [
            f"{name} to {shape}" for name, shape in chosen.items() if shape != before[name]
        ]:
            steps.append("Pinned the dynamic sizes." if stream else f"Pinned {', '.join(changed)}.")
        graph = pin(editable, chosen)
        graph.require_sound_layers()
        if stream and graph.conflicts and changed:
            raise Refused(
                f"The model cannot stream: at {dict(chosen)} its shapes do not fit "
                f"({graph.conflicts[0]}). If it takes one length only, leave out --stream."
            )
        original = Original(proto, graph, fixed, samples)
        if steps or stream or _wanted(graph, tool):
            graph = _folded(graph, steps)
        if stream:
            original.keep_window(graph)
            count = len(make_step_model(graph, unpinned).states)
            steps.append(f"Made it take one step per call, with {count} state tensor(s) carried.")
            graph = _folded(Analysis(editable))
        graph = _repaired(graph, tool, steps)
        repaired = ir.to_proto(editable) if steps else proto
        error, checked_on = original.compare(repaired, tolerance)
        states = stream_of(repaired).states
        return Repair(repaired, steps, report_on(graph, tool), error, states, checked_on)


def _wanted(graph: Analysis, target: Target) -> dict[str, dict[Any, bool]]:
    """For each repair, the nodes that need it, and whether more than a warning is at stake."""
    wanted: dict[str, dict[Any, bool]] = {}
    for use, hit in objections(graph, target):
        if repair := hit.repair or use.rule.repair:
            nodes = wanted.setdefault(repair, {})
            nodes[hit.where] = nodes.get(hit.where, False) or use.effect != "warning"
    return wanted


def _folded(graph: Analysis, steps: list[str] | None = None) -> Analysis:
    removed = fold(graph)
    if removed and steps is not None:
        steps.append(f"Folded {removed} node{'s' * (removed > 1)} into constants.")
    return Analysis(graph.model) if removed else graph


def _repaired(graph: Analysis, target: Target, steps: list[str]) -> Analysis:
    model, wanted = graph.model, _wanted(graph, target)
    for name, rewrite in _PASSES.items():
        if name not in wanted:
            continue
        nodes = [node for node in graph.nodes if node in wanted[name]]
        try:
            step = rewrite(graph, Builder(model, target.cut_with == "Split"), nodes)
        except LabError:
            if any(wanted[name].values()):
                raise
            continue  # the warning stays in the report
        if step:
            steps.append(step)
            graph = _folded(Analysis(model))
            wanted = _wanted(graph, target)
    opsets = [NEWEST_OPSET] if steps else []
    if "opset" in wanted and target.opset:
        # Clip and Pad had already moved their settings to inputs in opset 11.
        older = any(node and node.op_type in ("Clip", "Pad") for node in wanted["opset"])
        opsets = [10] * older + [target.opset, *opsets]
    for opset in opsets:
        if step := lower_opset(graph, opset):
            steps.append(step)
            return Analysis(model)
    return graph
