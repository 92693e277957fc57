"""The explorer as one HTML file that needs no kernel, server or network."""

import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jinja2

from ..errors import LabError
from ..files import write_whole
from ..render.html import STYLE
from .controls import Control
from .netron import POLICY, bundle, packed, static
from .subjects import Subject, subject_of
from .variants import Variants


def embed(
    case_name_or_model: Any,
    path: str | os.PathLike[str],
    example_inputs: Any = None,
    *,
    shapes: Mapping[str, Any] | None = None,
    values: Mapping[str, Any] | None = None,
    weights: bool = False,
    **options: Any,
) -> str:
    """Write the page for a case, an ONNX model, or a torch module with its example inputs.

    Weights are left out unless `weights` is true. `options` are as for the Explorer, such as
    `target`. Returns the HTML that shows the page in docs.
    """
    if Path(path).suffix.lower() not in (".html", ".htm") or not Path(path).parent.is_dir():
        raise LabError(f"Cannot write {path}. Name a .html file in an existing folder.")
    subject = subject_of(case_name_or_model, example_inputs, options)
    controls, variants = _offered(subject), Variants(subject, shapes, values)
    if not (first := variants({})).sides:
        raise LabError(first.problem)
    wanted = list(_combinations(controls))
    graphs: dict[str, int] = {}  # many variants share a graph
    computed = []
    for done, choice in enumerate(wanted, 1):
        settings = {c.name: c.choices[index] for c, index in zip(controls, choice, strict=True)}
        variant = variants(settings).for_browser(weights)
        for side in variant["sides"]:
            side["graph"] = graphs.setdefault(side["graph"], len(graphs))
        computed.append({"choice": choice, **variant})
        ending = "\n" if done == len(wanted) else ""
        print(f"\rBuilt {done} of {len(wanted)} variants", end=ending, file=sys.stderr, flush=True)
    page = jinja2.Template(static("page.html"), autoescape=True).render(
        title=subject.title,
        controls=controls,
        weights=weights,
        policy=POLICY,
        style=STYLE + static("variant.css", "page.css"),
        script=static("graph.js", "variant.js", "page.js"),
        netron=bundle(),
        data=packed({"variants": computed, "graphs": list(graphs)}),
        licence=static("netron-licence.txt"),
    )
    write_whole(path, page.encode())
    return (
        f'<iframe src="{quote(Path(path).name)}" title="RNN Edge Lab: {subject.title}" '
        'width="100%" height="760" style="border: 0" allow="clipboard-write"></iframe>'
    )


def _offered(subject: Subject) -> list[Control]:
    toggles = {c.name: c.choices for c in subject.controls if c.name in ("exporter", "repair")}
    toggles |= subject.toggles
    return [
        replace(c, choices=usual if c.default in usual else (c.default, *usual))
        for c in subject.controls
        if (usual := toggles.get(c.name))
    ]


def _combinations(controls: list[Control]) -> Iterator[tuple[int, ...]]:
    """Each combination, as the numbers of its choices. Slow dynamo gets the defaults only."""
    for choice in product(*(range(len(control.choices)) for control in controls)):
        changed = {
            c.name for c, i in zip(controls, choice, strict=True) if c.choices[i] != c.default
        }
        if "exporter" not in changed or changed <= {"exporter", "repair", "start_nodes"}:
            yield choice
