"""Write a file whole or not at all."""

import os
from pathlib import Path

from .errors import LabError


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    path = Path(path)
    draft = path.parent / f".{path.name}.{os.getpid()}.part"
    try:
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise LabError(
            f"Cannot write {path}: {error.strerror}. Name a file in an existing, writable folder."
        ) from None
