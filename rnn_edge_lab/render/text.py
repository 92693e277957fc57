"""Results as plain text, for a terminal or a support ticket."""

import textwrap
from typing import TYPE_CHECKING

from .host_loop import c_loop, python_loop
from .words import NO_MATCH, NO_STEPS, VERDICTS, by_cause, cost_rows, place

if TYPE_CHECKING:
    from ..compare import Drift
    from ..results import Finding, Match, Matches, Repair, Report, Run


def printable(text: str) -> str:
    """A name in a model could hold a terminal's control codes."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _prose(text: str, indent: str = "    ") -> str:
    return textwrap.fill(
        text,
        96,
        initial_indent=indent,
        subsequent_indent=indent,
        break_on_hyphens=False,
        break_long_words=False,
    )


def _quoted(message: str) -> str:
    return textwrap.indent(message, "      ")


def _finding(finding: "Finding") -> str:
    lines = [f"  {finding.severity}: {finding.code} at {place(finding.nodes)}"]
    if finding.vendor_message:
        stage = f" (stage: {finding.stage})" if finding.stage else ""
        lines += [f"    Predicted message{stage}:", _quoted(finding.vendor_message)]
    evidence = f"Evidence: {finding.evidence}; version: {finding.version}; source: {finding.source}"
    parts = (finding.message, f"Next: {finding.help} Lesson: {finding.lesson}.", evidence)
    return "\n".join(lines + [_prose(part) for part in parts])


def report(shown: "Report") -> str:
    lines = [f"{shown.target}: {shown.verdict} (emulated: {VERDICTS[shown.verdict]})"]
    lines += map(_finding, shown.findings)
    if shown.cost:
        figures = "; ".join(f"{label}: {figure}" for label, figure in cost_rows(shown.cost))
        lines.append(_prose(f"Estimated {figures}.", "  "))
    return "\n".join(lines + [_prose(f"Note: {note}", "  ") for note in shown.notes])


def repair(shown: "Repair") -> str:
    lines = [f"{number}. {step}" for number, step in enumerate(shown.steps, 1)] or [NO_STEPS]
    lines.append(f"Checked on {shown.checked_on}: largest difference {shown.max_abs_error:.1e}.")
    lines.append(report(shown.report))
    if shown.states:
        lines += ["", "The host's loop in Python:", _quoted(python_loop(shown.model))]
        lines += ["", "The host's loop in C:", _quoted(c_loop(shown.model))]
    return "\n".join(lines)


def match(shown: "Match", targets: str = "") -> str:
    lines = [f"{shown.code} on {targets or shown.target} (evidence: {shown.evidence})"]
    lines += [_quoted(shown.vendor_message)] if shown.vendor_message else []
    advice = f"Next: {shown.help} Lesson: {shown.lesson}."
    return "\n".join([*lines, _prose(shown.message, "  "), _prose(advice, "  ")])


def matches(shown: "Matches") -> str:
    return "\n\n".join(match(*cause) for cause in by_cause(shown)) or NO_MATCH


def run(shown: "Run") -> str:
    lines = [f"  output {name}: {a.dtype} {list(a.shape)}" for name, a in shown.outputs.items()]
    lines += [f"  {label}: {figure}" for label, figure in cost_rows(shown.cost)]
    return "\n".join([f"Ran on {shown.runner}.", *lines])


def drift(shown: "Drift") -> str:
    calls = len(next(iter(shown.expected.values())))
    lines = [f"{shown.on} against {shown.against}, over {calls:,} calls"]
    for name, figures in shown.metrics.items():
        lines.append(f"  {name}: " + "  ".join(f"{k}={v:.3g}" for k, v in figures.items()))
    return "\n".join(lines + [f"  {label}: {figure}" for label, figure in cost_rows(shown.cost)])
