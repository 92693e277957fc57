"""What each command does. The docstrings are the help texts."""

import io
import sys
import zipfile
from argparse import Namespace
from pathlib import Path

import numpy as np

import rnn_edge_lab as library

from ..assignments import parse_shapes, parse_values
from ..check import check_all
from ..errors import LabError, first_line
from ..explain import MAX_TEXT_CHARACTERS
from ..files import write_whole
from ..graph.feeds import Feed
from ..render.json import as_json
from ..targets import NAMES
from .course import install_course, launch


def lab(options: Namespace) -> int:
    """Put the lessons in DIR if they are missing, and open JupyterLab. Other flags go to it."""
    folder = Path(options.folder)
    print("\n".join(install_course(folder)), flush=True)
    return 0 if options.no_launch else launch(folder, options.jupyter_flags)


def check(options: Namespace) -> int:
    """Predict what each target's tool says about a model."""
    reports = check_all(options.model, options.target or NAMES, options.start_node)
    print(as_json(reports) if options.json else "\n\n".join(map(str, reports)))
    return int(any(report.verdict == "rejected" for report in reports))


def fix(options: Namespace) -> int:
    """Repair a model for a target, check its numbers and write it."""
    repair = library.fix(
        options.model,
        options.target,
        parse_shapes(options.shape),
        parse_values(options.value),
        options.stream,
        samples=_arrays(options.samples),
        tolerance=options.tolerance,
    )
    write_whole(options.output, repair.model.SerializeToString())
    text = f"{repair}\n\nWrote {options.output}"
    print(as_json(repair, model=options.output) if options.json else text)
    return int(repair.report.verdict == "rejected")


def explain(options: Namespace) -> int:
    """Give the cause and the repair for a vendor's error message."""
    text = options.text
    if text == "-":
        text = sys.stdin.buffer.read(4 * MAX_TEXT_CHARACTERS + 1).decode("utf-8", "replace")
    matches = library.explain(text, targets=options.target or NAMES)
    print(as_json(matches) if options.json else matches)
    return int(not matches)


def run(options: Namespace) -> int:
    """Execute a model."""
    result = library.run(
        options.model,
        _arrays(options.inputs),
        options.on,
        calibration=_arrays(options.calibration),
        keep_c=options.keep_c,
    )
    if options.output:
        write_whole(options.output, _npz(result.outputs))
    print(as_json(result) if options.json else result)
    return 0


def embed(options: Namespace) -> int:
    """Write the explorer as one HTML file, and print the snippet that shows it in your docs."""
    snippet = library.embed(
        options.model,
        options.output,
        target=options.target,
        shapes=parse_shapes(options.shape),
        values=parse_values(options.value),
        weights=options.weights,
    )
    print(f"Wrote {options.output}. Put it beside your page and paste this:\n\n{snippet}")
    return 0


def _arrays(path: str | None) -> Feed | None:
    if path is None:
        return None
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise LabError(
            f"{path}: cannot read the arrays ({first_line(error)}). "
            "Write the file with numpy.savez(path, input_name=array)."
        ) from None


def _npz(arrays: Feed) -> bytes:
    """numpy.savez would take an output named "file" for its own argument."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)
    return content.getvalue()
