"""What the verbs return. Each shows itself as text in a terminal and as HTML in a notebook."""

from dataclasses import dataclass, field
from typing import Any

import onnx

from .graph.feeds import Feed
from .graph.states import State
from .render import Shown


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str  # "error" or "warning"
    node: str | None  # the first of `nodes`
    message: str
    vendor_message: str | None  # predicted, never observed
    evidence: str  # the grade
    help: str
    nodes: list[str]
    version: str
    source: str
    stage: str
    lesson: str


@dataclass(frozen=True, repr=False)
class Report(Shown):
    target: str
    verdict: str  # "accepted", "rejected" or "unknown"
    findings: list[Finding]
    notes: list[str] = field(default_factory=list)
    cost: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, repr=False, eq=False)
class Repair(Shown):
    model: onnx.ModelProto
    steps: list[str]
    report: Report
    max_abs_error: float
    states: list[State]
    checked_on: str


@dataclass(frozen=True, repr=False)
class Match(Shown):
    code: str
    target: str
    message: str
    help: str
    possible: bool  # the text is one that other programs print too
    vendor_message: str | None
    evidence: str
    lesson: str


class Matches(Shown, list[Match]):
    """A list of matches, the likeliest first."""


@dataclass(frozen=True, repr=False, eq=False)
class Run(Shown):
    runner: str
    outputs: Feed
    cost: dict[str, Any]
