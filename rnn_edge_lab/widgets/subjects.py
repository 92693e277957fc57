"""What an explorer can show: a forum case, the user's torch module, or an ONNX file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import onnx

from .. import cases
from ..errors import unknown_name
from ..export.options import Options
from ..graph.load import Model, opened
from ..targets import load_target
from .controls import CHECK_CHOICES, EXPORT_CHOICES, EXPORT_DEFAULTS, START_NODES, Control, group

if TYPE_CHECKING:
    from ..export.call import Call


@dataclass(frozen=True)
class Exported:
    model: onnx.ModelProto
    code: str = ""
    call: "Call | None" = None
    traps: list[Any] = field(default_factory=list)


class Subject:
    title = "Your model"
    controls: list[Control]
    toggles: Mapping[str, tuple[Any, ...]]  # the choices that a static page offers

    def export(self, settings: Mapping[str, Any]) -> Exported:
        raise NotImplementedError


def subject_of(given: Any, example_inputs: Any, start: Mapping[str, Any]) -> Subject:
    """`start` holds the options that the controls begin at."""
    start = {name: value for name, value in start.items() if value is not None}
    if "target" in start:
        load_target(start["target"])
    if example_inputs is not None:
        subject: Subject = _Module(given, example_inputs, start)
    elif isinstance(given, str) and (given in cases.NAMES or not set(given) & set("./\\")):
        subject = _Case(given, start)
    else:
        subject = _File(given, start)
    known = [control.name for control in subject.controls]
    for name in start.keys() - {*known, "input_names", "output_names"}:
        raise unknown_name("option", name, known)
    if start.get("repair", "none") not in CHECK_CHOICES["repair"]:
        raise unknown_name("repair", start["repair"], CHECK_CHOICES["repair"])
    return subject


def _exported(module: Any, inputs: Any, options: Mapping[str, Any], before: str = "") -> Exported:
    from ..export.call import Call
    from ..export.traps import find_traps

    call = Call(module, inputs, Options.of(options))
    model = call.run()
    return Exported(model, before + call.code(), call, find_traps(call, model))


class _File(Subject):
    def __init__(self, model: Model, start: Mapping[str, Any]) -> None:
        with opened(model) as proto:
            self._exported = Exported(proto)
        self.controls = group("Check", CHECK_CHOICES, {"target": "portable", **start})
        self.toggles = {"target": self.controls[0].choices}

    def export(self, settings: Mapping[str, Any]) -> Exported:
        return self._exported


class _Module(Subject):
    def __init__(self, module: Any, example_inputs: Any, start: Mapping[str, Any]) -> None:
        self._module, self._inputs = module, example_inputs
        self._names = {key: start[key] for key in start.keys() & {"input_names", "output_names"}}
        self.controls = group("Export", EXPORT_CHOICES, {**EXPORT_DEFAULTS, **start})
        self.controls += group("Check", CHECK_CHOICES, {"target": "portable", **start})
        self.toggles = {"dynamic_batch": (False, True), "target": CHECK_CHOICES["target"]}
        if "target" in start:
            self.toggles = dict.fromkeys(("dynamic_batch", "dynamic_time"), (False, True))
            self.toggles["opset"] = (11, 17)

    def export(self, settings: Mapping[str, Any]) -> Exported:
        return _exported(self._module, self._inputs, {**self._names, **settings})


class _Case(Subject):
    def __init__(self, name: str, start: Mapping[str, Any]) -> None:
        self._thread = thread = cases.thread_of(name)
        self.title = name
        checks = CHECK_CHOICES | (
            {"start_nodes": START_NODES} if "start_nodes" in thread.toggles else {}
        )
        self.controls = group("Model", thread.choices, start)
        self.controls += group(
            "Export", EXPORT_CHOICES, {**EXPORT_DEFAULTS, **thread.export_options, **start}
        )
        self.controls += group("Check", checks, {"target": thread.target, **start})
        self.toggles = thread.toggles

    def export(self, settings: Mapping[str, Any]) -> Exported:
        own = {key: settings[key] for key in self._thread.choices}
        case = cases.load(self.title, **own)
        options = {**case.export_options, **{key: settings[key] for key in EXPORT_CHOICES}}
        arguments = "".join(f", {key}={value!r}" for key, value in own.items())
        loading = (
            f"case = lab.cases.load({self.title!r}{arguments})\n"
            "module, example_inputs = case.module, case.example_inputs\n"
        )
        return _exported(case.module, case.example_inputs, options, loading)
