"""A team's own target."""

import pytest
from helpers import codes, layer_model

import rnn_edge_lab as lab

FORMAT_1 = """\
format = 1
version = "AcmeCC 3"
cut_with = "Slice"

[[rules]]
code = "too-many-steps"
when = { op = ["GRU"] }
limit = 3
grade = "observed"
source = "our ticket 12"
message = "E17: $node has $blocks steps"
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "acme.toml"


@pytest.mark.parametrize(
    "content", [FORMAT_1.encode(), FORMAT_1.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_it_serves_check_fix_and_explain(path, content):
    path.write_bytes(content)
    report = lab.check(layer_model("GRU"), path)
    assert (report.target, report.verdict) == ("acme", "rejected")
    assert report.findings[0].vendor_message == "E17: layer has 4 steps"
    assert codes(lab.check(layer_model("LSTM"), str(path))) == []
    assert lab.fix(layer_model("GRU"), path).report.verdict == "accepted"
    assert lab.explain("E17: gru_9 has 99 steps", targets=[path])[0].code == "too-many-steps"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("limit = 3", 'limit = "3"', "'rules[0].limit' must be a whole number"),
        ("limit = 3", "", "'rules[0].limit' is missing"),
        ("limit = 3", "limit = 3\nops = []", "'rules[0].ops' has no effect"),
        ("grade", "graed", "'rules[0].graed'"),
        ("observed", "seen", "'rules[0].grade'"),
        ("too-many-steps", "too-many-step", "Did you mean 'too-many-steps'"),
        ("$blocks", "$block", "'rules[0].message'"),
        ("op =", "kind =", "'rules[0].when'"),
        ('["GRU"]', '"GRU"', "'rules[0].when.op'"),
        ('version = "AcmeCC 3"', "", "'version' is missing"),
        ("[[rules]]", "[rules]", "[[rules]]"),
        ("format = 1", "format = 2", "newer"),
        ("format = 1", "format 1", "line 1"),
    ],
)
def test_a_mistake_is_reported_by_key(path, old, new, words):
    path.write_text(FORMAT_1.replace(old, new))
    with pytest.raises(lab.LabError) as caught:
        lab.check(layer_model("GRU"), path)
    assert "acme.toml" in str(caught.value)
    assert words in str(caught.value)
