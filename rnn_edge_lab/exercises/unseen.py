"""Three failures that no lesson covers. The learner gets a module, its graph and a log."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from ..check import check
from ..export import export
from .exercise import exercise
from .judging import Mistakes, require_accepted, require_same, rewritten
from .models import BearingMonitor, Pedometer, WakeWord
from .rewrites import SIZES


@dataclass(frozen=True)
class Ticket:
    module: nn.Module
    model: onnx.ModelProto
    log: str


@dataclass(frozen=True)
class _Failure:
    kind: Callable[[int, int], nn.Module]
    target: str
    mistakes: Callable[..., Mistakes]
    opset: int = 17

    def _make(self, features: int, hidden: int, steps: int) -> tuple[Any, tuple[Tensor, ...]]:
        state = (torch.randn(1, hidden),) if self.kind is WakeWord else ()
        return self.kind(features, hidden).eval(), (torch.randn(1, steps, features), *state)

    def ticket(self) -> Ticket:
        module, inputs = self._make(4, 8, 10)
        model = export(module, inputs, opset=self.opset)
        log = check(model, self.target).findings[0].vendor_message
        if log is None:  # no tool complains, so the log is the application's own
            scores = [round(score, 3) for score in module.head.bias.tolist()]
            lines = [f"{name}.csv: scores {scores}" for name in ("healthy", "worn", "broken")]
            log = "\n".join(["converted and loaded without errors", *lines])
        return Ticket(module, model, log)

    def judge(self, answer: Any) -> None:
        for sizes in SIZES:
            original, inputs = self._make(*sizes)
            module = rewritten(answer, original, *inputs)
            slips = partial(self.mistakes, original, *inputs)
            require_same(module(*inputs), original(*inputs), slips)
            require_accepted(module, inputs, self.target, opset=self.opset)


def _pedometer_mistakes(original: Pedometer, x: Tensor) -> Mistakes:
    halves = original.wide(original.rnn(x)[0][:, -1]).chunk(2, 1)
    return [("Both factors are the same half.", original.head(half * half)) for half in halves]


def _wake_word_mistakes(original: WakeWord, frames: Tensor, h: Tensor) -> Mistakes:
    return [("Those are the first three frames, not the last.", original(frames[:, :3], h))]


def _monitor_mistakes(original: BearingMonitor, x: Tensor) -> Mistakes:
    return [
        ("That is the first layer's state, not the last's.", original.head(original.rnn(x)[1][0]))
    ]


_FIRST = _Failure(Pedometer, "hailo-8", _pedometer_mistakes)
_SECOND = _Failure(WakeWord, "st-neural-art", _wake_word_mistakes)
_THIRD = _Failure(BearingMonitor, "openvino-2020.4-cpu", _monitor_mistakes, opset=11)


@exercise(
    (9, 2),
    "The LSTM is short and has no state inputs. Look at what comes after it.",
    "In the graph, find two nodes that are joined by two edges.",
    "Take the two halves with slices, as `y[:, :hidden]`, instead of with split.",
    given=_FIRST.ticket,
)
def unseen_pedometer(answer: Any) -> str:
    _FIRST.judge(answer)
    return (
        "The recurrent layer was innocent: two parts of one Split entered the same node. Slices "
        "avoid that, and so does `chunk`, which this export writes as Slice nodes."
    )


@exercise(
    (9, 3),
    "The message is about shapes. Which node's output shape takes any working out?",
    "Click the Slice in Netron and read its starts and ends.",
    "Write both bounds as positions from the start: `frames[:, n - 3 : n]`.",
    given=_SECOND.ticket,
)
def unseen_wake_word(answer: Any) -> str:
    _SECOND.judge(answer)
    return "An open end is exported as the largest int64, which the importer cannot handle."


@exercise(
    (9, 4),
    "Compare the scores in the log with the module's parameters.",
    "The Linear layer must be getting zeros. Look at the node that feeds it.",
    "Index h_n from the start: the last of two layers is number 1.",
    given=_THIRD.ticket,
)
def unseen_bearing_monitor(answer: Any) -> str:
    _THIRD.judge(answer)
    return "The runtime read the index -1 as unsigned and gave zeros. Only the numbers showed it."
