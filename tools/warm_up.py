"""Do the slow first-time work: matplotlib's font cache, and the Cortex-M4's C library."""

import matplotlib.font_manager  # noqa: F401  (importing it builds the cache)

import rnn_edge_lab as lab

if __name__ == "__main__":
    lab.run(lab.cases.load("vpu-lstm").export(), None, "cortex-m4")
