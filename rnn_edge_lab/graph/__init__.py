"""Read an ONNX model and answer questions about it."""
