"""`shapes` gives the length, which no tool can guess, and `values` folds the gain into the graph.
With static shapes the zero state folds too."""

import onnx

import rnn_edge_lab as lab


def answer(model: onnx.ModelProto, features: int) -> onnx.ModelProto:
    return lab.fix(model, "st-cpu", shapes={"x": (1, 25, features)}, values={"gain": 0.5}).model
