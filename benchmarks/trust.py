"""With no options, on a seeded sweep of scenes, noise laws, sizes, dtypes and layouts: is the
result ever worse than the input, and how far is it behind a run that is told the noise?

To look at one mix: `(mix,) = mixes(data, [17])`, then `judge(mix)`.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.signal import fftconvolve

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.inputs.scenes import SCENES, colour_photo, photo, waves
from fewatoms.base.parallel import map_threads
from fewatoms.noise.laws import Clipped
from fewatoms.noise.levels import ToneCurve

COUNT = 560
TOLERANCE = 0.5
CLEAN_ENOUGH = 0.01
"""Of the scene's range. An input with no noise counts as having this error, which is 40 dB."""

LONG_COUNT = 140

LAYOUTS = {"grey": "YX", "colour": "YXS", "bands": "BYX", "frames": "TYX", "volume": "ZYX"}
LONG_LAYOUTS = {"cube": "BYX", "movie": "TYX"}
"""Those of the mixes from COUNT on."""
AXES = LAYOUTS | LONG_LAYOUTS
RANGES = {
    "uint8": [(0, 255)],
    "uint16": [(0, 1023), (0, 4095), (0, 65535)],
    "int16": [(-1024, 3071), (0, 32767)],
    "float32": [(0, 1), (0, 255), (-1e-3, 1e-3), (0, 1e6)],
    "float64": [(0, 1), (-50, 50)],
}


@dataclass(frozen=True)
class Draw:
    """What a law is given."""

    rng: np.random.Generator
    scene: np.ndarray
    """From 0 to 1."""
    axes: str
    low: float
    high: float
    """Of the values that can be stored."""
    share: float
    """The noise's typical size, as a share of that range."""
    rounding: float
    """The variance that storing adds."""

    @property
    def sigma(self):
        return self.share * (self.high - self.low)

    def spread(self, margin=0.0):
        """The scene in stored units, this many sigmas clear of the range's ends."""
        margin = min(margin * self.share, 0.4)
        return self.low + (self.high - self.low) * (margin + (1 - 2 * margin) * self.scene)

    def stored(self, sigma):
        return np.sqrt(sigma**2 + self.rounding)

    def per_plane(self, plane):
        return plane[..., None] if self.axes == "YXS" else plane


# Each law gives the truth, the noisy values, and what the told run gets as `noise`.


def none(draw):
    clean = draw.spread() if draw.rounding == 0 else draw.spread().round()
    return clean, clean, 0.0


def white(draw):
    clean = draw.spread(3)
    return clean, draw.rng.normal(clean, draw.sigma), float(draw.stored(draw.sigma))


def correlated(draw):
    """Blurred, smeared along rows, or blurred and then sharpened."""
    y, x = np.mgrid[-4:5, -4:5] / draw.rng.uniform(0.5, 1.1)
    blur, wider = np.exp(-(x**2 + y**2) / 2), np.exp(-(x**2 + y**2) / 8) / 4
    kernel = [blur, blur * (y == 0), blur - 0.7 * wider][draw.rng.integers(3)]
    taps, clean = draw.per_plane(kernel / np.linalg.norm(kernel)), draw.spread(3)
    taps = taps.reshape((1,) * (clean.ndim - taps.ndim) + taps.shape)
    grains = draw.rng.normal(0, draw.sigma, np.add(clean.shape, taps.shape) - 1)
    told = fa.NoiseModel.filtered(float(draw.stored(draw.sigma)), kernel)
    return clean, clean + fftconvolve(grains, taps, "valid"), told


def clipped(draw):
    clean, sigma = replace(draw, scene=draw.scene**2).spread(), float(draw.stored(draw.sigma))
    told = replace(fa.NoiseModel.white(sigma), transform=Clipped(sigma, draw.low, draw.high))
    return clean, draw.rng.normal(clean, draw.sigma).clip(draw.low, draw.high), told


def poisson(draw):
    """Plain counts."""
    peak = min(0.1 / draw.share**2, 0.7 * draw.high if draw.rounding else np.inf)
    clean = peak * (0.01 + draw.scene)
    return clean, draw.rng.poisson(clean), fa.NoiseModel.poisson_gaussian(photons=clean.mean())


def poisson_gaussian(draw):
    """A camera, with a gain, read noise and a black level."""
    peak, span = 0.2 / draw.share**2, 0.6 * (draw.high - draw.low)
    gain, black = span / peak, draw.low + span / 6
    read = min(gain * draw.rng.uniform(0.5, 4), span / 24)
    noisy = draw.rng.normal(black + gain * draw.rng.poisson(peak * draw.scene), read)
    photons = peak * draw.scene.mean()
    told = fa.NoiseModel.poisson_gaussian(gain, draw.stored(read), black, photons)
    return black + span * draw.scene, noisy, told


def multiplicative(draw):
    looks = 0.1 / draw.share**2
    clean = draw.high / (1 + 5 / looks**0.5) * (0.1 + 0.9 * draw.scene)
    noisy = clean * draw.rng.gamma(looks, 1 / looks, clean.shape)
    return clean, noisy, fa.NoiseModel.speckle(looks, mean=clean.mean())


def tone_curve(draw):
    """Strongest at one brightness, as after a camera's gamma."""
    clean, knots = draw.spread(3), np.linspace(0, 1, 17)
    peak, rest = draw.rng.uniform(0, 0.6), draw.rng.uniform(0.25, 0.5)
    factors = rest + (1.3 - rest) * np.exp(-(((knots - peak) / 0.35) ** 2))
    noisy = draw.rng.normal(clean, draw.sigma * np.interp(draw.scene, knots, factors))
    factors = draw.stored(draw.sigma * factors) / draw.sigma
    curve = ToneCurve(factors, clean.min(), clean.max(), draw.sigma)
    return clean, noisy, replace(fa.NoiseModel.white(draw.sigma), tone_curve=curve)


def _of_deviations(draw, factors):
    clean = draw.spread(4)
    deviations = np.broadcast_to(draw.sigma * factors, clean.shape)
    told = draw.stored(deviations)
    return clean, draw.rng.normal(clean, deviations), told


def uneven(draw):
    """Towards the corners, along a ramp, in patches, or in one half."""
    shape = [draw.scene.shape[draw.axes.index(axis)] for axis in "YX"]
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    patches = (1 + np.tanh(waves(draw.rng, shape, max(shape) / 6))) / 2
    pattern = [2 * ((x - 0.5) ** 2 + (y - 0.5) ** 2), y, patches, x > 0.5][draw.rng.integers(4)]
    return _of_deviations(draw, draw.per_plane(1.4 * draw.rng.uniform(2, 6) ** (pattern - 1.0)))


def unlike_frames(draw):
    return _of_deviations(draw, 1.5 * 6 ** draw.rng.uniform(-1, 0, (len(draw.scene), 1, 1)))


LAWS = (
    *(none, white, correlated, clipped, poisson, poisson_gaussian),
    *(multiplicative, tone_curve, uneven, unlike_frames),
)


def _laid_out(scene, layout, data, rng, shape):
    def plane(size=shape):
        values = scene(data, rng, size)
        return (values - values.min()) / (np.ptp(values) or 1)

    if layout == "grey":
        return plane()
    if layout == "colour" and scene is photo:
        return colour_photo(data, rng, shape)
    if layout in ("colour", "bands"):
        count = 3 if layout == "colour" else rng.integers(2, 7)
        spectra = rng.uniform(0.2, 1, (count, 2)) * [1, 0.4]
        bands = np.tensordot(spectra, [plane(), plane()], 1)
        return np.moveaxis(bands, 0, -1) if layout == "colour" else bands
    if layout in LONG_LAYOUTS:  # three materials or cells, each with a spectrum or a course
        count = int(rng.integers(8, 25))
        courses = np.exp(rng.uniform(0.2, 1.2) * waves(rng, (3, count), (0, count / 8)))
        return np.tensordot(courses.T, [plane() ** rng.uniform(1, 3) for _ in courses], 1)
    # Frames pan, or stand still. Slices also turn from one scene into another.
    count = int(rng.integers(3, 6) if layout == "frames" else rng.integers(6, 13))
    first, last = (plane((shape[0], shape[1] + count)) for _ in range(2))
    speed, turns = rng.integers(2), np.linspace(0, layout == "volume", count)
    blends = [(1 - turn) * first + turn * last for turn in turns]
    return np.stack([blend[:, speed * t :][:, : shape[1]] for t, blend in enumerate(blends)])


class Mix(NamedTuple):
    number: int
    scene: str
    law: str
    layout: str
    share: float
    clean: np.ndarray
    noisy: np.ndarray
    told: object

    def describe(self):
        noise = self.law if self.law == "none" else f"{self.law} of {self.share:.1%}"
        shape = " x ".join(map(str, self.noisy.shape))
        return f"{self.number}: {self.scene}, {noise}, {self.layout} {shape}, {self.noisy.dtype}"

    def denoised(self, **options):
        return fa.denoise(self.noisy, axes=AXES[self.layout], threads=1, **options)


def mixes(data, numbers=range(COUNT)):
    """Every scene meets every law equally often. The rest is drawn from the mix's number."""
    for number in numbers:
        rng = np.random.default_rng([12, number])
        scene, law = SCENES[number % len(SCENES)], LAWS[number // len(SCENES) % len(LAWS)]
        layout = str(rng.choice(list(LAYOUTS), p=[0.5, 0.25, 0.09, 0.08, 0.08]))
        layout = "frames" if law is unlike_frames else layout
        side = rng.choice([16, 32, 48, 64, 96, 128, 192, 256], p=np.r_[1, 2, 3, 4, 4, 3, 2, 1] / 20)
        side = side if layout in ("grey", "colour") else min(side, 96)
        if number >= COUNT:
            layout, side = list(LONG_LAYOUTS)[number // 70 % 2], rng.choice([64, 80])
        shape = tuple(rng.permutation([side, int(side * rng.uniform(1, 1.2))]).tolist())
        values = _laid_out(scene, layout, data, rng, shape)
        values = (values - values.min()) / (np.ptp(values) or 1)

        dtype = np.dtype(rng.choice(list(RANGES), p=[0.3, 0.25, 0.1, 0.3, 0.05]))
        whole, ranges = dtype.kind != "f", RANGES[dtype.name]
        low, high = ranges[rng.integers(len(ranges))]
        share = float(np.exp(rng.uniform(np.log(0.006), np.log(0.12))))
        clean, noisy, told = law(Draw(rng, values, AXES[layout], low, high, share, whole / 12))
        if whole:
            noisy = np.rint(noisy).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        names = scene.__name__, law.__name__.replace("_", " "), layout
        yield Mix(number, *names, share, clean, noisy.astype(dtype), told)


class Verdict(NamedTuple):
    scene: str
    law: str
    description: str
    gain: float
    """In dB, over the input."""
    behind: float
    """In dB, behind the told run."""


def judge(mix):
    floor = CLEAN_ENOUGH * np.ptp(mix.clean) if mix.law == "none" else 0
    given, blind, told = (
        20 * np.log10(max(np.sqrt(np.mean((pixels - mix.clean) ** 2)), floor))
        for pixels in (mix.noisy, mix.denoised(), mix.denoised(noise=mix.told))
    )
    return Verdict(mix.scene, mix.law, mix.describe(), float(given - blind), float(blind - told))


@cache
def _verdicts(data, numbers=range(COUNT)):
    return list(map_threads(judge, mixes(data, numbers), THREADS))


def rows(verdicts):
    """By scene, by law, and in all."""
    yield (
        *("mixes", "count", "median gain, dB", "lowest gain", "over 0.5 dB worse than the input"),
        *("median dB behind told", "furthest behind", "within 0.5 dB of told"),
    )
    groups = {}
    for kind in ("scene", "law"):
        for verdict in verdicts:
            groups.setdefault(f"{kind}: {getattr(verdict, kind)}", []).append(verdict)
    for name, group in (groups | {"all": verdicts}).items():
        gain, behind = np.array([(verdict.gain, verdict.behind) for verdict in group]).T
        yield (
            *(name, len(group), f"{np.median(gain):.2f}", f"{gain.min():.2f}"),
            np.count_nonzero(gain < -TOLERANCE),
            *(f"{np.median(behind):.2f}", f"{behind.max():.2f}"),
            f"{np.mean(behind <= TOLERANCE):.0%}",
        )


def sweep(data):
    yield from rows(_verdicts(data))


def long_series(data):
    """Cubes and movies of 8 to 24 planes."""
    yield from rows(_verdicts(data, range(COUNT, COUNT + LONG_COUNT)))


def study_worst(data):
    yield "mix", "gain, dB", "dB behind told"
    for verdict in sorted(_verdicts(data), key=lambda verdict: -verdict.behind)[:20]:
        yield verdict.description, f"{verdict.gain:.2f}", f"{verdict.behind:.2f}"


TABLES = [sweep, long_series, study_worst]
