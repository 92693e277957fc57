"""A notebook as a page of the docs site, with an embed where it has the explorer or a graph."""

import base64
import contextlib
import html
import io
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib
import nbformat

import rnn_edge_lab as lab

_EMBEDDABLE = re.compile(r"lab\.widgets\.(?:Explorer|GraphView)\((.+)\)")


def pages(notebook: Path) -> Iterator[tuple[str, str | bytes]]:
    """The page, and the files that it shows, by their path in the site."""
    place, cells = f"{notebook.parent.name}/{notebook.stem}", nbformat.read(notebook, 4).cells
    parts, code = [], []
    for number, cell in enumerate(cells):
        if cell.cell_type == "markdown":
            parts.append(cell.source)
            continue
        parts.append(f"```python\n{cell.source}\n```")
        if notebook.parent.name == "notebooks" and (found := _EMBEDDABLE.fullmatch(cell.source)):
            name = f"{notebook.stem}-{number}.html"
            snippet, content = _embed(found[1], code, name)
            yield f"notebooks/{name}", content
            parts.append(snippet)
            continue
        code.append(cell.source)
        for index, output in enumerate(cell.outputs):
            data = output.get("data", {})
            if "image/png" in data:
                yield f"{place}-{number}-{index}.png", base64.b64decode(data["image/png"])
                parts.append(
                    f"![The plot that this code draws]({notebook.stem}-{number}-{index}.png)"
                )
            else:
                text = html.escape(output.get("text") or data["text/plain"])
                parts.append(
                    f'<div class="output">{data.get("text/html", f"<pre>{text}</pre>")}</div>'
                )
    yield f"{place}.md", "\n\n".join(parts)


def _embed(arguments: str, earlier_code: list[str], name: str) -> tuple[str, bytes]:
    def embed(model: Any, *inputs: Any, **options: Any) -> str:
        return lab.embed(model, name, *inputs, **options)

    matplotlib.use("agg")
    scope = {"embed": embed}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        if not arguments.startswith('"'):  # not a case's name, but a model that the lesson made
            with contextlib.redirect_stdout(io.StringIO()):
                exec("\n".join(earlier_code), scope)
        return eval(f"embed({arguments})", scope), Path(name).read_bytes()
