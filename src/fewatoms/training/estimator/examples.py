"""Training examples: the network's features for a simulated shot, and the truth about its noise."""

from collections.abc import Callable

import numpy as np

from fewatoms.noise import spectrum
from fewatoms.noise.estimation import blocks, network
from fewatoms.noise.estimation.windows import Window
from fewatoms.training.estimator.noises import Shot
from fewatoms.training.estimator.scenes import SIDE, Rng

BLOCKS = (SIDE // blocks.STEP - 1) ** 2


def _truth(taken: Shot, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each block's log level, and the band powers at level 1."""
    chosen = tuple(centres.T // blocks.STEP - 1)

    def gathered(planes: np.ndarray) -> np.ndarray:
        view = blocks.block_view(np.ascontiguousarray(planes, np.float32))
        return view[chosen].reshape(len(centres), len(planes), -1)

    spectra = blocks.spectra(gathered(taken.noise.transpose(2, 0, 1)))
    power = blocks.band_power(spectra, spectra)
    if taken.variance is None:
        variance = power.mean(1) @ spectrum.areas() + 1e-2
    elif isinstance(taken.variance, float):
        variance = np.ones(len(centres))
    else:
        variance = gathered(taken.variance[None])[:, 0] @ blocks.WEIGHTS
    variance = variance / np.exp(np.log(variance).mean())
    power = (power / variance[:, None, None]).mean(0).ravel()
    return np.log(variance) / 2, np.pad(power, (0, network.POWERS - len(power)))


def example(rng: Rng, shot: Callable[[Rng], Shot]) -> dict[str, np.ndarray]:
    found = None
    while found is None:
        taken = shot(rng)
        side = int(rng.integers(spectrum.SIDE, SIDE)) if rng.random() < 0.15 else SIDE
        pixels = taken.noisy[:side, :side].astype(np.float32)
        clipped = np.isin(pixels, taken.limits) if taken.limits else None
        found = blocks.measure([Window(pixels, None, (0, 0), clipped)])
    log_level, power = _truth(taken, found.centre)
    features = network.features(found)
    order = np.resize(rng.permutation(len(found)), BLOCKS)
    return {
        "blocks": features.blocks[order].astype(np.float16),
        "image": features.image,
        "quiet": features.quiet,
        "log_level": log_level[order].astype(np.float32),
        "power": power.astype(np.float32),
        "white": np.float32(taken.white),
        "uniform": np.float32(log_level.std() < 0.04),
    }


def examples(shot: Callable[[Rng], Shot], count: int, rng: int) -> dict[str, np.ndarray]:
    generator = np.random.default_rng(rng)
    made = [example(generator, shot) for _ in range(count)]
    return {name: np.stack([one[name] for one in made]) for name in made[0]}
