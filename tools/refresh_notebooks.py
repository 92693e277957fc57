"""Run notebooks and store their outputs: python tools/refresh_notebooks.py [NOTEBOOK ...]

Widget state is not stored, so each widget's output keeps only its still text and HTML. The
kernel's peak memory is printed (Linux and macOS).
"""

import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PEAK = """import resource, sys
unit = 2**20 if sys.platform == "darwin" else 2**10
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // unit)"""


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, 4)
    measured = sys.platform != "win32"
    notebook.cells.append(nbformat.v4.new_code_cell(PEAK * measured))
    NotebookClient(
        notebook,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": path.parent}},
    ).execute()
    peak = notebook.cells.pop()
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)
    memory = peak.outputs[0].text.strip() if measured else "?"
    size = path.stat().st_size // 1000
    print(f"{path.name}: {size} kB, peak memory {memory} MiB")


if __name__ == "__main__":
    everything = sorted([*ROOT.glob("notebooks/*.ipynb"), *ROOT.glob("exercises/*.ipynb")])
    for each in [Path(name) for name in sys.argv[1:]] or everything:
        refresh(each)
