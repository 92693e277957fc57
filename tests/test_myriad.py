"""Intel's real Myriad compiler of 2021.3, which needs no device. Opt in: see docs/figures.md."""

import os
import subprocess
from pathlib import Path

import onnx
import pytest
import torch
from helpers import classifier, export

import rnn_edge_lab as lab

ENVIRONMENT = os.environ.get("OPENVINO_2021_ENV")
TARGET = "openvino-2020.3-vpu"
pytestmark = pytest.mark.skipif(not ENVIRONMENT, reason="opt-in: set OPENVINO_2021_ENV")


def compile_for_myriad(model, folder):
    """Through the Model Optimizer, as in the forum thread. Returns the error, if any."""
    packages = Path(ENVIRONMENT, "lib/python3.7/site-packages")
    libraries = packages / "openvino/libs"
    (folder / "intel").mkdir()
    (folder / "intel/isip").write_text("0")  # declines telemetry
    onnx.save(model, folder / "m.onnx")
    settings = {"HOME": folder, "PYTHONPATH": packages / "mo", "LD_LIBRARY_PATH": libraries}
    for command in (
        [Path(ENVIRONMENT, "bin/python"), packages / "mo_onnx.py", "--input_model", "m.onnx"],
        [libraries / "myriad_compile", "-m", "m.xml", "-o", "m.blob"],
    ):
        done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, text=True)
        if done.returncode:
            return done.stdout + done.stderr
    assert (folder / "m.blob").stat().st_size
    return None


def gru(**options):
    return export(classifier(torch.nn.GRU, num_layers=2), torch.randn(1, 4, 5), **options)


def test_it_refuses_a_raw_gru(tmp_path):
    error = compile_for_myriad(gru(opset=11), tmp_path)
    assert 'unsupported layer type "GRUSequence"' in error
    assert lab.explain(error)[0].code == "fused-recurrent-layer"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "options", [{"opset": 11}, {"opset": 17}, {"exporter": "dynamo", "opset": 18}]
)
def test_it_compiles_the_repaired_gru(options, stream, tmp_path):
    assert (
        compile_for_myriad(lab.fix(gru(**options), TARGET, stream=stream).model, tmp_path) is None
    )


@pytest.mark.parametrize("name", lab.cases.NAMES)
def test_it_compiles_the_repaired_cases(name, tmp_path):
    model = lab.cases.load(name, **{"steps": 5} if name == "encoder-decoder" else {}).export()
    assert compile_for_myriad(lab.fix(model, TARGET).model, tmp_path) is None
