"""The noise of a series, from the differences of frames that show the same scene."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fewatoms.base.neighbours import box_sum
from fewatoms.base.tile import Tile, data_of
from fewatoms.noise.estimation.estimate import estimate
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.laws import PoissonGaussian, Rician
from fewatoms.noise.levels import ToneCurve
from fewatoms.noise.model import NoiseModel
from fewatoms.noise.series.regression import Regression
from fewatoms.noise.series.scales import binned, filtered_covariance, finest

_QUANTILES = 0.0, 0.05, 0.15, 0.3, 0.45, 0.6, 0.75, 0.87, 0.95, 0.985, 0.997
_FEWEST_IN_BIN, _FEWEST_TO_PREDICT = 50, 6
_CELL, _FEWEST_CELLS, _FLAT_SHARE = 16, 60, 0.3
_LEAST_CORRELATION, _FAINT = 0.08, 0.3
_FEW_COUNTS, _MOST_BLANK = 10, 1 / 3
_BENT = 0.08
"""In log sigma: the misfit beyond which the measured curve itself is the law."""
_DIAGONAL = np.array([[0.5, -0.5], [-0.5, 0.5]])
_GRAINY = 2.5
_BETTER = 0.6, 0.02
"""To replace the law that single frames gave, a misfit must be under this share, less this."""


class Pairs(NamedTuple):
    """Frames (N, Y, X, C), and for each the next one, aligned by whole pixels, or a prediction."""

    first: np.ndarray
    second: np.ndarray
    valid: np.ndarray
    """(N, Y, X)"""
    origins: list[tuple[int, int, int]]
    shares: np.ndarray | float = 1.0
    """(N, 1, 1, 1): the variance of the second's noise over the first's."""

    @property
    def scenes(self) -> np.ndarray:
        """The means whose noise is independent of that in the differences."""
        return (self.shares * self.first.astype(np.float64) + self.second) / (1 + self.shares)

    @property
    def whole_squares(self) -> np.ndarray:
        """Which squares of 2 x 2 pixels are all data."""
        return binned(self.valid[..., None].astype(np.uint8))[..., 0] == 4

    @property
    def are_sparse(self) -> bool:
        """Whether they hold lone photons. Sorting those by brightness sorts the noise itself."""
        whole = self.whole_squares
        return bool(whole.any() and np.mean(finest(self.first)[whole] == 0) > _MOST_BLANK)

    def steps(self, law: NoiseModel) -> np.ndarray:
        """The stabilised differences, with as much noise as one frame."""
        return (law.stabilise(self.first) - law.stabilise(self.second)) / (1 + self.shares) ** 0.5


def predicted(runs: Sequence[Tile], count: int) -> Pairs | None:
    """This many frames of each run, each with its least-squares fit from the others.

    That leaves less of a scene whose contrast changes than the next frame does.
    """
    found = []
    for run in runs:
        frames, valid = run.pixels.astype(np.float64), data_of(run).all((0, 3))
        # Steps this long hold enough of a scene to tell the frames that share it.
        down = (frames[:, 4::2, ::2] - frames[:, :-4:2, ::2])[
            :, valid[4::2, ::2] & valid[:-4:2, ::2]
        ]
        across = (frames[:, ::2, 5::2] - frames[:, ::2, 1:-4:2])[
            :, valid[::2, 5::2] & valid[::2, 1:-4:2]
        ]
        values = np.concatenate([down, across], 1).reshape(len(frames), -1)
        if len(frames) < _FEWEST_TO_PREDICT or values.shape[1] < 20 * len(frames):
            return None
        # The weights sum to 1, or a faint scene would be predicted with too little contrast.
        fit = Regression.of(values)
        inverse = fit.fits / fit.left[:, None]
        inverse -= np.outer(inverse.sum(1), inverse.sum(0)) / inverse.sum()
        weights = np.eye(len(frames)) - inverse / inverse.diagonal()[:, None].clip(min=1e-300)
        shares, means = (weights**2).sum(1), frames[:, valid].mean(1)[:, None, None]
        # A frame of another scene is predicted badly, and a quiet one only with much noise.
        left = np.mean((values - weights @ values) ** 2, 1)
        for t in np.argsort(left * (1 + shares))[: min(count, len(frames) // 2 + 1)]:
            guess = means[t] + np.tensordot(weights[t], frames - means, 1)
            found.append((frames[t], guess, valid, run.origin, shares[t]))
    first, second, seen, origins, shares = zip(*found, strict=True)
    return Pairs(
        np.stack(first),
        np.stack(second),
        np.stack(seen),
        list(origins),
        np.reshape(shares, (-1, 1, 1, 1)),
    )


def _unmoved(squares: np.ndarray, motion: np.ndarray) -> float:
    """The mean of the squares, without what changed in earnest, which is far beyond the noise."""
    if not motion.any():
        return 0.0
    variance, least = squares.mean(), np.quantile(motion[motion != 0], 0.2)  # a photon is no motion
    for _ in range(3):
        variance = squares[motion <= max(12 * variance, least)].clip(max=12 * variance).mean()
    return float(variance)


def _by_brightness(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Brightnesses, and the variance of the finest changes at each."""
    usable = pairs.whole_squares
    means = (binned(pairs.scenes) / 4)[usable].ravel()
    steps = pairs.steps(NoiseModel.white(1.0)).astype(np.float64)
    squares = (finest(steps) ** 2)[usable].ravel()
    # A square's other three coefficients tell where something moved, and nothing of its noise.
    motion = binned(steps**2)[usable].ravel() - squares
    order, found = np.argsort(means, kind="stable"), []
    for part in np.split(order, (np.array(_QUANTILES[1:]) * len(order)).astype(int)):
        if len(part) >= _FEWEST_IN_BIN and (variance := _unmoved(squares[part], motion[part])) > 0:
            found.append((means[part].mean(), variance))
    brightness, variances = np.reshape(found, (-1, 2)).T
    return brightness, variances


def _law(pairs: Pairs, single: NoiseModel, kind: str) -> NoiseModel:
    """Single pixels span a wider range of brightness than the cells of one frame do."""
    law = single if single.sigma else NoiseModel.white(1.0)
    if pairs.first.shape[3] > 1 or single.level_map or kind not in ("auto", "poisson"):
        return law
    brightness, variances = _by_brightness(pairs)
    if len(brightness) < 4 or not np.ptp(brightness):
        return law

    def misfit(model: NoiseModel) -> float:
        logs = np.log(variances) / 2 - np.log(model.std(brightness) + 1e-300)
        return float(np.mean(abs(logs - np.median(logs))))

    others = [NoiseModel.white(1.0)] * (kind == "auto")
    gain, offset = np.polyfit(brightness - brightness[0], variances, 1, w=1 / variances).tolist()
    if gain > 0 and offset > 0:
        shot = PoissonGaussian(gain, offset - gain * float(brightness[0]))
        others.append(replace(NoiseModel.white(math.sqrt(gain)), transform=shot))
    for other in others:
        if misfit(other) < _BETTER[0] * misfit(law) - _BETTER[1]:
            law = other
    counts = (
        isinstance(law.transform, PoissonGaussian)
        and np.median(variances) < _FEW_COUNTS * law.transform.gain**2
    )
    if kind != "auto" or pairs.are_sparse or misfit(law) < (2 * _BENT if counts else _BENT):
        return law
    # Magnitudes have less noise in the dark, and a detector that saturates has less in the light.
    sigma, knots = math.sqrt(np.median(variances)), np.linspace(brightness[0], brightness[-1], 256)
    logs = np.convolve(np.pad(np.log(variances) / 2, 1, "edge"), [0.2, 0.6, 0.2], "valid")
    factors = np.exp(np.interp(knots, brightness, logs)) / sigma
    curve = ToneCurve(factors, float(knots[0]), float(knots[-1]), sigma)
    return replace(NoiseModel.white(sigma), tone_curve=curve)


def _flattest(steps: np.ndarray, pairs: Pairs) -> tuple[np.ndarray, np.ndarray] | None:
    """Cells of the steps at unit size, 0 but where the scene is flattest, and those places.

    The scene's noise is independent of that in the steps, so the choice brings no bias.
    """
    count, height, width, _ = steps.shape

    def cells(x: np.ndarray) -> np.ndarray:
        x = x[:, : height // _CELL * _CELL, : width // _CELL * _CELL]
        x = x.reshape(count, height // _CELL, _CELL, width // _CELL, _CELL).swapaxes(2, 3)
        return x.reshape(-1, _CELL, _CELL)

    scene = pairs.scenes.mean(3, keepdims=True)
    counts = box_sum(np.ones_like(scene[:1]), 2)
    roughness = cells(box_sum(abs(scene - box_sum(scene, 2) / counts), 2) / counts)
    flat = roughness <= np.quantile(roughness, _FLAT_SHARE, (1, 2), keepdims=True)
    grey = cells(steps.mean(3))
    grey = (grey - grey.mean((1, 2), where=flat, keepdims=True)) * flat
    sizes = grey.std((1, 2))
    if len(usable := np.flatnonzero(cells(pairs.valid).all((1, 2)) & (sizes > 0))) < _FEWEST_CELLS:
        return None
    best = usable[np.argsort(roughness[usable].mean((1, 2)) / sizes[usable])[: len(usable) // 2]]
    return grey[best] / sizes[best, None, None], flat[best]


def _with_correlation(
    noise: GaussianNoise, steps: np.ndarray, pairs: Pairs, most: float
) -> GaussianNoise:
    """The estimator is unsure of a faint correlation. Differences leave no doubt.

    They are correlated directly, where the scene is flattest. What changed there is smooth, and
    adds alike to the near lags and to those just beyond.
    """
    if min(steps.shape[1:3]) < _CELL or not (flattest := _flattest(steps, pairs)):
        return noise
    overlaps = [
        np.roll(np.fft.irfft2((abs(np.fft.rfft2(x, (32, 32), (1, 2))) ** 2).mean(0)), 3, (0, 1))[
            :7, :7
        ]
        for x in flattest
    ]
    lags = overlaps[0] / overlaps[1]
    near = lags[1:-1, 1:-1] - (lags.sum() - lags[1:-1, 1:-1].sum()) / 24
    near = np.where(abs(near) > _LEAST_CORRELATION * near[2, 2], near / near[2, 2], 0)
    power = np.fft.fft2(np.roll(np.pad(near, (0, 11)), -2, (0, 1))).real
    if power.min() < 0.1 or max(near[2, 3], near[3, 2]) > most:  # then it is the scene's
        return noise
    # What was found is surest of the finest detail.
    shape = GaussianNoise(
        near[2:3, 2:3, None, None] if np.count_nonzero(near) == 1 else near[..., None, None]
    )
    found, own = (filtered_covariance(each, _DIAGONAL) for each in (noise, shape))
    return GaussianNoise(shape.autocovariance * found / own)


def _is_grainy(steps: np.ndarray) -> bool:
    """Whether (N, Y, X) changes hold fine detail nearly everywhere, as no smooth scene does."""
    steps = steps[..., None]
    fine, coarse = (np.median(abs(finest(x))) for x in (steps, binned(steps) / 2))
    return bool(coarse < _GRAINY * fine)


def _at_least_plain(noise: GaussianNoise, steps: np.ndarray, valid: np.ndarray) -> GaussianNoise:
    """Fine detail that many other frames cannot predict is noise, whatever it looks like."""
    energy, whole = finest(steps) ** 2, binned(valid[..., None].astype(np.float32)) / 4
    for _ in range(2):
        energy, whole = binned(energy) / 4, binned(whole) / 4
    if not (cells := energy.mean(3)[whole[..., 0] == 1]).size:
        return noise
    found = filtered_covariance(noise, _DIAGONAL).trace() / noise.channels
    return noise.scaled(max(float(np.quantile(cells, 0.4) / found), 1) ** 0.5)


def across_frames(
    pairs: Pairs, single: NoiseModel, shape: tuple[int, int], kind: str, threads: int | None
) -> NoiseModel:
    """What `single`, the estimate from single frames, becomes. The frames' noise must be alike.

    Whatever changes between frames is left in their difference, so that is given to the same
    estimator, as a picture with little in it.
    """
    law = _law(pairs, single, kind)
    for _ in range(2 if isinstance(law.transform, Rician) else 1):
        steps = pairs.steps(law)
        valid = np.broadcast_to(pairs.valid[..., None], steps.shape)
        tiles = [
            replace(
                Tile.whole((step * data)[None], origin), valid=None if data.all() else data[None]
            )
            for step, data, origin in zip(steps, valid, pairs.origins, strict=True)
        ]
        kinds = "white" if kind == "white" else "gaussian"
        found, most = estimate(tiles, shape, kind=kinds, threads=threads).model, _FAINT
        if not found.sigma:
            if not (np.ndim(pairs.shares) and _is_grainy(steps[..., 0] * pairs.valid)):
                return found
            found, most = NoiseModel.white(1e-3 * float(steps.std()), steps.shape[3]), 2 * _FAINT
        if kind != "white" and max(found.summary()["neighbour_correlation"].values()) < _FAINT:
            found = replace(found, gaussian=_with_correlation(found.gaussian, steps, pairs, most))
        if np.ndim(pairs.shares):
            found = replace(found, gaussian=_at_least_plain(found.gaussian, steps, pairs.valid))
        ratio = found.gaussian.sigma / law.gaussian.sigma
        # The finest changes hold only a part of noise that is correlated.
        if isinstance(law.transform, Rician) or (law is not single and found.gaussian.radius):
            law = replace(law, transform=law.transform.scaled(ratio))
        law = replace(law, gaussian=found.gaussian, level_map=found.level_map)
    if isinstance(law.transform, Rician):
        return replace(law, sigma=law.transform.sigma)
    values = pairs.scenes[pairs.valid][::17]
    variance, shot = np.mean(law.std(values) ** 2), law.transform
    if isinstance(shot, PoissonGaussian):
        counts = np.mean(shot.spread(values) ** 2) / shot.gain
        if counts < _FEW_COUNTS:  # stabilising leaves them with less noise than it promises
            variance = max(variance, counts * shot.gain**2)
    return replace(law, sigma=math.sqrt(variance) or found.sigma)
