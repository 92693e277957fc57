"""The browser's half of a widget: Netron, with a report and code beside it where there are any."""

from collections.abc import Sequence
from typing import Any

import anywidget
import traitlets

from ..check import check
from ..graph.load import Model, opened
from ..render.html import STYLE, styled
from ..targets import TargetName
from .drawing import blamed, drawing
from .netron import bundle, static

FIT = {"style": {"description_width": "initial"}, "layout": {"width": "max-content"}}


class Still:
    """Adds what a saved notebook shows, since a widget's state is not stored."""

    def _still(self) -> tuple[str, str]:
        """As text and as HTML."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **_: Any) -> Any:
        text, html = self._still()
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}  # type: ignore[attr-defined]
        return {
            "application/vnd.jupyter.widget-view+json": view,
            "text/plain": text,
            "text/html": html,
        }


class OwnKeys(anywidget.AnyWidget):
    """Invisible. The controls in the box that holds it can be worked by keyboard."""

    _esm = static("keys.js")


class VariantView(anywidget.AnyWidget):
    _esm = static("graph.js", "variant.js", "widget.js")
    _css = STYLE + static("variant.css")

    netron = traitlets.Unicode().tag(sync=True)
    variant: Any = traitlets.Dict().tag(sync=True)
    busy = traitlets.Unicode().tag(sync=True)
    side = traitlets.Int(0).tag(sync=True)  # the tab that is open

    def __init__(self, variant: dict[str, Any]) -> None:
        super().__init__(netron=bundle(), variant=variant)


class GraphView(Still, VariantView):
    """A model in Netron. The nodes that `target` blames are marked, and so are those in `marks`."""

    def __init__(
        self, model: Model, target: TargetName | None = None, marks: Sequence[str] = ()
    ) -> None:
        marked = blamed(check(model, target)) if target else {}
        with opened(model) as proto:
            side = drawing(proto, marked | dict.fromkeys(marks, "note"), None)
        super().__init__({"sides": [side]})

    def _still(self) -> tuple[str, str]:
        what = f"the graph in Netron ({self.variant['sides'][0]['summary']})"
        return what, styled("still", what)
