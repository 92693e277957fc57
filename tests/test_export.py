"""`export` warns of each silent trap, and leaves the user's module alone."""

import copy
import subprocess
import sys
import warnings

import onnx
import pytest
import torch
from helpers import Net, assert_close, classifier, ort
from torch import nn

import rnn_edge_lab as lab

X = torch.randn(1, 10, 6)


def lstm(hidden=16, **settings):
    return Net(lambda self, x: self.rnn(x)[0], rnn=nn.LSTM(6, hidden, batch_first=True, **settings))


def warned(module, inputs=X, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        lab.export(module, inputs, **options)
    return " ".join(str(each.message) for each in caught if each.category is lab.ExportWarning)


def looped(self, x):
    state = None
    for t in range(x.size(1)):
        state = self.cell(x[:, t], state)
    return state[0]


def remembering(self, x):
    out, self.state = self.rnn(x, self.state)
    return out


def packed(self, x, lengths):
    out = self.rnn(nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True))[0]
    return nn.utils.rnn.pad_packed_sequence(out, batch_first=True)[0]


DYNAMO = {"exporter": "dynamo", "opset": 18}
TRAPS = {
    "froze the dynamic batch axis": (lstm, X, DYNAMO | {"dynamic_batch": True}),
    "no projection": (lambda: lstm(proj_size=8), X, DYNAMO),
    "right for one length only, here 10": (
        lambda: Net(looped, cell=nn.LSTMCell(6, 4)),
        X,
        {"dynamic_time": True},
    ),
    "opset 13, and the exporter wrote opset 18": (lstm, X, DYNAMO | {"opset": 13}),
    "Slice and Concat": (lambda: lstm(64), X, DYNAMO),
    "module.float()": (lambda: lstm().double(), X.double(), {}),
    "dropout is live": (lambda: lstm(num_layers=2, dropout=0.5).train(), X, {}),
    "training=self.training": (
        lambda: Net(lambda self, x: nn.functional.dropout(x, 0.5)),
        X,
        DYNAMO,
    ),
    "no memory": (lambda: Net(remembering, rnn=nn.GRU(6, 4), state=None), X, {}),
    "[2, 10, 16] where PyTorch gives [2, 6, 16]": (
        lambda: Net(packed, rnn=lstm().rnn),
        (torch.randn(2, 10, 6), torch.tensor([6, 4])),
        {},
    ),
    "no recurrent node": (lambda: Net(lambda self, x: self.rnn(x)[0], rnn=nn.RNN(6, 4)), X, DYNAMO),
}


@pytest.mark.parametrize("words", TRAPS)
def test_each_trap_is_named(words):
    make, inputs, options = TRAPS[words]
    assert words in warned(make(), inputs, **options)


def test_dynamos_first_export_has_a_stale_shape_and_its_second_a_frozen_length():
    script = (
        "import torch, rnn_edge_lab as lab\n"
        "for _ in range(2):\n"
        "    layer = torch.nn.LSTM(6, 16, batch_first=True)\n"
        "    lab.export(layer, torch.randn(1, 10, 6), "
        "exporter='dynamo', opset=18, dynamic_time=True)"
    )
    said = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stderr
    assert (
        0 < said.index("declares the example's fixed shape") < said.index("froze the dynamic time")
    )


def test_a_good_export_is_silent_and_runs_at_other_sizes():
    module, x = classifier(nn.LSTM, 6), torch.randn(3, 17, 6)
    options = {"dynamic_batch": True, "dynamic_time": True, "input_names": ["x"]}
    assert warned(module, **options) == ""
    assert_close(ort(lab.export(module, X, **options), {"x": x.numpy()}), [module(x)])


def test_the_module_is_not_changed():
    module = Net(remembering, rnn=nn.GRU(6, 4, 2, dropout=0.5), state=None).train()
    module(X)  # leaves a state that has a history
    state, weights = module.state, copy.deepcopy(module.state_dict())
    warned(module)
    assert module.training and module.rnn.training and module.state is state
    assert all(torch.equal(weights[name], each) for name, each in module.state_dict().items())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options", [{"opset": 11, "dynamic_time": True}, {"constant_folding": False}, DYNAMO]
)
def test_the_code_gives_the_same_file(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = nn.LSTM(6, 4).eval()
    inputs = (torch.randn(5, 2, 6), (torch.randn(1, 2, 4), torch.randn(1, 2, 4)))
    options = options | {"dynamic_batch": True}
    exec(
        lab.export_code(module, inputs, **options),
        {"torch": torch, "module": module, "example_inputs": inputs},
    )
    ours, theirs = lab.export(module, inputs, **options), onnx.load("model.onnx")
    # Dynamo numbers its values differently on its first export in a process.
    assert ours == theirs or "exporter" in options
    assert ours.graph.input == theirs.graph.input
    assert ours.opset_import == theirs.opset_import
    assert [v.name for v in ours.graph.input] == ["input", "hx_0", "hx_1"]


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(6, 4)

    def forward(self, x, gain=2.0, last=False):
        out = self.rnn(x * gain)[0]
        return out[-1] if last else out


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, DYNAMO, DYNAMO | {"dynamic_batch": True}])
@pytest.mark.parametrize("inputs", [(X,), (X, 0.5), (X, 3, True)])
def test_plain_numbers_do_not_become_inputs(inputs, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = Scaled()
    scope = {"torch": torch, "module": module, "example_inputs": inputs}
    exec(lab.export_code(module, inputs, **options), scope)
    for model in (lab.export(module, inputs, **options), onnx.load("model.onnx")):
        assert [value.name for value in model.graph.input] == ["x"]
        assert_close(ort(model, {"x": X.numpy()}), [module(*inputs)])


@pytest.mark.parametrize(
    ("module", "inputs", "options", "words"),
    [
        (lstm(proj_size=8), X, {}, "no projection"),
        (lstm(), X[..., :2], {}, "fails on inputs of shape"),
        (lstm(), X, {"opsett": 11}, "Did you mean 'opset'"),
        (lstm(), X, {"exporter": "dinamo"}, "Did you mean 'dynamo'"),
        ("model.pt", X, {}, "torch.nn.Module"),
    ],
)
def test_failures_name_their_cause(module, inputs, options, words):
    with pytest.raises(lab.LabError, match=words):
        lab.export(module, inputs, **options)
