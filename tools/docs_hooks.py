"""MkDocs calls this to add the pages that are generated and not written."""

import sys
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

sys.path.insert(0, str(Path(__file__).parent))
import docs_lessons  # noqa: E402
import docs_reference  # noqa: E402

ROOT = Path(__file__).parents[1]


def on_files(files: Files, config: Any) -> Files:
    notebooks = sorted([*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("exercises/*.ipynb")])
    generated = [page for notebook in notebooks for page in docs_lessons.pages(notebook)]
    home = (ROOT / "README.md").read_text("utf-8")
    for path, content in [("index.md", home), *generated, *docs_reference.pages()]:
        files.append(File.generated(config, path, content=content))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Links are written for the repository, where lessons are notebooks outside docs/."""
    if "/" not in page.file.src_uri:
        markdown = markdown.replace("](docs/", "](").replace("](../notebooks/", "](notebooks/")
    return markdown.replace(".ipynb)", ".md)")
