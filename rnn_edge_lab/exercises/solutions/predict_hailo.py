"""A makes 12 blocks and B makes 24, against a limit of 16. The limit does not apply to RNN. D has
no LSTM node left to reject, but no long unrolled cell is known to compile."""

answer = {"A": "accepted", "B": "rejected", "C": "accepted", "D": "unknown"}
