"""The weights of each step, laid out for the kernel and adapted to one noise covariance."""

from typing import NamedTuple

import numpy as np

from fewatoms.kernels.vector import aligned_zeros, whole_vectors
from fewatoms.weights import Weights, atom_noise, dilation, in_cells

# Winograd's F(6, 3) along the rows: 8 products give 6 outputs of a 3-tap filter, in place of 18.
OUTPUTS, PRODUCTS = 6, 8
_POINTS = np.array([0, 1, -1, 2, -2, 0.5, -0.5])


def _evaluation(terms: int) -> np.ndarray:
    """Takes a polynomial's coefficients to its values at the points, and at infinity."""
    return np.vstack([_POINTS[:, None] ** np.arange(terms), np.eye(terms)[-1]])


TRANSFORM_IN = np.linalg.inv(_evaluation(PRODUCTS)).T.astype(np.float32, order="C")
TRANSFORM_OUT = _evaluation(OUTPUTS).T.astype(np.float32, order="C")


class Step(NamedTuple):
    """Atoms and features are padded with zeros to whole vectors.

    A patch is made of squares of 2 x 2 pixels, and its entries are in the order (row of squares,
    column of pixels, row within the square, channel).
    """

    is_first: bool
    dilation: int
    analysis: np.ndarray
    squeeze: np.ndarray
    mix: np.ndarray
    """(product, row of the 3 x 3, features in, features out)"""
    mix_bias: np.ndarray
    """(cells, features). Where the spectrum is the same everywhere, there is one cell."""
    expand: np.ndarray
    threshold_bias: np.ndarray
    deviation: np.ndarray
    """(cells, atoms): of the noise on each atom."""
    synthesis: np.ndarray
    """Divided by how many patches cover a pixel."""


def _padded(array: np.ndarray, axes: tuple[int, ...], fill: float = 0) -> np.ndarray:
    shape = tuple(whole_vectors(n) if axis in axes else n for axis, n in enumerate(array.shape))
    result = aligned_zeros(shape)
    result += fill
    result[tuple(map(slice, array.shape))] = array
    return result


def prepare(weights: Weights, covariance: np.ndarray) -> list[Step]:
    """`covariance` is a patch's, in (row, column, channel) order, with a mean diagonal of 1."""
    channels, side, atoms, steps, _ = weights.shape
    cells = side // 2
    order = np.arange(len(covariance)).reshape(cells, 2, side, channels).swapaxes(1, 2).ravel()
    analysis = weights.analysis.reshape(steps, -1, atoms)
    deviation, tilt = atom_noise(analysis, covariance.astype(np.float32))
    mix_bias = (tilt[:, None] @ weights.spectrum)[:, 0] + weights.mix_bias
    mix = _evaluation(3).astype(np.float32) @ weights.mix.reshape(steps, 3, 3, -1)
    mix = mix.reshape(steps, 3, PRODUCTS, *weights.mix.shape[-2:]).swapaxes(1, 2)
    arrays = (
        _padded(analysis[:, order], (2,)),
        _padded(weights.squeeze, (1, 2)),
        _padded(mix, (3, 4)),
        _padded(mix_bias[:, None], (2,)),
        _padded(weights.expand, (1, 2)),
        _padded(weights.threshold_bias, (1,)),
        _padded(deviation[:, None], (2,), fill=1),
        _padded(weights.synthesis.reshape(steps, atoms, -1)[..., order] / cells**2, (1, 2)),
    )
    return [Step(k == 0, dilation(k), *(array[k] for array in arrays)) for k in range(steps)]


def localised(steps: list[Step], weights: Weights, gains: np.ndarray) -> list[Step]:
    """For cells with these (steps, cells, atoms) factors on the noise's variance."""
    _, _, atoms, _, width = weights.shape
    result = []
    for step, spectrum, gain in zip(steps, weights.spectrum, gains, strict=True):
        deviation, bias = in_cells(
            step.deviation[:, :atoms], step.mix_bias[:, :width], spectrum, gain
        )
        deviation, bias = _padded(deviation, (1,), fill=1), _padded(bias, (1,))
        result.append(step._replace(deviation=deviation, mix_bias=bias))
    return result
