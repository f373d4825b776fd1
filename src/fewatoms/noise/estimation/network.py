"""A small network that tells noise from texture, given every block's measurements.

Noise is what all blocks have in common, so the network sees them as a set. It says how far to
trust each block in each ring of frequencies, and how large the noise is there. The spectrum is the
trusted blocks' mean power, less the texture that the network judges to be left in it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fewatoms.base.arrays import Array, like, namespace
from fewatoms.noise.estimation.blocks import Blocks
from fewatoms.noise.spectrum import BANDS, RING_OF_BAND, RINGS

POWERS = 3 * BANDS
BLOCK_FEATURES = POWERS + 12
IMAGE_FEATURES = POWERS + 3
ROUNDS, HEADS = 3, 4
_RING_OF_POWER = (RINGS * np.arange(3)[:, None] + RING_OF_BAND).ravel()
_LOG_UNIT = 2.0
_TEXTURE_OFFSETS = np.array([0.5, 0.2, 1, 0.5, 0.3, 1.5, 0.5, 0.5, 3])
_TEXTURE_SCALES = np.tile([2, 1, 0.5], 3)
ARCHIVE_KIND = "noise estimator"


class Features(NamedTuple):
    blocks: Array
    """(N, BLOCK_FEATURES), which start with log powers over `quiet`. Grey has zeros for chroma."""
    image: Array
    quiet: Array
    """(POWERS,): the log power that a fifth of the blocks stay under."""


class Verdict(NamedTuple):
    """Each field has a leading batch axis."""

    log_power: Array
    """(POWERS,) of the noise, where the level is 1."""
    log_level: Array
    """(N,): the factor on each block's standard deviation."""
    doubt: Array
    """(N,): the expected error of `log_level`."""
    trust: Array
    """(N, POWERS): weights on the blocks that sum to 1."""
    white: Array
    """The log odds that the spectrum is flat."""
    uniform: Array
    """The log odds that the level is the same everywhere."""


def features(blocks: Blocks) -> Features:
    """Unchanged by any scaling or offset of the pixels."""
    count, channels, _ = blocks.power.shape
    floor = 1e-5 * blocks.power[:, 0, 10:].mean(1, keepdims=True) + 1e-30
    logs = np.log(blocks.power.reshape(count, -1) + floor)
    quiet = np.sort(logs, 0)[count // 5]
    typical = quiet[2:BANDS].mean()
    order = np.argsort(blocks.brightness, kind="stable")
    low, high = blocks.brightness[order[[count // 50, -1 - count // 50]]]
    span = (high - low) * np.exp(-typical / 2)
    height = ((blocks.brightness - low) * np.exp(-typical / 2) / (span + 2)).clip(0, 1.2)
    absent = (0, (3 - channels) * BANDS)
    per_block = [
        np.pad((logs - quiet).clip(-10, 12) / _LOG_UNIT, [(0, 0), absent]),
        (blocks.texture + _TEXTURE_OFFSETS) * _TEXTURE_SCALES,
        np.stack([3 * height - 1.5, np.log(height + 0.03) + 1, 4 * blocks.clipped], 1),
    ]
    whole = [channels == 3, min(np.log(count) - 5, 0), min(np.log1p(span), 6) / 2 - 1]
    image = np.concatenate([np.pad((quiet - typical).clip(-12, 12) / _LOG_UNIT, absent), whole])
    parts = np.concatenate(per_block, 1), image, np.pad(quiet, absent)
    return Features(*(part.astype(np.float32) for part in parts))


def _relu(x: Array) -> Array:
    return x.clip(min=0)


def _softmax(scores: Array) -> Array:
    """Over the blocks."""
    xp = namespace(scores)
    weights = xp.exp(20 * xp.tanh(scores / 20))
    return weights / weights.sum(1)[:, None]


def judge(weights: Mapping[str, Array], batch: Features) -> Verdict:
    """The forward pass, for arrays and for tensors."""
    xp = namespace(batch.blocks)

    def layer(name: str, x: Array) -> Array:
        return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    context = layer("image", batch.image)
    state = layer("block", batch.blocks)
    for turn in range(ROUNDS):
        hidden = _relu(layer(f"widen{turn}", state) + layer(f"tell{turn}", context)[:, None])
        state = state + layer(f"narrow{turn}", hidden)
        attended = _softmax(layer(f"attend{turn}", state)).mT @ state
        pooled = xp.concat([attended.reshape(len(state), -1), hidden.mean(1), context], 1)
        context = context + layer(f"update{turn}", _relu(layer(f"pool{turn}", pooled)))

    outputs = layer("outputs", state)
    doubt = 0.03 + xp.exp(outputs[..., 1].clip(max=3) - 2)
    certainty = 1 / doubt**2
    centre = (outputs[..., 0] * certainty).sum(1) / certainty.sum(1)
    log_level = (outputs[..., 0] - centre[:, None]).clip(-6, 6)
    trust = _softmax(outputs[..., 2:]) @ like(np.eye(3 * RINGS)[:, _RING_OF_POWER], outputs)
    levelled = xp.exp(_LOG_UNIT * batch.blocks[..., :POWERS] - 2 * log_level[..., None])
    measured = xp.log((trust * levelled).sum(1))
    hidden = _relu(layer("compare", xp.concat([context, measured, batch.image], 1)))
    hidden = hidden + _relu(layer("weigh", hidden))
    final = layer("final", hidden)
    log_power = batch.quiet + measured + final[:, :POWERS]
    return Verdict(log_power, log_level, doubt, trust, final[:, -2], final[:, -1])
