"""Predict what a target's tool will say about a model."""

from collections.abc import Iterator, Sequence

from .errors import LabError
from .graph.analysis import Analysis
from .graph.load import Model, opened, to_ir
from .results import Finding, Report
from .rules import Hit, Settings
from .targets import Target, TargetName, Use, load_target
from .targets.messages import fill
from .targets.st_cost import st_cost


def check(model: Model, target: TargetName, start_nodes: Sequence[str] | None = None) -> Report:
    """Apply a target's rules. `start_nodes` are those that Hailo's parser is given."""
    return check_all(model, [target], start_nodes)[0]


def check_all(
    model: Model, targets: Sequence[TargetName], start_nodes: Sequence[str] | None = None
) -> list[Report]:
    loaded = [load_target(target) for target in targets]
    if isinstance(start_nodes, str):
        raise LabError(f"start_nodes is a list of names. Write [{start_nodes!r}].")
    with opened(model) as proto:
        graph = Analysis(to_ir(proto))
        graph.require_sound_layers()
        return [report_on(graph, target, start_nodes) for target in loaded]


def objections(
    graph: Analysis, target: Target, start_nodes: Sequence[str] | None = None
) -> Iterator[tuple[Use, Hit]]:
    for use in target.rules:
        settings = Settings(frozenset(use.ops), use.limit, tuple(start_nodes or ()) or None)
        yield from ((use, hit) for hit in use.rule.find(graph, settings) if use.covers(hit))


def report_on(graph: Analysis, target: Target, start_nodes: Sequence[str] | None = None) -> Report:
    groups: dict[tuple[Use, str], list[Hit]] = {}  # one finding per cause, not one per step
    for use, hit in objections(graph, target, start_nodes):
        per_operator = use.code.endswith("operator") or use.code == "operator-form"
        groups.setdefault((use, hit.facts["op"] * per_operator), []).append(hit)
    effects = {use.effect for use, _ in groups}
    verdict = (
        "rejected" if "error" in effects else "unknown" if "unknown" in effects else "accepted"
    )
    findings = [_finding(use, hits) for (use, _), hits in groups.items()]
    findings.sort(key=lambda finding: finding.severity != "error")
    cost = st_cost(graph) if target.cost == "st" else {}
    return Report(target.name, verdict, findings, list(target.notes), cost)


def _finding(use: Use, hits: list[Hit]) -> Finding:
    first = hits[0]
    return Finding(
        code=use.code,
        severity="error" if use.effect == "error" else "warning",
        node=first.name,
        message=" ".join(filter(None, (first.found, use.rule.cause, use.note))),
        vendor_message=fill(use.message, first.facts) or None,
        evidence=use.grade,
        help=use.rule.help,
        nodes=list(dict.fromkeys(hit.name for hit in hits if hit.name)),
        version=use.version,
        source=use.source,
        stage=use.stage,
        lesson=use.rule.lesson,
    )
