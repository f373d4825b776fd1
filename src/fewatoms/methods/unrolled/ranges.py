"""The range of each feature of the threshold network, which its 8 bits have to cover.

It is measured on made-up textures, so any weights get theirs without any data. A texture is a
small square that either repeats for ever or borders on others, which shows the network's
extremes at little cost.
"""

from functools import cache, lru_cache
from typing import NamedTuple, Self

import numpy as np

from fewatoms.weights import Weights, atom_noise, dilation

_SIDE, _TEXTURES = 8, 48
_FAINT = slice((_SIDE // 2) ** 2, 5 * (_SIDE // 2) ** 2)
"""The patches of the four textures that are about as strong as their noise."""
_NEIGHBOUR_CORRELATIONS = 0.0, 0.0, 0.8, 0.97
_OWN_MARGIN, _COMMON_MARGIN = 0.1, 0.45
"""On either side: of a feature's span, and of the median one, since the textures may hardly stir
some features. Saturating costs far more than coarser rounding."""


class Range(NamedTuple):
    """Each field is (steps, features)."""

    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    """Where detail is faint, since an error shows most there."""

    @classmethod
    def of(cls, steps: tuple[np.ndarray, ...]) -> Self:
        values = np.stack(steps)
        low, high = values.min((1, 2)), values.max((1, 2))
        faint = values[:, :, _FAINT]
        spans = high - low + 1e-3
        margin = _OWN_MARGIN * spans + _COMMON_MARGIN * np.median(spans, 1, keepdims=True)
        return cls(low - margin, high + margin, faint.mean((1, 2)))


def smooth_noise(
    rng: np.random.Generator, shape: tuple[int, int, int, int], correlation: float, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """(N, Y, X, C) squares of noise with this correlation between neighbours, and a patch's."""
    count, length, _, channels = shape
    distances = np.subtract.outer(*2 * [np.arange(max(side, length))])
    lags = correlation ** (distances**2) + 1e-6 * np.eye(len(distances))
    colours = (1 - correlation / 2) * np.eye(channels) + correlation / 2
    blur = np.linalg.cholesky(lags[:length, :length])
    noise = np.moveaxis(blur @ rng.normal(size=(count, channels, length, length)) @ blur.T, 1, 3)
    covariance = np.kron(np.kron(lags[:side, :side], lags[:side, :side]), colours)
    return noise @ np.linalg.cholesky(colours).T, covariance


def _textures(channels: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """Stripes, blocks and spots as (noises, textures, Y, X, C), and each noise's covariance."""
    rng, noisy, covariances = np.random.default_rng(0), [], []
    count, (y, x) = _TEXTURES // len(_NEIGHBOUR_CORRELATIONS), np.indices((_SIDE, _SIDE))
    for correlation in _NEIGHBOUR_CORRELATIONS:
        noise, covariance = smooth_noise(rng, (count, _SIDE, _SIDE, channels), correlation, side)
        covariances.append(covariance)
        down, across, phase = rng.integers(-3, 4, (3, count, 1, 1))
        shapes = np.cos((down * y + across * x + phase / 2) * 2 * np.pi / _SIDE)
        blocks = np.sign(rng.normal(size=(len(shapes[::4]), 2, 2)))
        shapes[::4] = np.kron(blocks, np.ones((_SIDE // 2, _SIDE // 2)))
        shapes[1::8] = rng.random(shapes[1::8].shape) < 0.05
        contrasts = np.geomspace(0.3, 100, count)[:, None, None, None]
        tints = rng.choice([-1, 1], (count, 1, 1, 1)) + rng.normal(0, 0.6, (count, 1, 1, channels))
        textures = noise + contrasts * tints * shapes[..., None]
        textures[0] = 0
        noisy.append(textures - textures.mean((1, 2), keepdims=True))
    return np.array(noisy, np.float32), np.array(covariances, np.float32)


@cache
def _places(count: int, side: int, offsets: range, stride: int) -> np.ndarray:
    beyond, near = np.divmod(np.add.outer(range(0, side, stride), offsets), side)
    own = np.arange(count).reshape(-1, 1, 1, 1, 1)  # the even ones repeat
    texture = (own + own % 2 * (5 * beyond[:, None, :, None] + 2 * beyond[:, None])) % count
    return (texture * side + near[:, None, :, None]) * side + near[:, None]


def _windows(grid: np.ndarray, offsets: range, stride: int = 1) -> np.ndarray:
    """(noises, places, entries) around each place of (noises, textures, Y, X, C)."""
    count, side = grid.shape[1:3]
    index = _places(count, side, offsets, stride)
    windows = grid.reshape(len(grid), count * side**2, -1).take(index, 1, mode="clip")
    return windows.reshape(len(grid), -1, len(offsets) ** 2 * grid.shape[4])


@lru_cache(maxsize=8)
def measured(weights: Weights) -> list[Range]:
    """Of the codes' sizes, the activity and the context: what squeeze, mix and expand are given."""
    channels, side, atoms, steps, width = weights.shape
    (noisy, covariance), q, seen = _textures(channels, side), side // 2, []
    grid = *noisy.shape[:2], _SIDE // 2, _SIDE // 2, -1
    estimate, codes, context = noisy, np.float32(0), np.float32(0)
    for k in range(steps):
        analysis = weights.analysis[k].reshape(-1, atoms)
        deviation, tilt = (each[:, None] for each in atom_noise(analysis, covariance))
        codes = codes + _windows(estimate, range(side), 2) @ analysis
        sizes = abs(codes) / (abs(codes) + 2 * deviation)
        activity = sizes @ weights.squeeze[k] + context / 2
        near = _windows(activity.reshape(grid), range(-dilation(k), 2 * dilation(k), dilation(k)))
        bias = tilt @ weights.spectrum[k] + weights.mix_bias[k]
        context = context / 2 + np.maximum(near @ weights.mix[k].reshape(-1, width) + bias, 0)
        score = context @ weights.expand[k] + weights.threshold_bias[k]
        threshold = deviation * np.log(1 + np.exp(np.minimum(score, 80)))
        codes = np.minimum(np.maximum(codes, -threshold), threshold)
        # Seen from a square of pixels, synthesis gathers the codes of the q x q patches over it.
        synthesis = weights.synthesis[k].reshape(atoms, q, 2, q, -1).transpose(1, 3, 0, 2, 4)
        squares = _windows(codes.reshape(grid), range(0, -q, -1)) @ synthesis.reshape(
            -1, 4 * channels
        )
        removed = squares.reshape(-1, _SIDE // 2, 2, 2 * channels).swapaxes(1, 2) / q**2
        estimate = noisy - removed.reshape(noisy.shape)
        seen.append((sizes, activity, context))
    return [Range.of(each) for each in zip(*seen, strict=True)]
