"""Exercises in saying what a target will do. The expected answers come from trying it."""

from collections.abc import Mapping
from typing import Any

import onnx
import torch
from torch import nn

from ..check import check
from ..errors import Refused, unknown_name
from ..export import export
from ..fix import fix
from ..results import Report
from .exercise import Wrong, exercise, tried
from .models import Classifier, Relay, Wired


def _judge_table(
    answer: Any, truths: Mapping[str, tuple[Any, str]], allowed: tuple[Any, ...]
) -> None:
    """`truths` has each model's real outcome, and the reason for it."""
    if not isinstance(answer, Mapping) or set(answer) != set(truths):
        raise Wrong(f"Answer with a dict that has the keys {', '.join(truths)}.")
    for name, (truth, reason) in truths.items():
        if tried(answer[name]) not in allowed:
            raise Wrong(f"{name} should be one of {', '.join(map(repr, allowed))}.")
        if answer[name] != truth:
            raise Wrong(f"Look at {name} again. {reason}")


def _judge_verdicts(answer: Any, target: str, models: Mapping[str, onnx.ModelProto]) -> None:
    reports = {name: check(model, target) for name, model in models.items()}
    truths = {name: (report.verdict, _reason(report)) for name, report in reports.items()}
    _judge_table(answer, truths, ("accepted", "rejected", "unknown"))


def _reason(report: Report) -> str:
    if not report.findings:
        return "No known rule objects."
    mild = "It has only a warning, which stops nothing. " * (report.verdict == "accepted")
    return mild + report.findings[0].message


def _classifier(kind: Any, steps: int, **settings: Any) -> onnx.ModelProto:
    return export(Classifier(kind(3, 4, batch_first=True, **settings)), torch.randn(1, steps, 3))


@exercise(
    (1, 1),
    "The crash needs one LSTM's final state to reach another LSTM's input.",
    "`num_layers=2` also makes two LSTM nodes. Which of its outputs does the first pass on?",
    "A Relu between the two layers changes the numbers, but not where they come from.",
)
def predict_st(answer: Any) -> str:
    x, second = torch.randn(1, 5, 3), nn.LSTM(4, 4).requires_grad_(False)
    chained = Wired(nn.LSTM(3, 4, batch_first=True), lambda _, state: second(state[0].relu())[0])
    to_output = Wired(nn.LSTM(3, 4, batch_first=True), lambda _, state: state[0] * 2)
    models = {"A": _classifier(nn.LSTM, 5, num_layers=2), "B": export(chained, x)}
    _judge_verdicts(answer, "st-cpu", models | {"C": export(to_output, x)})
    return "C gets a warning: the manual is against it, but no failure is on record."


@exercise(
    (4, 1),
    "The step limit counts blocks: steps times directions.",
    "The limit is 16 blocks, and it is known for LSTM only.",
    "A plain nn.RNN of 24 steps is the one recurrent model on record as compiled.",
)
def predict_hailo(answer: Any) -> str:
    models = {
        "A": _classifier(nn.LSTM, 12),
        "B": _classifier(nn.LSTM, 12, bidirectional=True),
        "C": _classifier(nn.RNN, 24),
        "D": fix(_classifier(nn.LSTM, 24), "portable").model,
    }
    _judge_verdicts(answer, "hailo-8", models)
    return "D has no known error and no known success, which is what `unknown` is for."


def _relay() -> onnx.ModelProto:
    return export(
        Relay(), (torch.randn(3, 1, 4), torch.randn(1, 1, 4), torch.randn(1, 1, 4)), opset=11
    )


@exercise(
    (5, 1),
    "Click each LSTM node and read its inputs in the side panel.",
    "Starting from another layer's state is harmless by itself.",
    "Look for the node whose X and initial_h have the same name.",
    given=_relay,
)
def guilty_node(answer: Any) -> str:
    model = _relay()
    nodes = {node.name: node for node in model.graph.node}
    if not isinstance(answer, str) or answer.strip() not in nodes:
        raise Wrong(str(unknown_name("node", answer, sorted(nodes))))
    node = nodes[answer.strip()]
    if node.op_type != "LSTM":
        raise Wrong(f"That is a {node.op_type}. The shapes in the message are an LSTM's.")
    if node.name != check(model, "openvino-2020.4-cpu").findings[0].node:
        raise Wrong(f"Its X is `{node.input[0]}`, and its state is other tensors. It is innocent.")
    return "One tensor enters it twice, as X and as initial_h."


@exercise(
    (7, 1),
    "Ask of each: can the output for step t be given before step t + 1 has arrived?",
    "A step model keeps only the layers' state. It has no buffer of earlier outputs.",
    "A softmax over dim=2 works within one step. dim=1 is time.",
)
def which_stream(answer: Any) -> str:
    ends = {
        "A": lambda out, _: out.softmax(dim=2),
        "B": lambda out, _: out.mean(dim=1),
        "C": lambda out, _: out[:, -1],
        "D": lambda out, _: out[:, -1],
    }
    truths = {}
    for name, end in ends.items():
        module = Wired(nn.GRU(3, 4, batch_first=True, bidirectional=name == "D"), end)
        try:
            fix(export(module, torch.randn(1, 6, 3)), "portable", stream=True)
            truths[name] = (True, "Nothing but the forward layer looks across time.")
        except Refused as refusal:
            truths[name] = (False, str(refusal))
    _judge_table(answer, truths, (True, False))
    return "B could stream if the host kept a running mean; the graph alone cannot."
