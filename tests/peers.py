"""Each field's usual filter, and the measures that it judges a filter by."""

import numpy as np
from scipy import ndimage


def lee(intensity, looks, side=7):
    """Lee's filter for speckle: the local mean, and as much of the pixel as the scene explains."""
    intensity = np.float64(intensity)
    mean = ndimage.uniform_filter(intensity, side)
    variance = ndimage.uniform_filter(intensity**2, side) - mean**2
    scene = (variance - mean**2 / looks).clip(min=0) / (1 + 1 / looks)
    return mean + scene / variance.clip(min=1e-30) * (intensity - mean)


def equivalent_looks(intensity, noisy, share=0.2):
    """The squared mean over the variance: the median of the 16 x 16 squares that are evenest."""
    found, before = (
        squares.mean((1, 2), np.float64) ** 2 / squares.var((1, 2), np.float64)
        for squares in (squares_of(intensity, 16), squares_of(noisy, 16))
    )
    return np.median(found[before >= np.quantile(before, 1 - share)])


def scene_in_ratio(noisy, result):
    """How the ratio image follows the result's own structure: a correlation, 0 at best."""
    logs = np.log(result.clip(min=1e-9 * result.mean()))
    structure = ndimage.gaussian_filter(logs, 1) - ndimage.gaussian_filter(logs, 6)
    return np.corrcoef((noisy / np.exp(logs)).clip(max=10).ravel(), structure.ravel())[0, 1]


def pits(result, truth):
    """How many pixels are under half of all the truth around them."""
    return np.count_nonzero(result < ndimage.minimum_filter(truth, 5) / 2)


def specks(result, sigma):
    """How many voxels lie this far beyond all their neighbours in the slice."""
    ring = np.ones((1, 3, 3), bool) & (np.arange(9).reshape(3, 3) != 4)
    low, high = (
        extreme(1.0 * result, footprint=ring, mode="mirror")
        for extreme in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    return np.count_nonzero((result < low - sigma) | (result > high + sigma))


def best_blur(noisy, truth, inside):
    """The Gaussian blur, round or wide, with the least error. Only `inside` is averaged."""

    def blurred(width):
        sums, counts = (ndimage.gaussian_filter(1.0 * x, width) for x in (noisy * inside, inside))
        return sums / counts.clip(min=1e-9)

    widths = [(width, width * ratio) for width in np.geomspace(1, 7, 11) for ratio in (1, 1.5)]
    return min(map(blurred, widths), key=lambda each: np.mean((each - truth)[inside] ** 2))


def sharpness(result, truth, inside):
    """The slope across the truth's edges, as a share of the truth's own."""
    slopes, own = np.array(np.gradient(1.0 * result)), np.array(np.gradient(truth))
    own *= ndimage.binary_erosion(inside, iterations=2)
    return np.sum(slopes * own) / np.sum(own**2)


def sky_of(image):
    """Its smooth background, and the clipped standard deviation around that."""
    coarse = ndimage.median_filter(np.float64(image[::4, ::4]), 7).repeat(4, 0).repeat(4, 1)
    sky = ndimage.uniform_filter(coarse[: len(image), : image.shape[1]], 9)
    values = (image - sky).ravel()
    for _ in range(8):
        values = values[abs(values - np.median(values)) < 3 * values.std()]
    return sky, values.std()


def empty_places(image, width, seed=0):
    """On a grid of 16 pixels, wherever no star of the field is near."""
    sky, sigma = sky_of(image)
    crowded = ndimage.maximum_filter(image - sky, 2 * int(3 * width) + 3) > 4 * sigma
    grid = np.argwhere(~crowded[8:-8:16, 8:-8:16]) * 16 + 8
    return grid + np.random.default_rng(seed).uniform(-0.5, 0.5, grid.shape)


def _stamps(image, places, radius):
    """The pixels around each place, and their offsets from it."""
    offsets = np.indices((2 * radius + 1,) * 2).reshape(2, 1, -1) - radius
    where = offsets + places.round().astype(int).T[..., None]
    return image[*where], where - places.T[..., None]


def fluxes(image, places, width):
    """In an aperture of 1.25 times the full width at half maximum."""
    values, offsets = _stamps(image, places, 7)
    return np.sum(values * (np.hypot(*offsets) < 3 * width), 1)


def centroids(image, places, width):
    """(N, 2) offsets from the places, under a Gaussian window that follows the star."""
    (values, offsets), found = _stamps(image, places, 7), np.zeros((2, len(places), 1))
    for _ in range(12):
        weights = values * np.exp(-0.5 * np.sum((offsets - found) ** 2, 0) / width**2)
        found = (weights * offsets).sum(2, keepdims=True) / abs(weights.sum(1, keepdims=True))
        found = found.clip(-2, 2)
    return found[..., 0].T


def new_detections(before, after, width):
    """Peaks of 5 sigma in a matched filter, where the input has not even 4."""
    sky, _ = sky_of(before)
    before, after = (ndimage.gaussian_filter(x - sky, width) for x in (before, after))
    sigma = sky_of(before)[1]
    peaks = (after == ndimage.maximum_filter(after, 5)) & (after > 5 * sigma)
    return np.count_nonzero(peaks & (ndimage.maximum_filter(before, 3) < 4 * sigma))


def squares_of(image, period=32):
    rows, columns = (size // period for size in image.shape)
    squares = image[: rows * period, : columns * period].reshape(rows, period, columns, period)
    return squares.swapaxes(1, 2).reshape(-1, period, period)


def detectability(present, absent):
    """d' of a channelised Hotelling observer for a feature in the middle of (N, Y, X) squares.

    Its ten channels are Abbey and Barrett's dense differences of Gaussians.
    """
    side = present.shape[1]
    radius = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side)] * 2))
    widths = 0.005 * 1.4 ** np.arange(1, 11)[:, None, None]
    bands = np.exp(-0.5 * (radius / (1.67 * widths)) ** 2) - np.exp(-0.5 * (radius / widths) ** 2)
    channels = np.fft.fftshift(np.fft.ifft2(bands).real, (1, 2)).reshape(10, -1)
    first, second = (each.reshape(len(each), -1) @ channels.T for each in (present, absent))
    scatter, signal = (np.cov(first.T) + np.cov(second.T)) / 2, first.mean(0) - second.mean(0)
    return np.sqrt(signal @ np.linalg.pinv(scatter, 1e-6) @ signal)


def noise_texture(noise):
    """Its mean frequency in cycles a pixel, and its kurtosis, which is 3 for a scan's own."""
    noise = noise - noise.mean()
    radius = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, noise.shape), indexing="ij"))
    power = abs(np.fft.fft2(noise)) ** 2
    return np.sum(power * radius) / power.sum(), np.mean(noise**4) / noise.var() ** 2


def moment_matching(image, width):
    """Each column is given the mean of its neighbours' means."""
    means = image.mean(0)
    return image - means + ndimage.gaussian_filter1d(means, width)
