"""Wording that the text and the HTML share."""

from collections.abc import Mapping, Sequence
from typing import Any

VERDICTS = {
    "accepted": "no known rule objects",
    "rejected": "predicted to fail",
    "unknown": "the evidence does not cover this graph",
}
_COSTS = {
    "macc": "multiply-accumulates",
    "weight_bytes": "bytes of weights",
    "activation_bytes": "bytes of activations",
    "not_counted": "operators not counted",
    "flash_bytes": "bytes of flash",
    "ram_bytes": "bytes of RAM",
    "instructions": "instructions per call (not cycles)",
    "fits": "fits, before your own firmware",
    "max_abs_error": "largest difference from onnxruntime",
    "stayed_float": "stayed float",
    "calibrated_on": "calibrated on",
}


def cost_rows(cost: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(_COSTS[key], _figure(value)) for key, value in cost.items()]


def _figure(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{count} {name}" for name, count in value.items()]
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return format(value, {int: ",", float: ".1e"}.get(type(value), ""))


def place(nodes: Sequence[str]) -> str:
    more = f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
    return nodes[0] + more if nodes else "the whole model"


def by_cause(matches: Sequence[Any]) -> list[tuple[Any, str]]:
    """One match per cause, with the names of all the targets that have it."""
    groups: dict[str, list[Any]] = {}
    for match in matches:
        groups.setdefault(match.code, []).append(match)
    return [(group[0], ", ".join(each.target for each in group)) for group in groups.values()]


NO_MATCH = (
    "No known vendor message is in this text. Paste the lines around the error, or run `check` "
    "on the model."
)
NO_STEPS = "Nothing was changed."
