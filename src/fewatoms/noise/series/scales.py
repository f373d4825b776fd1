"""Haar coefficients in which the noise has unit variance, whatever its spectrum and colour."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewatoms.noise.gaussian import GaussianNoise

LEVELS = 3
_SIGNS = np.array([[1, 1, 1, 1], [1, -1, 1, -1], [1, 1, -1, -1], [1, -1, -1, 1]]).reshape(4, 2, 2)
_LEAST_POWER = 0.02
"""Of the variance: where a spectrum claims less, rounding and its own error are larger."""


def filtered_covariance(noise: GaussianNoise, kernel: np.ndarray) -> np.ndarray:
    """(C, C): of the noise after this square filter."""
    size = 2 * len(kernel) - 1
    overlap = np.fft.irfft2(
        abs(np.fft.rfft2(kernel, (size, size), (0, 1))) ** 2, (size, size), (0, 1)
    )
    lags = noise.lags(size // 2)
    near = slice(len(lags) // 2 - size // 2, len(lags) // 2 + size // 2 + 1)
    return np.tensordot(np.fft.fftshift(overlap), lags[near, near], 2)


def whitener(noise: GaussianNoise, kernel: np.ndarray) -> np.ndarray:
    """(C, C): takes rows of noise that went through this filter to unit variance."""
    powers, axes = np.linalg.eigh(filtered_covariance(noise, kernel))
    least = _LEAST_POWER * max(noise.sigma**2 * np.sum(kernel**2), powers[-1])
    return (axes / np.sqrt(powers.clip(min=least))).astype(np.float32)


def mixed(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`x @ matrix`, which is slow for many small products."""
    return (
        x * matrix[0, 0]
        if len(matrix) == 1
        else (x.reshape(-1, len(matrix)) @ matrix).reshape(x.shape)
    )


def binned(x: np.ndarray) -> np.ndarray:
    """The sums of 2 x 2 cells of (..., Y, X, C). An odd last row or column is left out."""
    height, width = (size // 2 * 2 for size in x.shape[-3:-1])
    x = x[..., 0:height:2, :width, :] + x[..., 1:height:2, :width, :]
    return x[..., 0::2, :] + x[..., 1::2, :]


def finest(x: np.ndarray) -> np.ndarray:
    """The diagonal detail of those cells, which holds the least of a picture."""
    height, width = (size // 2 * 2 for size in x.shape[-3:-1])
    x = x[..., 0:height:2, :width, :] - x[..., 1:height:2, :width, :]
    return (x[..., 0::2, :] - x[..., 1::2, :]) / 2


@dataclass(frozen=True, eq=False)
class Scales:
    noise: GaussianNoise

    @cached_property
    def _whiteners(self) -> list[list[np.ndarray]]:
        return [
            [whitener(self.noise, np.kron(signs, np.ones((2**level,) * 2))) for signs in _SIGNS]
            for level in range(LEVELS)
        ]

    def details(self, x: np.ndarray, count: int = LEVELS) -> list[np.ndarray]:
        """Of (T, Z, Y, X, C), from fine to coarse: (T, 3, Z, rows, columns, C), and then the means.

        The sides must be 2 ** count or more.
        """
        found = []
        for whiteners in self._whiteners[:count]:
            height, width = (size // 2 * 2 for size in x.shape[2:4])
            top, bottom = x[:, :, 0:height:2, :width], x[:, :, 1:height:2, :width]
            sums, steps = top + bottom, top - bottom
            parts = [
                combine(rows[..., 0::2, :], rows[..., 1::2, :])
                for rows in (sums, steps)
                for combine in (np.add, np.subtract)
            ]
            x, white = parts[0], np.stack(list(map(mixed, parts, whiteners)), 1)
            found.append(white[:, 1:])
        return [*found, white[:, :1]]


def at_level(
    details: list[np.ndarray], sizes: np.ndarray, level: np.ndarray
) -> Iterator[np.ndarray]:
    """`Scales.details`, if the noise is multiplied by (T,) sizes and by a (Z, Y, X) level."""
    variance, factors = level[..., None] ** 2, 1 / sizes.reshape(-1, 1, 1, 1, 1, 1)
    for number, part in enumerate(details, 1):
        variance = binned(variance) / 4 if number < len(details) else variance
        yield part * (factors / np.sqrt(variance))
