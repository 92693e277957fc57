"""The `rnn-edge-lab` command. Exit status: 0 fine, 1 rejected or no result, 2 bad input."""

import io
import sys
from collections.abc import Sequence

from ..errors import LabError, Refused
from ..render.text import printable
from .arguments import make_parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot hold every character
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    parser = make_parser()
    options, rest = parser.parse_known_args(_with_folder(words))
    if rest and options.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    options.jupyter_flags = rest
    try:
        return options.handler(options)
    except LabError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 1 if isinstance(error, Refused) else 2


def _with_folder(words: list[str]) -> list[str]:
    """In `lab --port 9000`, 9000 is JupyterLab's and not the folder."""
    given = [word for word in words[1:] if word != "--no-launch"]
    if words[:1] == ["lab"] and (not given or given[0].startswith("-")):
        return ["lab", "course", *words[1:]]
    return words
