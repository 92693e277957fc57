"""`explain` finds every stored message, however it was pasted."""

import textwrap
from collections import defaultdict

import pytest

import rnn_edge_lab as lab
from rnn_edge_lab.rules import RULES
from rnn_edge_lab.targets import NAMES, load_target
from rnn_edge_lab.targets.messages import fill

STORED = [
    (target, use, message)
    for target in map(load_target, NAMES)
    for use in target.rules
    for message in filter(None, (use.message, *use.also))
]
PASTED = {
    "plain": lambda text: text,
    "coloured": lambda text: "\x1b[1;31m" + text.replace(": ", ":\x1b[0m ") + "\x1b[0m",
    "typographic": lambda text: text.replace("'", "’").replace('"', "”"),
    "wrapped": lambda text: "\r\n".join(textwrap.wrap(text, 23)),
    "cut anywhere": lambda text: "\n".join(text[i : i + 17] for i in range(0, len(text), 17)),
    "quoted": lambda text: textwrap.indent(textwrap.fill(text, 40), "> "),
}


@pytest.mark.parametrize("pasted", PASTED)
def test_every_stored_message(pasted):
    for target, use, message in STORED:
        facts = dict.fromkeys(("node", "op", "_", *use.rule.facts), "/my/Node_7")
        log = f"{target.signs[0]} starting\n{PASTED[pasted](fill(message, facts))}\nexit 1"
        found = [(m.code, m.target) for m in lab.explain(log) if not m.possible]
        assert (use.code, target.name) in found, log


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("AssertionFailed: outputs.size() == 1", "lstm-has-three-outputs"),
        (
            "TOOL ERROR: operands could not be broadcast together with shapes (80,) (40,)",
            "gru-bias-split",
        ),
        (
            "Requested output shape Shape{1, 8} is incompatible with input shape Shape{1, 32, 8}",
            "input-is-state",
        ),
        (
            "ONNX shape inference failed: Node input 'state' is not a graph input, initializer, "
            "or output of a previous node",
            "input-cut-off",
        ),
        ('File "graph.py", in get_lstm_info\nAttributeError: attribute', "state-from-data"),
        (
            "hailo_sdk_client, in get_kernel\nIndexError: list index out of range",
            "weights-behind-identity",
        ),
    ],
)
def test_a_telling_line_gives_one_cause(line, code):
    assert {(match.code, match.possible) for match in lab.explain(line)} == {(code, False)}


@pytest.mark.parametrize(
    "line",
    [
        "IndexError: list index out of range",
        "AttributeError: attribute",
        'File "/home/mikhailov/a.py"\nIndexError: list index out of range',  # holds "hailo"
        "Node input 'h' is not a graph input, initializer, or output of a previous node",
        "ValueError: operands could not be broadcast together with shapes (3,) (4,)",
        "OSError: exception: access violation reading 0x0000000000000010",
    ],
)
def test_a_generic_error_is_only_a_possible_match(line):
    matches = lab.explain(line)
    assert matches
    assert all(match.possible and match.message.startswith("Possible match") for match in matches)


@pytest.mark.parametrize(
    "text", ["", "My LSTM on Hailo fails", "KeyError: 'h0'", "TOOL ERROR: no licence"]
)
def test_unrelated_text_matches_nothing(text):
    assert lab.explain(text) == []


def test_a_line_that_is_cut_short():
    assert lab.explain("Sixth input (initial_h) of LSTM")[0].code == "computed-initial-state"


def test_every_code_explains_itself():
    causes = defaultdict(set)
    for code in RULES:
        causes[code] = {match.code for match in lab.explain(code)}
    assert causes == {code: {code} for code in RULES}


def test_a_huge_text_is_refused():
    with pytest.raises(lab.LabError, match="limit"):
        lab.explain("x" * 10_000_001)
