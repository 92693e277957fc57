"""The explorer: export options, a target and a repair on one side, their effect on the other."""

import os
from typing import Any

import ipywidgets as w

from ..assignments import parse_shapes, parse_values
from ..errors import LabError
from ..files import write_whole
from ..render.html import fragment, styled
from .controls import Control
from .subjects import subject_of
from .variants import Variant, Variants
from .views import FIT, OwnKeys, Still, VariantView


class Explorer(Still, w.VBox):
    """Explore a case by name, a torch module with example inputs, or an ONNX model.

    With no model it offers an upload. `options` set where the controls start, such as
    `target="hailo-8"` or `opset=11`. `shapes` and `values` are as for `fix`.
    """

    def __init__(
        self,
        model: Any = None,
        example_inputs: Any = None,
        *,
        shapes: Any = None,
        values: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(_dom_classes=["rel-explorer"])
        self._options, self._given = options, (shapes, values)
        self._variants: Variants | None = None
        self._variant = Variant([])
        self._controls: dict[str, Any] = {}
        self._view, self._rows, self._said = VariantView({"sides": []}), w.VBox(), w.HTML()
        self._name = w.Text("model.onnx", description="File name", **FIT)
        save = w.Button(description="Save this graph")
        save.on_click(self._save)
        saving = _row("Save", self._name, save, self._said)
        self.children = [self._rows, self._view, saving, OwnKeys()]
        if model is None:
            self.children = [self._upload_row(), *self.children]
        else:
            self._open(model, example_inputs, options)

    def _open(self, model: Any, example_inputs: Any, options: dict[str, Any]) -> None:
        self._variants = Variants(subject_of(model, example_inputs, options), *self._given)
        groups: dict[str, list[w.Widget]] = {}
        for control in self._variants.subject.controls:
            self._controls[control.name] = widget = _widget_for(control)
            widget.observe(self._update, "value")
            groups.setdefault(control.group, []).append(widget)
        self._rows.children = [_row(name, *widgets) for name, widgets in groups.items()]
        self._update()

    def _settings(self) -> dict[str, Any]:
        return {name: widget.value for name, widget in self._controls.items()}

    def _update(self, _change: Any = None) -> None:
        assert self._variants is not None
        settings = self._settings()
        slow = settings.get("exporter") == "dynamo"
        self._view.busy = "Working… a dynamo export takes a few seconds." if slow else "Working…"
        try:
            self._show(self._variants(settings))
        except Exception as error:  # JupyterLab would show a callback's error only in its log
            self._show(Variant([], failed="Unexpected error", problem=repr(error)))
        ignored = {trap.option for side in self._variant.sides for trap in side.traps}
        for control in self._variants.subject.controls:
            mark = " (ignored)" * (control.name in ignored)
            self._controls[control.name].description = control.label + mark

    def _show(self, variant: Variant) -> None:
        self._variant, self._said.value = variant, ""
        with self._view.hold_sync():
            self._view.variant = variant.for_browser()
            self._view.side = max(len(variant.sides) - 1, 0)
            self._view.busy = ""

    def _save(self, _button: Any = None) -> None:
        path = self._name.value
        try:
            if not self._variant.sides:
                raise LabError("There is no graph to save. Choose options that give one.")
            if os.path.lexists(path):
                raise LabError(f"{path} exists. Choose another name.")
            side = self._variant.sides[self._view.side]
            write_whole(path, side.model.SerializeToString())
            said = f"Saved the “{side.label}” graph as {path}."
        except LabError as error:
            said = str(error)
        self._said.value = fragment("status", said)

    def _upload_row(self) -> w.Widget:
        upload = w.FileUpload(accept=".onnx", description="Upload .onnx", layout={"width": "auto"})
        shapes, values = (
            w.Text(description=label, placeholder=example, continuous_update=False, **FIT)
            for label, example in (("Shapes", "x=1,30,14"), ("Values", "sr=16000"))
        )
        given = self._given

        def reopen(_change: Any) -> None:
            try:
                typed = parse_shapes(shapes.value.split()), parse_values(values.value.split())
                self._given = (typed[0] or given[0], typed[1] or given[1])
                for file in upload.value:
                    self._open(bytes(file["content"]), None, self._options | self._settings())
            except LabError as error:
                title = ", ".join(file["name"] for file in upload.value) or "Bad input"
                self._show(Variant([], failed=title, problem=str(error)))

        for widget in (upload, shapes, values):
            widget.observe(reopen, "value")
        return _row("File", upload, shapes, values)

    def _still(self) -> tuple[str, str]:
        report = self._variant.sides[-1].report if self._variant.sides else None
        verdict = f": {report.verdict} by {report.target}" if report else ""
        return f"Explorer{verdict}", styled("still", "the explorer", report)


def _widget_for(control: Control) -> w.Widget:
    if control.is_switch:
        return w.Checkbox(control.default, description=control.label, indent=False, **FIT)
    options = list(zip(control.texts, control.choices, strict=True))
    return w.Dropdown(options=options, value=control.default, description=control.label, **FIT)


def _row(title: str, *widgets: w.Widget) -> w.Widget:
    heading = w.Label(title, _dom_classes=["rel-row-title"])
    return w.HBox([heading, w.HBox(widgets, _dom_classes=["rel-row"])])
