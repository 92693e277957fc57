"""Rounding costs at most half a step. Clipping has no such bound, which is why a range that is too
narrow hurts most."""

import numpy as np


def answer(x: np.ndarray, scale: float, zero_point: int) -> np.ndarray:
    q = np.clip(np.round(x / scale) + zero_point, -128, 127)
    return (q - zero_point) * scale
