"""What an exercise says to the learner."""

import base64
from dataclasses import dataclass
from typing import Any

from ..render.html import styled
from ..render.plots import Plot

_TITLES = {"untried": "Not tried yet", "wrong": "✗ Not yet", "right": "✓ Right"}


@dataclass(frozen=True, repr=False)
class Note:
    title: str
    text: str

    def __repr__(self) -> str:
        return f"{self.title}\n{self.text}"

    def _repr_html_(self) -> str:
        return styled("card", self.title, self.text)


@dataclass(frozen=True, repr=False)
class Result:
    status: str  # "untried", "wrong" or "right"
    feedback: str
    plot: Plot | None = None

    @property
    def passed(self) -> bool:
        return self.status == "right"

    def __repr__(self) -> str:
        return f"{_TITLES[self.status]}\n{self.feedback}"

    def _repr_html_(self) -> str:
        image = base64.b64encode(self.plot._repr_png_()).decode() if self.plot else ""
        kind = {"wrong": "error", "right": "right"}.get(self.status, "")
        return styled("card", _TITLES[self.status], self.feedback, kind, "", image)


@dataclass(frozen=True, repr=False)
class Solution:
    code: str
    why: str
    answer: Any

    def __repr__(self) -> str:
        return f"{self.code}\n\nWhy it works: {self.why}"

    def _repr_html_(self) -> str:
        return styled("card", "Solution", f"Why it works: {self.why}", "", self.code)
