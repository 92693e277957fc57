"""From the controls' settings to everything that the explorer shows. Results are cached."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import onnx

from ..check import check_all
from ..errors import LabError
from ..fix import fix
from ..graph.load import to_ir
from ..graph.values import dims, name_of
from ..render.html import fragment
from ..results import Repair, Report
from ..targets import NAMES
from .drawing import blamed, drawing
from .subjects import Exported, Subject

_Key = tuple[tuple[str, Any], ...]
_CACHED = 64


@dataclass(frozen=True)
class Side:
    """One graph: the export, or its repair."""

    label: str
    model: onnx.ModelProto
    report: Report
    reports: list[Report]
    difference: float | None
    traps: list[Any] = field(default_factory=list)
    repair: Repair | None = None


@dataclass(frozen=True)
class Variant:
    sides: list[Side]
    code: str = ""
    failed: str = ""
    problem: str = ""

    def for_browser(self, weights: bool | None = None) -> dict[str, Any]:
        sides = [
            {"label": f"{side.label}: {side.report.verdict}", "html": fragment("side", side)}
            | drawing(side.model, blamed(side.report), weights)
            for side in self.sides
        ]
        problem = self.problem and fragment("problem", self.failed, self.problem)
        return {"sides": sides, "code": self.code, "problem": problem}


class Variants:
    def __init__(self, subject: Subject, shapes: Any = None, values: Any = None) -> None:
        self.subject, self._shapes, self._values = subject, shapes or {}, values or {}
        self._export = lru_cache(_CACHED)(self._make_export)
        self._variant = lru_cache(4 * _CACHED)(self._make_variant)

    def __call__(self, settings: Mapping[str, Any]) -> Variant:
        """Options that are left out have their defaults."""
        controls = self.subject.controls
        return self._variant(tuple((c.name, settings.get(c.name, c.default)) for c in controls))

    def _make_export(self, key: _Key) -> Exported | LabError:
        try:
            return self.subject.export(dict(key))
        except LabError as error:  # returned, so that a slow failure is cached too
            return error

    def _make_variant(self, key: _Key) -> Variant:
        settings = dict(key)
        exporting = {c.name for c in self.subject.controls if c.group != "Check"}
        exported = self._export(tuple(pair for pair in key if pair[0] in exporting))
        if isinstance(exported, LabError):
            return Variant([], failed="The export failed", problem=str(exported))
        target, stream = settings["target"], settings["repair"] == "stream"
        first = settings.get("start_nodes") == "first input"
        start = [exported.model.graph.input[0].name] if first else None
        code = ["import onnx, torch, rnn_edge_lab as lab", exported.code]
        named = f'"model.onnx", {Path(target).name!r}'
        code.append(f"print(lab.check({named}{f', start_nodes={start}' * first}))")
        sides, problem = [], ""
        try:
            sides.append(_side(exported, None, target, start))
            if settings["repair"] != "none":
                given = {
                    "shapes": self._shapes or _example_shapes(exported),
                    "values": self._values,
                }
                options: dict[str, Any] = {
                    k: v for k, v in (given | {"stream": stream}).items() if v
                }
                arguments = "".join(f", {name}={value!r}" for name, value in options.items())
                code += [
                    f"repair = lab.fix({named}{arguments})",
                    'onnx.save(repair.model, "repaired.onnx")',
                ]
                sides.append(_side(exported, fix(exported.model, target, **options), target, None))
        except LabError as error:
            problem = str(error)
        failed = "No repair" if sides else "The check failed"
        return Variant(sides, "\n".join(filter(None, code)), failed, problem)


def _example_shapes(exported: Exported) -> dict[str, list[int]]:
    """The example's sizes, where `fix` would not choose them by itself."""
    if exported.call is None:
        return {}
    examples = dict(zip(exported.call.inputs, exported.call.reference.examples, strict=True))
    return {
        name: list(examples[name].shape)
        for value in to_ir(exported.model).graph.inputs
        if (name := name_of(value)) in examples
        and None in dims(value)
        and (
            "time" in exported.call.axes
            or [n or 1 for n in dims(value)] != list(examples[name].shape)
        )
    }


def _side(exported: Exported, repair: Repair | None, target: Any, start: list[str] | None) -> Side:
    model = repair.model if repair else exported.model
    targets = list(dict.fromkeys([*NAMES, target]))
    reports = check_all(model, targets, start)
    difference = None
    if exported.call is not None:
        from ..export.traps import difference as difference_from_torch

        with suppress(LabError):  # a file that does not run has a trap that says so
            difference = difference_from_torch(exported.call, model)
    label, traps = ("After", []) if repair else ("Before", exported.traps)
    traps = traps or [trap for trap in exported.traps if trap.option]
    return Side(label, model, reports[targets.index(target)], reports, difference, traps, repair)
