"""The liveliest block reaches the extremes of real work. Leaving out the glitch keeps the 256
levels where the signal is."""

import numpy as np


def answer(recording: np.ndarray) -> np.ndarray:
    blocks = recording.reshape(-1, 200)
    clean = [block for block in blocks if np.abs(block).max() < 5]
    return max(clean, key=lambda block: block.std())
