"""What a rule is: one cause of failure, and a function that finds it in a graph."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from ..graph.analysis import Analysis


@dataclass(frozen=True)
class Settings:
    """What the target and the user tell a rule."""

    ops: frozenset[str] = frozenset()
    limit: int = 0
    start_nodes: tuple[str, ...] | None = None


class Hit:
    """One place where a rule applies. Its facts fill in the vendor's message."""

    def __init__(
        self, where: ir.Node | ir.Value | None, found: str, repair: str = "", **facts: Any
    ) -> None:
        self.where, self.found, self.repair = where, found, repair
        self.name = None if where is None else where.name
        op = where.op_type if isinstance(where, ir.Node) else ""
        self.facts: Mapping[str, Any] = {"node": self.name, "op": op, **facts}


Hits = Iterator[Hit]
Finder = Callable[[Analysis, Settings], Hits]


@dataclass(frozen=True)
class Rule:
    code: str
    find: Finder
    cause: str
    help: str
    lesson: str
    repair: str  # the pass that `fix` runs for it, if any
    facts: tuple[str, ...]  # those that its hits have besides node and op
    needs: str  # the setting that a target must give it, if any


RULES: dict[str, Rule] = {}


def rule(
    help: str, lesson: str = "06-your-own-model", repair: str = "", facts: str = "", needs: str = ""
) -> Callable[[Finder], Finder]:
    """Register a rule. The function's name is its code, and its docstring is the cause."""

    def register(find: Finder) -> Finder:
        code, cause = (
            find.__name__.replace("_", "-"),
            " ".join((inspect.getdoc(find) or "").split()),
        )
        RULES[code] = Rule(code, find, cause, help, lesson, repair, tuple(facts.split()), needs)
        return find

    return register
