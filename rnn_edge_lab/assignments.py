"""Shapes and values as people type them: x=1,30,14 and sr=16000."""

import json
from collections.abc import Iterable
from typing import Any

from .errors import LabError


def parse_shapes(texts: Iterable[str]) -> dict[str, list[int]]:
    shapes = {}
    for text in texts:
        name, _, sizes = text.rpartition("=")
        if not name or not all(size.strip().isdecimal() for size in sizes.split(",")):
            raise LabError(f"The shape {text!r} is not a name and sizes. Write it as x=1,30,14.")
        shapes[name] = [int(size) for size in sizes.split(",")]
    return shapes


def parse_values(texts: Iterable[str]) -> dict[str, Any]:
    values = {}
    for text in texts:
        name, _, numbers = text.rpartition("=")
        try:
            listed = json.loads(f"[{numbers.lower()}]")
        except ValueError:
            listed = []
        if not (name and listed):
            raise LabError(f"The value {text!r} is not a name and numbers. Write it as sr=16000.")
        values[name] = listed[0] if len(listed) == 1 else listed
    return values
