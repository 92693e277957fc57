"""The causes of failure. A rule knows graphs; which tools it applies to is a target's business."""

from . import arithmetic, layers, operators, states, tensors  # noqa: F401  (they register rules)
from .rule import RULES, Hit, Rule, Settings

__all__ = ["RULES", "Hit", "Rule", "Settings"]
