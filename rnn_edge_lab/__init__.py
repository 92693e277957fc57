"""Learn why PyTorch LSTMs and GRUs fail on edge hardware, and get yours through."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads it when it is imported

from . import cases
from .check import check
from .compare import compare
from .errors import ExportWarning, LabError
from .explain import explain
from .export import export, export_code
from .fix import fix
from .run import quantize, run

if TYPE_CHECKING:
    from . import exercises, widgets
    from .widgets.page import embed

__all__ = [
    "ExportWarning",
    "LabError",
    "cases",
    "check",
    "compare",
    "embed",
    "exercises",
    "explain",
    "export",
    "export_code",
    "fix",
    "quantize",
    "run",
    "widgets",
]


def __getattr__(name: str) -> Any:
    if name in ("exercises", "widgets"):  # they import torch and Jupyter, which takes seconds
        return import_module(f".{name}", __name__)
    if name == "embed":
        return import_module(".widgets.page", __name__).embed
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
