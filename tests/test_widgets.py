"""The widgets' callbacks, which nbval never calls."""

import base64
import datetime

import onnx
import pytest
import torch
from helpers import classifier, layer_model

import rnn_edge_lab as lab
from rnn_edge_lab.widgets import DriftExplorer, Explorer, GraphView, PasteBox


def choose(explorer, **settings):
    for name, value in settings.items():
        explorer._controls[name].value = value
    return explorer._view.variant


def labels(variant):
    return [side["label"] for side in variant["sides"]]


def test_a_variant_seen_before_costs_no_export(monkeypatch):
    explorer, exports = Explorer("neural-art-lstm"), []
    real = torch.onnx.export
    monkeypatch.setattr(torch.onnx, "export", lambda *a, **k: (exports.append(1), real(*a, **k)))
    busy = []
    explorer._view.observe(lambda change: busy.append(change.new), "busy")
    assert labels(choose(explorer, dynamic_batch=False)) == ["Before: unknown"]
    assert busy == ["Working…", ""]
    choose(explorer, dynamic_batch=True, target="st-cpu")
    assert labels(choose(explorer, repair="fix")) == ["Before: rejected", "After: accepted"]
    choose(explorer, dynamic_batch=False)
    assert len(exports) == 1


def test_an_ignored_option_is_shown_as_such():
    explorer = Explorer("vpu-lstm")
    assert "Option ignored" in choose(explorer, exporter="dynamo")["sides"][0]["html"]
    assert explorer._controls["opset"].description == "Opset (ignored)"
    choose(explorer, exporter="torchscript")
    assert explorer._controls["opset"].description == "Opset"


def test_failures_leave_it_usable():
    module = torch.nn.Sequential(torch.nn.LayerNorm(3), torch.nn.Hardswish())
    explorer = Explorer(module, torch.randn(1, 2, 3), opset=99)
    assert "The export failed" in explorer._view.variant["problem"]
    assert labels(choose(explorer, opset=17)) == ["Before: accepted"]
    variant = choose(explorer, repair="stream")
    assert "cannot stream" in variant["problem"] and len(variant["sides"]) == 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["hailo-state-inputs", "encoder-decoder"])
def test_the_code_to_copy_writes_what_save_does(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    explorer = Explorer(name, repair="fix", dynamic_time=True, dynamic_batch=True)
    exec(explorer._view.variant["code"], {})
    explorer._save()
    assert "exists" in explorer._said.value  # the code wrote model.onnx
    explorer._name.value = "saved.onnx"
    explorer._save()
    assert onnx.load("saved.onnx") == onnx.load("repaired.onnx")


def test_an_upload():
    explorer = Explorer()
    upload, shapes, _ = explorer.children[0].children[1].children

    def send(content):
        file = {"name": "m.onnx", "type": "", "size": 1, "last_modified": datetime.datetime.now()}
        upload.value = [file | {"content": memoryview(content)}]

    send(b"junk")
    assert "not a valid ONNX model" in explorer._view.variant["problem"]
    send(
        lab.export(
            classifier(torch.nn.GRU), torch.randn(1, 4, 5), dynamic_time=True, input_names=["x"]
        ).SerializeToString()
    )
    assert "--shape" in choose(explorer, repair="fix")["problem"]
    shapes.value = "x=1,3,5"
    assert labels(explorer._view.variant) == ["Before: rejected", "After: accepted"]


def test_the_graph_view_marks_a_node_that_had_no_name():
    model = layer_model("GRU")
    model.graph.node[0].name = ""
    (side,) = GraphView(model, "portable").variant["sides"]
    drawn = onnx.load_from_string(base64.b64decode(side["graph"]))
    assert side["marks"] == [(drawn.graph.node[0].name, "error")]


def test_the_paste_box():
    box = PasteBox("AssertionFailed: outputs.size() == 1")
    assert "lstm-has-three-outputs" in box._answer.value
    box._box.value = "<b>hello"
    assert "No known vendor message" in box._answer.value


def test_the_drift_widget_follows_its_controls():
    step, x = lab.fix(layer_model("GRU"), "portable", stream=True).model, torch.randn(30, 1, 3)
    widget = DriftExplorer(step, x, {"quiet": x / 10})
    images = {bytes(widget._image.value)}
    for control, value in [
        ("_calibration", "the stream itself"),
        ("_precision", "fp16"),
        ("_reset", True),
    ]:
        getattr(widget, control).value = value
        images.add(bytes(widget._image.value))
    assert len(images) == 4 and widget._calibration.disabled
