"""Stacked layers pass on the sequence Y, not a final state. In B the final state still reaches an
LSTM, through the Relu. C reads a final state but feeds no LSTM, which only gets a warning."""

answer = {"A": "accepted", "B": "rejected", "C": "accepted"}
