"""How many steps of a set of weights need more than 8 bits.

Weights that were trained in float32 alone may pass on what they know in a feature's last digits.
Later steps amplify the rounding of the first ones most, so those get shorts until it is harmless.
"""

from functools import lru_cache

import numpy as np

from fewatoms.base.parallel import serial_blas
from fewatoms.kernels.dot import Dots
from fewatoms.methods.unrolled.ranges import smooth_noise
from fewatoms.methods.unrolled.steps import even_noise
from fewatoms.methods.unrolled.stream import Precision, Stream
from fewatoms.weights import Weights

_SIDE, _CORRELATION = 48, 0.8
_NUDGE = 0.002
_HARMFUL, _HARMLESS = 0.02, 0.012
"""In sigmas. The first is worth compiling a second kernel for, and then a further step is cheap."""


def rounding_error(weights: Weights, precision: Precision) -> float:
    """In sigmas, on a made-up picture. The least nudge to it rounds everything differently."""
    channels, side, _, steps, _ = weights.shape
    rng = np.random.default_rng(0)
    (noise,), covariance = smooth_noise(rng, (1, _SIDE, _SIDE, channels), _CORRELATION, side)
    y, x = np.indices((_SIDE, _SIDE))[..., None] / _SIDE
    picture = noise + 3 * y * np.sin(40 * x * (x + y)) + 3 * (x + y / 2 > 1)
    patches = (_SIDE + side) // 2 - 1
    stream = Stream(weights, precision, (_SIDE // 2,) * 2, ((0, patches) * 2,) * steps, 1)
    told, nudge = (
        even_noise(weights, covariance.astype(np.float32)),
        rng.normal(0, _NUDGE, noise.shape),
    )
    first, second = np.empty((2, *noise.shape), np.float32)
    for pixels, out in (picture, first), (picture + nudge, second):
        stream(pixels, 1, told, 1, 0, (0, 0), out)
    return float(np.std(first - second) / np.sqrt(2))


@lru_cache(maxsize=8)
def needed(weights: Weights, dots: Dots) -> Precision:
    precision = Precision(dots)
    with serial_blas():
        if dots.of_bytes == dots.of_shorts or rounding_error(weights, precision) < _HARMFUL:
            return precision
        for count in range(1, weights.shape.steps + 1):
            if rounding_error(weights, precision := Precision(dots, count)) < _HARMLESS:
                break
    return precision
