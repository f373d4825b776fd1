"""The weights of all steps, rounded and laid out for the kernel, and the noise that they see."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fewatoms.base.parallel import serial_blas
from fewatoms.kernels.dot import FLOATS, Dots
from fewatoms.kernels.narrow import BLOCK_ROWS, packed
from fewatoms.kernels.vector import aligned_zeros
from fewatoms.methods.unrolled import ranges
from fewatoms.weights import Weights, atom_noise, dilation, in_cells

LARGEST_SHORT = 2**15 - 1
UNITS_PER_SIGMA = 256
"""Of the pixels, and of the codes in their patch's noise. So a short holds up to 128 sigma."""
CARRIED, BLANK, GAIN, OFFSET = range(4)


class Steps(NamedTuple):
    """Axis 0 counts steps. Atoms and features are padded with zeros to whole blocks of rows.

    A patch's pixels are in the order (row of cells, column of cells, channel, y, x).
    """

    largest: np.float32
    """Of the threshold network's inputs."""
    dilations: np.ndarray
    analysis: np.ndarray
    exact_analysis: np.ndarray
    """In float32, for pixels that do not fit shorts."""
    squeeze: np.ndarray
    mix: np.ndarray
    expand: np.ndarray
    synthesis: np.ndarray
    """Divided by how many patches cover a pixel."""
    features: np.ndarray
    """(steps, 4, features). As inputs, the activity gains context * CARRIED, and is BLANK where
    it is 0; and the context is context * GAIN + OFFSET."""


class Noise(NamedTuple):
    """(steps, cells, ...). Where the spectrum is the same everywhere, there is one cell."""

    deviation: np.ndarray
    """On each atom, in the codes' unit."""
    mix_bias: np.ndarray


def _padded(array: np.ndarray, axis: int = -1, fill: float = 0) -> np.ndarray:
    shape = list(array.shape)
    shape[axis] += -shape[axis] % BLOCK_ROWS
    result = aligned_zeros(tuple(shape))
    if fill:
        result[...] = fill
    result[tuple(map(slice, array.shape))] = array
    return result


@lru_cache(maxsize=8)
def _code_units(weights: Weights) -> np.ndarray:
    """(atoms,). Codes pass from step to step, so all steps share them."""
    norms = np.sqrt(np.square(weights.analysis).sum((1, 2, 3))).max(0)
    return norms.clip(min=0.01) / UNITS_PER_SIGMA


@lru_cache(maxsize=8)
def prepared(weights: Weights, dots: Dots) -> Steps:
    channels, side, atoms, steps, _ = weights.shape
    norms = _code_units(weights) * UNITS_PER_SIGMA
    q = side // 2
    order = np.arange(side**2 * channels).reshape(q, 2, q, 2, -1).transpose(0, 2, 4, 1, 3).ravel()
    analysis = weights.analysis.reshape(steps, -1, atoms)[:, order] / norms
    synthesis = weights.synthesis.reshape(steps, atoms, -1)[..., order] * (norms[:, None] / q**2)

    largest = np.float32(255 if dots.of_bytes.inputs == np.uint8 else LARGEST_SHORT)

    def as_inputs(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gain and the offset that make this range start at 0 and end at the largest."""
        gain = largest / (high - low)
        return gain, np.rint(-low * gain)

    def layer(matrix: np.ndarray, bias: np.ndarray, *inputs: np.ndarray) -> np.ndarray:
        """For (steps, taps, in, out) weights, and inputs of this gain, offset and mean."""
        gain, offset, mean = (each[:, None] for each in inputs)
        matrix = matrix / gain[..., None]
        bias = bias - (offset[..., None, :] @ matrix).sum((1, 2))
        typical = _padded(np.broadcast_to(mean * gain + offset, matrix.shape[:3]))
        matrix = _padded(matrix, 2).reshape(steps, -1, matrix.shape[3])
        return packed(dots.of_bytes, matrix, bias, typical.reshape(steps, -1), typical.shape[1])

    with serial_blas():
        sizes, activity, context = ranges.measured(weights)
        to_sizes = as_inputs(np.zeros_like(sizes.low), np.ones_like(sizes.low))
        # Beyond the image the activity is 0, so its range must hold that.
        gain, blank = as_inputs(activity.low.clip(max=0), activity.high.clip(min=0))
        to_context = as_inputs(context.low.clip(min=0), context.high)
        mix = weights.mix.reshape(steps, 9, *weights.mix.shape[3:])
        return Steps(
            largest,
            np.array([dilation(k) for k in range(steps)]),
            packed(dots.of_shorts, analysis),
            packed(FLOATS, analysis),
            layer((weights.squeeze * gain[:, None])[:, None], blank, *to_sizes, sizes.mean),
            layer(mix, np.zeros_like(blank), gain, blank, activity.mean),
            layer(weights.expand[:, None], weights.threshold_bias, *to_context, context.mean),
            packed(dots.of_shorts, _padded(synthesis, 1)),
            _padded(np.stack([gain / 2 * (np.arange(steps) > 0)[:, None], blank, *to_context], 1)),
        )


def even_noise(weights: Weights, covariance: np.ndarray) -> Noise:
    """`covariance` is a patch's, in (row, column, channel) order, with a mean diagonal of 1."""
    _, _, atoms, steps, _ = weights.shape
    deviation, tilt = atom_noise(weights.analysis.reshape(steps, -1, atoms), covariance)
    mix_bias = tilt[:, None] @ weights.spectrum + weights.mix_bias[:, None]
    return Noise(_padded(deviation[:, None] / _code_units(weights), fill=1), _padded(mix_bias))


def localised(noise: Noise, weights: Weights, gains: np.ndarray) -> Noise:
    """For cells with these (steps, cells, atoms) factors on the noise's variance."""
    _, _, atoms, _, width = weights.shape
    even = noise.deviation[..., :atoms], noise.mix_bias[..., :width]
    deviation, mix_bias = in_cells(*even, weights.spectrum, gains)
    return Noise(_padded(deviation, fill=1), _padded(mix_bias))
