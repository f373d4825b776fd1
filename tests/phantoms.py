"""Simulated scans of several instruments, with their truth. The benchmarks use them too."""

import numpy as np
from scipy import ndimage


def regions(rng, side, count, sizes=(0.04, 0.25)):
    """Ellipses that overlap, each with its own level from -1 to 1, on a ground of 0."""
    (y, x), levels = np.mgrid[:side, :side] / side, np.zeros((side, side))
    for size in np.geomspace(*sizes[::-1], count):
        turned = (x + 1j * y - complex(*rng.uniform(0.1, 0.9, 2))) * np.exp(6.3j * rng.random())
        inside = np.hypot(turned.real, turned.imag * rng.uniform(1, 2.5)) < size
        levels[inside] = rng.choice([-1, 1]) * rng.uniform(0.3, 1)
    return levels


def speckle(rng, power, looks, width):
    """The intensity of waves that this power scatters, through a Gaussian beam of this width."""
    waves = rng.standard_normal((2 * looks, *power.shape)) * np.sqrt(power)
    impulse = np.pad([[1.0]], 32)
    gain = np.sum(ndimage.gaussian_filter(impulse, width) ** 2)
    return np.mean(ndimage.gaussian_filter(waves, width, axes=(1, 2)) ** 2, 0) / gain


def ultrasound(seed=0, side=256, beam=(1.2, 2.5), looks=1, sector=False):
    """(an 8-bit scan of 60 dB, the mean of many such scans, where it shows tissue)."""
    rng = np.random.default_rng(seed)
    decibels = 14 * regions(rng, side, 12) - 30 - np.linspace(-3, 3, side)[:, None]
    depth = np.arange(side)[:, None] - side * (0.2 + 0.05 * np.sin(np.arange(side) * 5 / side))
    power = 10 ** (decibels / 10) + 0.03 * np.exp(-((depth / 2) ** 2))  # and a bright membrane
    mean = ndimage.gaussian_filter(power, np.divide(beam, np.sqrt(2)))
    scan, offset = speckle(rng, power, looks, beam), np.log10(rng.gamma(looks, 1 / looks, 10**5))
    both = 255 + 255 / 6 * np.array([np.log10(scan), np.log10(mean) + offset.mean()])
    inside = np.ones((side, side), bool)
    if sector:
        y, x = np.mgrid[:side, :side] + np.c_[[0.15 * side, -side / 2]][..., None]
        places = (np.hypot(y, x) - 0.2 * side) / 0.93, side * (0.5 + np.arctan2(x, y) / 1.1)
        both = np.array([ndimage.map_coordinates(x, places, order=1, cval=np.nan) for x in both])
        inside = ~np.isnan(both[0])
    scan, truth = np.nan_to_num(both).clip(0, 255)
    return scan.round().astype(np.uint8), truth, inside


def radar(seed=0, side=256, looks=1, width=0.0):
    """(speckled intensity, its mean, where the point targets are): fields, a road and a river."""
    rng = np.random.default_rng(seed)
    power, (y, x) = 0.05 * 10 ** (0.7 * regions(rng, side, 10)), np.mgrid[:side, :side]
    power[abs(y - 0.7 * side - 12 * np.sin(x / 25)) < 2] = 0.004
    power[abs(x - 0.15 * side - 0.2 * y) < 1] *= 5
    if width:
        image = speckle(rng, power, round(looks), width)
        power = ndimage.gaussian_filter(power, width / np.sqrt(2))
    else:
        image = power * rng.gamma(looks, 1 / looks, power.shape)
    targets = tuple(rng.integers(1, side // 12, (2, 8)) * 12)
    points = np.zeros_like(power)
    points[targets] = 100 * power[targets]
    if width:
        spread = ndimage.gaussian_filter(np.pad([[1.0]], 4), width) ** 2
        points = ndimage.convolve(points, spread / spread.max())
    return (image + points).astype(np.float32), power + points, targets


def stars(shape, places, peaks, width):
    """Gaussian stars of this standard deviation, at (N, 2) places."""
    down, across = (
        np.exp(-0.5 * ((np.arange(size) - centres[:, None]) / width) ** 2)
        for size, centres in zip(shape, places.T, strict=True)
    )
    return (down.T * peaks) @ across


def star_field(seed=0, side=256, width=1.0, grain=0.4):
    """(a crowded field in resampled noise of sigma 1, the field itself)."""
    rng = np.random.default_rng(seed)
    count = side**2 // 100
    peaks = 0.5 * rng.random(count) ** -1.1
    sky = 100 + stars((side, side), rng.uniform(0, side, (count, 2)), peaks, width)
    noise = ndimage.gaussian_filter(rng.standard_normal(sky.shape), grain)
    return (sky + noise / noise.std()).astype(np.float32), sky


def ct_noise(seed, side, sigma=38.0, cutoff=0.7):
    """Back-projected through a ramp filter under a Hann window, which ends at this frequency."""
    radius = np.hypot(np.fft.fftfreq(side)[:, None], np.fft.rfftfreq(side))
    gains = np.sqrt(radius) * (1 + np.cos(np.pi * np.minimum(radius / cutoff, 1)))
    white = np.random.default_rng(seed).standard_normal((side, side))
    noise = np.fft.irfft2(np.fft.rfft2(white) * gains)
    return sigma * noise / noise.std()


def discs(side, diameter, period=32):
    """Of height 1, one in the middle of each square."""
    y, x = np.indices((period, period)) - period // 2
    disc = (diameter / 2 + 0.5 - np.hypot(y, x)).clip(0, 1)
    return np.tile(ndimage.gaussian_filter(disc, 0.5), (side // period,) * 2)


def column_stripes(rng, scene, kind="offsets", size=10.0):
    """The scene under a sensor whose columns differ in this way."""
    draws, place = rng.standard_normal((2, scene.shape[-1])), np.arange(scene.shape[-1])
    match kind:
        case "gains":
            return scene + size * (draws[0] / 2 + draws[1] * scene / scene.mean())
        case "few":
            return scene + 3 * size * draws[0] * (abs(draws[1]) > 1.75)
        case "periodic":
            return scene + size * (draws[0, :8] - draws[0, :8].mean())[place % 8]
        case "wide":
            return scene + 2 * size * ndimage.gaussian_filter1d(draws[0], 1)
    return scene + size * draws[0]


def tomogram(seed=0, shape=(32, 96, 96), sigma=0.5):
    """(8-bit densities, the truth): dark vesicles and particles, with a missing wedge."""
    rng, places = np.random.default_rng(seed), np.moveaxis(np.indices(shape), 0, -1)
    density = np.zeros(shape)
    for radius in [*rng.uniform(9, 20, 3), *[0] * 25]:
        distance = np.linalg.norm(places - rng.uniform(0, shape), axis=-1)
        density -= np.exp(-0.5 * ((distance - radius) / (1.2 if radius else 2.2)) ** 2)
    z, _, x = np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij")
    tilts = abs(z) <= np.tan(np.pi / 3) * abs(x)
    truth, noise = (
        np.fft.ifftn(np.fft.fftn(each) * tilts).real for each in (density, rng.normal(size=shape))
    )
    noisy = 128 + 24 * (truth + sigma * noise / noise.std()) / sigma
    return noisy.round().clip(0, 255).astype(np.uint8), 128 + 24 * truth / sigma


def panned(scene, count, side=128):
    """Frames of a camera that drifts across the scene."""
    tops, lefts = (np.linspace(0, min(n - side, 6 * count), count).astype(int) for n in scene.shape)
    return np.stack([scene[y // 2 :, x:][:side, :side] for y, x in zip(tops, lefts, strict=True)])
