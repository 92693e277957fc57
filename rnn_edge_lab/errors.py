"""The errors and the warning that the lab raises."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class LabError(Exception):
    """An expected failure. The text names the cause and the next step."""


class Refused(LabError):
    """The input is valid, but no exact result exists for it. Commands exit with 1, not 2."""


class ExportWarning(UserWarning):
    """The exporter succeeded, but the file is not what was asked for."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> LabError:
    choices = list(known)
    nearest = get_close_matches(str(name), choices, n=1, cutoff=0.5)
    guess = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = ", ".join(choices[:12]) + (", ..." if len(choices) > 12 else "")
    return LabError(f"There is no {kind} {name!r}.{guess} Choose from: {listed or 'none'}.")


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:400].rstrip(". ")


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name before any LabError about it."""
    try:
        yield
    except LabError as error:
        if isinstance(source, str | os.PathLike):
            error.args = (f"{os.fspath(source)}: {error}",)
        raise
