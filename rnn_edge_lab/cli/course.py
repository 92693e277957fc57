"""Give the learner a copy of the course, and open it. A file that exists is never written."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

from ..errors import LabError
from ..files import write_whole

START_LESSON = "notebooks/00-start.ipynb"
_RECORD = ".rnn-edge-lab.json"  # the hash of each file as it was handed out
# JupyterLab would otherwise ask the internet for news, updates and extensions.
_OFFLINE = (
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
)


def course_files() -> dict[str, bytes]:
    package = Path(__file__).parents[1]
    # A wheel holds the course; an editable install finds it in the clone.
    root = package / "course_files" if (package / "course_files").is_dir() else package.parent
    paths = sorted([*root.glob("notebooks/*.ipynb"), *root.glob("exercises/*.ipynb")])
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def install_course(folder: Path) -> list[str]:
    """Copy the files that are missing. Returns what to tell the learner."""
    added, newer = [], []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        handed_out = _read_record(folder / _RECORD)
        for name, content in course_files().items():
            path, digest = folder / name, hashlib.sha256(content).hexdigest()
            if not os.path.lexists(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                write_whole(path, content)
                added.append(name)
            if name in added or path.read_bytes() == content:
                handed_out[name] = digest
            elif handed_out.get(name) != digest:
                newer.append(name)
    except OSError as error:
        raise LabError(
            f"Cannot use {error.filename}: {error.strerror}. Name another DIR."
        ) from None
    write_whole(folder / _RECORD, json.dumps(handed_out, indent=1).encode())
    lines = [f"Copied {len(added)} notebooks to {folder}." if added else f"Kept {folder} as it is."]
    if newer:
        lines.append("These have a newer version. To get one, rename yours and run this again:")
    return lines + [f"  {name}" for name in newer]


def _read_record(path: Path) -> dict[str, str]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}  # every file that differs from ours is then listed


def launch(folder: Path, flags: list[str]) -> int:
    start = f"--LabApp.default_url=/lab/tree/{START_LESSON}"
    settings = [start, f"--ServerApp.root_dir={folder.resolve()}", *_OFFLINE]
    given = {flag.partition("=")[0] for flag in flags}
    ours = [setting for setting in settings if setting.partition("=")[0] not in given]
    command = [sys.executable, "-m", "jupyterlab", *ours, *flags]
    if os.name == "posix":  # become JupyterLab, so that Ctrl-C and signals reach it
        os.execv(sys.executable, command)
    return subprocess.call(command)
