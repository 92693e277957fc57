"""Time `fix` beside the by-hand way for LSTM(14, 64): python tools/benchmark.py

By hand means: rewrite the layer as a loop over LSTMCell, export it, and simplify it with onnxslim.
"""

import io
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx
import onnxslim
import torch

import rnn_edge_lab as lab


class CellLoop(torch.nn.Module):
    def __init__(self, lstm: torch.nn.LSTM) -> None:
        super().__init__()
        self.cell = torch.nn.LSTMCell(lstm.input_size, lstm.hidden_size)
        self.cell.load_state_dict({k.removesuffix("_l0"): v for k, v in lstm.state_dict().items()})

    def forward(self, input: torch.Tensor) -> tuple[torch.Tensor, ...]:
        state, outputs = None, []
        for t in range(input.size(1)):
            state = self.cell(input[:, t], state)
            outputs.append(state[0])
        return torch.stack(outputs, 1), state[0][None], state[1][None]


def by_hand(lstm: torch.nn.LSTM, x: torch.Tensor, dynamo: bool = False) -> onnx.ModelProto:
    module, file = CellLoop(lstm).eval(), io.BytesIO()
    if dynamo:
        return onnxslim.slim(torch.onnx.export(module, (x,), verbose=False).model_proto)
    torch.onnx.export(module, (x,), file, dynamo=False, opset_version=17, input_names=["input"])
    return onnxslim.slim(onnx.load_from_string(file.getvalue()))


def seconds(*tasks: Callable[[], object], rounds: int) -> list[float]:
    """The median of each task, after one call to warm up. They take turns, to share any load."""
    times: list[list[float]] = [[] for _ in tasks]
    for _ in range(rounds + 1):
        for task, own in zip(tasks, times, strict=True):
            start = time.perf_counter()
            task()
            own.append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in times]


def main() -> None:
    import onnxruntime  # after rnn_edge_lab has turned its telemetry off

    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    lstm, x = torch.nn.LSTM(14, 64, batch_first=True), torch.randn(1, 30, 14)
    models = [lab.export(lstm, each) for each in (x, torch.randn(1, 300, 14))]
    fixes = [partial(lab.fix, model, "portable") for model in models]
    short, long, legacy = seconds(*fixes, partial(by_hand, lstm, x), rounds=5)
    (dynamo,) = seconds(partial(by_hand, lstm, x, dynamo=True), rounds=1)
    print(f"fix, 30 steps: {short * 1e3:.0f} ms")
    print(f"by hand, TorchScript: {legacy * 1e3:.0f} ms ({legacy / short:.1f} times as long)")
    print(f"by hand, dynamo: {dynamo * 1e3:.0f} ms ({dynamo / short:.1f} times as long)")
    print(f"fix, 300 steps: {long * 1e3:.0f} ms ({long / short:.1f} times 30 steps)")

    ours, longer, theirs = fixes[0]().model, fixes[1]().model, by_hand(lstm, x)
    for name, model in (("fix, 30", ours), ("fix, 300", longer), ("by hand, 30", theirs)):
        weights = sum(len(t.raw_data) for t in model.graph.initializer if t.data_type == t.FLOAT)
        print(f"{name} steps: {len(model.graph.node):,} nodes, {weights:,} bytes of weights")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [
        onnxruntime.InferenceSession(m.SerializeToString(), options) for m in (ours, theirs)
    ]
    runs = seconds(*(partial(s.run, None, {"input": x.numpy()}) for s in sessions), rounds=2000)
    print(f"one run in onnxruntime: fix {runs[0] * 1e6:.0f} us, by hand {runs[1] * 1e6:.0f} us")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(lab.cases.load("neural-art-lstm").export(), path)
        commands = (["-m", "rnn_edge_lab", "check", path], ["-c", "import onnx, onnx_ir"])
        calls = (
            partial(subprocess.run, [sys.executable, *c], capture_output=True) for c in commands
        )
        check, imports = seconds(*calls, rounds=5)
    print(f"the check command, all targets: {check:.2f} s (importing ONNX alone: {imports:.2f} s)")


if __name__ == "__main__":
    main()
