"""The commands' arguments."""

from argparse import ArgumentParser
from importlib.metadata import version
from typing import Any

from ..run import RUNNERS
from ..targets import NAMES
from . import commands

_TARGET = f"{', '.join(NAMES)}, or the path of a .toml file"


def make_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="rnn-edge-lab", description="Get LSTMs and GRUs through edge compilers."
    )
    parser.add_argument("--version", action="version", version=version("rnn-edge-lab"))
    subparsers = parser.add_subparsers(dest="command", required=True)

    def command(name: str, has_json: bool = True) -> Any:
        handler = getattr(commands, name)
        sub = subparsers.add_parser(
            name, help=handler.__doc__, description=handler.__doc__, allow_abbrev=False
        )
        sub.set_defaults(handler=handler)
        if has_json:
            sub.add_argument("--json", action="store_true", help="print the result as JSON")
        return sub.add_argument

    add = command("lab", has_json=False)
    add("folder", nargs="?", metavar="DIR", help="default: course")
    add("--no-launch", action="store_true", help="only copy the files")

    add = command("check")
    add("model", metavar="MODEL")
    add("--target", action="append", metavar="T", help=f"{_TARGET}; default: all six")
    add("--start-node", action="append", metavar="N", help="as given to Hailo's parser")

    add = command("fix")
    add("model", metavar="MODEL")
    add("--target", required=True, metavar="T", help=_TARGET)
    add("-o", "--output", required=True, metavar="OUT")
    add("--shape", action="append", default=[], metavar="x=1,30,14")
    add("--value", action="append", default=[], metavar="sr=16000")
    add("--stream", action="store_true", help="take one time step per call")
    add("--samples", metavar="IN.npz", help="check on these inputs instead of random ones")
    add("--tolerance", type=float, help="the largest absolute difference to allow")

    add = command("explain")
    add("text", metavar="TEXT", help="a log, a line of it or a rule's code; - reads standard input")
    add("--target", action="append", metavar="T", help=f"{_TARGET}; default: all six")

    add = command("run")
    add("model", metavar="MODEL")
    add("--on", default="onnxruntime", metavar="RUNNER", help=", ".join(RUNNERS))
    add("--inputs", metavar="IN.npz", help="arrays by input name; default: random")
    add("-o", "--output", metavar="OUT.npz")
    add("--calibration", metavar="IN.npz", help="samples for int8; default: the inputs")
    add("--keep-c", metavar="DIR", help="where cortex-m4 leaves its C")

    add = command("embed", has_json=False)
    add("model", metavar="CASE_OR_MODEL")
    add("-o", "--output", required=True, metavar="PAGE.html")
    add("--target", metavar="T", help="the target to show first")
    add("--shape", action="append", default=[], metavar="x=1,30,14")
    add("--value", action="append", default=[], metavar="sr=16000")
    add("--weights", action="store_true", help="put the model's weights in the page")
    return parser
