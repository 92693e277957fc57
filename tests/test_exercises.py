"""Solutions pass, stubs are untried, and each named mistake gets its own message."""

import linecache
import re

import nbformat
import pytest
from helpers import ROOT

import rnn_edge_lab as lab

ALL = lab.exercises.all()


@pytest.mark.parametrize("exercise", ALL, ids=lambda each: each.name)
def test_the_solution_passes_and_junk_gets_feedback(exercise):
    def broken(*_):
        return 1 / 0

    assert exercise.check(None).status == "untried"
    for junk in (
        42,
        "text",
        [1],
        {"A": 1},
        object(),
        broken,
        lambda *_: "text",
        lambda *_: [[0.5]],
    ):
        result = exercise.check(junk)
        assert (result.status, result.passed) == ("wrong", False), junk
        assert result.feedback
    solution = exercise.solution()
    assert exercise.check(solution).passed, exercise.check(solution)
    assert solution.why in str(solution)
    assert len({str(exercise.hint()) for _ in range(4)}) == 3


def test_every_stub_is_untried_in_its_notebook():
    """nbval checks that these stored outputs are what the stubs really give."""
    seen = []
    for path in sorted(ROOT.glob("exercises/*.ipynb")):
        cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
        for cell in cells:
            if "ex.check(" in cell.source:
                seen += re.findall(r'exercises\.get\("(.*?)"\)', cell.source)
                assert cell.outputs[-1].data["text/plain"].startswith("Not tried yet")
        assert cells[-1].outputs[0].data["text/plain"].startswith("0 of")
    assert seen == [each.name for each in ALL]


def slipped(name, *edits):
    """The solution with a mistake edited into it, as if from a notebook's cell."""
    code = lab.exercises.get(name).solution().code
    for old, new in zip(edits[::2], edits[1::2], strict=True):
        assert old in code
        code = code.replace(old, new)
    scope = {}
    linecache.cache["cell"] = (len(code), None, code.splitlines(True), "cell")
    exec(compile(code, "cell", "exec"), scope)
    return lab.exercises.get(name).check(scope["answer"])


NO_BIAS = ("w for name", "w * ('weight' in name) for name")
MISTAKES = [
    ("weight-shapes", "direction axis", "(1, 4 * hidden, features)", "(4 * hidden, features)"),
    ("weight-shapes", "bias is lost", "8 *", "4 *"),
    ("weight-shapes", "one gate", "4 * hidden", "hidden"),
    ("gate-order", "you return i, g, o, f", "[i, o, f, g]", "[i, g, o, f]"),
    ("predict-st", "Look at B again", '"rejected"', '"accepted"'),
    ("predict-hailo", "Look at D again", '"unknown"', '"accepted"'),
    ("which-stream", "ReduceMean", '"B": False', '"B": True'),
    ("guilty-node", "innocent", "south", "west"),
    ("guilty-node", "That is a Squeeze", "LSTM", "Squeeze"),
    ("export-options", "computed-initial-state", 'batch": False', 'batch": True'),
    ("export-options", "dynamic-shape", 'time": False', 'time": True'),
    ("lstm-step", "Gates swapped", "i, f, g, o =", "i, o, f, g ="),
    ("lstm-step", "b_hh is never added", " + b_hh", ""),
    ("lstm-step", "b_ih is never added", " + b_ih", ""),
    ("lstm-step", "Both biases", " + b_ih", "", " + b_hh", ""),
    ("lstm-step", "h never reaches", " + h @ w_hh.T", ""),
    ("lstm-step", "old c is missing", "f.sigmoid() * c + ", ""),
    ("lstm-step", "needs a tanh", "c.tanh()", "c"),
    (
        "lstm-step",
        "made from the old c",
        "    c = f",
        "    new = f",
        "c.tanh(), c",
        "c.tanh(), new",
    ),
    ("lstm-step", "takes tanh", "g.tanh()", "g.sigmoid()"),
    ("lstm-step", "You return c, h", "o.sigmoid() * c.tanh(), c", "c, o.sigmoid() * c.tanh()"),
    ("gru-step", "Gates swapped", "r, z =", "z, r ="),
    ("gru-step", "wrong side", "r * h_n", "(r * h) @ w_hh.chunk(3)[2].T + b_hh.chunk(3)[2]"),
    ("gru-step", "inside the reset", "r * h_n", "r * (h @ w_hh.chunk(3)[2].T) + b_hh.chunk(3)[2]"),
    ("gru-step", "never used", "r * h_n", "h_n"),
    ("gru-step", "wrong way round", "n + z * (h - n)", "z * n + (1 - z) * h"),
    ("unchain", "whole sequence", "out[:, -1].unsqueeze(1)", "out"),
    ("unchain", "first step", "out[:, -1].unsqueeze(1)", "out[:, :1]"),
    ("unchain", "That is c_n", "out[:, -1].unsqueeze(1)", "_[1]"),
    ("unchain", "chained-final-state", "out[:, -1].unsqueeze(1)", "_[0]"),
    ("unchain", "second bug", "unsqueeze(1)", "unsqueeze(0)"),
    ("one-step-per-call", "change places", "(h), h, c", "(h), c, h"),
    ("get-it-through", "device's window", "1, 25,", "1, 20,"),
    ("round-to-int8", "wraps round", "(q - ", "(q.astype(np.int8) - "),
    ("pick-calibration", "run of samples", "return max", "return recording[::10].clip(-1, 1)  #"),
    ("pick-calibration", "too narrow", "return max", "return recording[400:600]  #"),
    ("unroll-by-hand", "Weights not copied", "self.cell.load_state_dict", "dict"),
    ("unroll-by-hand", "State not carried", "x[t], state", "x[t]"),
    ("unroll-by-hand", "bias is lost", *NO_BIAS),
    ("unroll-by-hand", "last step only", "torch.stack(outputs)", "outputs[-1]"),
    ("one-step-per-call", "State not carried", "x, (h, c)", "x"),
    ("one-step-per-call", "bias is lost", *NO_BIAS),
    ("keep-the-state", "State not carried", "first, (h, c)", "first"),
    ("keep-the-state", "c, not h", "c.reshape", "h.reshape"),
    ("keep-the-state", "input-is-state", "(first, ", "(c.permute(1, 0, 2).clone(), "),
    ("get-it-through", "still an input", 'values={"gain": 0.5}', "values={}"),
    ("get-it-through", "`.model`", ").model", ")"),
    ("target-file", "RNN of 30 steps", 'when = { op = ["LSTM"] }', ""),
    ("target-file", "only warns", "observed", "inferred"),
    ("target-file", "rules[1].limit", "limit = 10", ""),
    ("streaming-loop", "State not carried", "state = {s.input: results", "_ = {s.input: results"),
    ("streaming-loop", "initial state is lost", "s.initial", "0 * s.initial"),
    (
        "streaming-loop",
        "Only h",
        "state = {s.input: r",
        "state |= {s.input: r",
        "put] for s in states",
        "put] for s in states[:1]",
    ),
    (
        "streaming-loop",
        "change places",
        "[s.output] for s in states",
        "[t.output] for s, t in zip(states, states[::-1])",
    ),
    ("round-to-int8", "Nothing is clipped", "-128, 127", "-1e9, 1e9"),
    ("round-to-int8", "zero point is ignored", " + zero_point", "", " - zero_point", ""),
    ("round-to-int8", "the integer", "(q - zero_point) * scale", "q"),
    ("round-to-int8", "rounds down", "np.round", "np.floor"),
    ("round-to-int8", "cuts off", "np.round", "np.trunc"),
    ("round-to-int8", "Nothing is rounded", "np.round", ""),
    ("pick-calibration", "too wide", "< 5", "< 500"),
    ("pick-calibration", "too narrow", "return max", "return min"),
    ("flash-budget", "counted values", "4 * (gru", "(gru"),
    ("flash-budget", "over the budget", "3 * hidden", "2 * hidden"),
    ("flash-budget", "room for more", "3 * hidden", "4 * hidden"),
    ("unseen-pedometer", "same half", "m.hidden : 2 * m.hidden", ": m.hidden"),
    ("unseen-wake-word", "first three", "n - 3 : n", ":3"),
    ("unseen-wake-word", "open-slice", "n - 3 : n", "n - 3 :"),
    ("unseen-bearing-monitor", "first layer", "num_layers - 1", "num_layers - 2"),
    ("unseen-bearing-monitor", "negative-index", "self.original.rnn.num_layers - 1", "-1"),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda each: f"{each[0]}: {each[1]}")
def test_a_mistake_is_named(mistake):
    name, words, *edits = mistake
    result = slipped(name, *edits)
    assert result.status == "wrong"
    assert words in result.feedback


def test_feedback_has_the_first_bad_step_and_a_plot():
    result = slipped("unroll-by-hand", "x[t], state", "x[t]")
    assert "first bad step is 2" in result.feedback
    assert "<img" in result._repr_html_()


def test_an_error_shows_the_learners_own_line():
    feedback = slipped("gru-step", "h @ w_hh.T", "h @ w_hh").feedback
    assert "RuntimeError" in feedback
    assert "(h @ w_hh + b_hh)" in feedback


def test_progress_follows_the_checks():
    first, second = (lab.exercises.get(name) for name in ("weight-shapes", "gate-order"))
    first.check(first.solution())
    second.check(3)
    assert (
        str(lab.exercises.progress(0)) == "1 of 2 solved\nweight-shapes: right\ngate-order: wrong"
    )
