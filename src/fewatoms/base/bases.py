"""Fixed changes of basis: cosines, and two ways to split colour into luma and chroma."""

import numpy as np

OPPONENTS = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
"""Orthonormal rows: luma and two chroma directions."""
TO_YCC = np.array([[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]])
"""JPEG's rows: Y, Cb and Cr."""


def cosines(length: int) -> np.ndarray:
    """The orthonormal DCT, one frequency a row. Of length 3, it is luma and two chromas."""
    ramp = np.arange(length)
    rows = np.cos((ramp + 0.5) * ramp[:, None] * np.pi / length)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)
