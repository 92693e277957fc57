"""Watch a step model's error over a stream while changing how it is run."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import ipywidgets as w

from ..compare import compare
from ..errors import LabError, unknown_name
from ..graph.load import Model
from ..render.html import styled
from .views import FIT, OwnKeys, Still

_PRECISIONS = {"float32": "onnxruntime", "fp16": "fp16", "int8": "int8"}


class DriftExplorer(Still, w.VBox):
    """`calibrations` are sets of samples for int8, by name. The stream itself is always one."""

    def __init__(
        self,
        model: Model,
        inputs: Any,
        calibrations: Mapping[str, Any] | None = None,
        *,
        precision: str = "int8",
    ) -> None:
        if precision not in _PRECISIONS:
            raise unknown_name("precision", precision, _PRECISIONS)
        self._model, self._inputs = model, inputs
        self._samples = {**(calibrations or {}), "the stream itself": None}
        self._result = cache(self._compare)
        self._precision = w.Dropdown(
            options=list(_PRECISIONS), value=precision, description="Precision", **FIT
        )
        self._calibration = w.Dropdown(
            options=list(self._samples), description="Calibration", **FIT
        )
        self._reset = w.Checkbox(description="Reset the state at every call", indent=False, **FIT)
        self._busy, self._table = w.Label(), w.HTML()
        self._image = w.Image(format="png", layout={"max_width": "765px"})
        controls = [self._precision, self._calibration, self._reset]
        row = w.HBox([*controls, self._busy], layout={"flex_flow": "row wrap", "grid_gap": "0 1em"})
        super().__init__([row, self._image, self._table, OwnKeys()])
        for control in controls:
            control.observe(self._update, "value")
        self._update()

    def _compare(self, precision: str, calibration: str | None, reset: bool) -> tuple[bytes, str]:
        samples = self._samples[calibration] if calibration else None
        try:
            drift = compare(
                self._model,
                self._inputs,
                _PRECISIONS[precision],
                calibration=samples,
                reset_state=reset,
            )
        except LabError as error:
            return b"", styled("problem", "The comparison failed", str(error))
        return drift.plot()._repr_png_(), styled("drift", drift)

    def _update(self, _change: Any = None) -> None:
        int8 = self._precision.value == "int8"
        self._calibration.disabled, self._busy.value = not int8, "Working…"
        calibration = self._calibration.value if int8 else None
        image, table = self._result(self._precision.value, calibration, self._reset.value)
        self._image.value, self._table.value, self._busy.value = image, table, ""
        self._image.layout.display = None if image else "none"

    def _still(self) -> tuple[str, str]:
        return "DriftExplorer", styled("still", "the drift widget")
