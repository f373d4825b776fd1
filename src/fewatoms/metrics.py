"""How close two images are."""

import numpy as np
from numpy.typing import ArrayLike

from fewatoms.errors import InputError


def _pair(
    reference: ArrayLike, test: ArrayLike, data_range: float | None
) -> tuple[np.ndarray, np.ndarray, float]:
    reference, test = np.asarray(reference), np.asarray(test)
    if reference.shape != test.shape:
        raise InputError(f"the images differ in shape: {reference.shape} and {test.shape}")
    if data_range is None:
        finite = reference[np.isfinite(reference)]
        data_range = (
            255 if reference.dtype == np.uint8 else float(finite.max()) - float(finite.min())
        )
    if not data_range > 0:
        raise InputError("data_range must be above 0: give it when the reference is constant")
    return reference.astype(np.float64), test.astype(np.float64), float(data_range)


def psnr(reference: ArrayLike, test: ArrayLike, data_range: float | None = None) -> float:
    """Peak signal-to-noise ratio in dB, over the pixels that are not NaN.

    `data_range` defaults to 255 for a uint8 reference, and else to the reference's own span.
    """
    reference, test, span = _pair(reference, test, data_range)
    error = np.nanmean((reference - test) ** 2)
    return float(10 * np.log10(span**2 / error)) if error else np.inf


def ssim(
    reference: ArrayLike,
    test: ArrayLike,
    data_range: float | None = None,
    plane: tuple[int, int] = (0, 1),
) -> float:
    """Mean structural similarity (Wang et al., 2004), in Gaussian windows over the `plane` axes."""
    from scipy.ndimage import gaussian_filter

    a, b, span = _pair(reference, test, data_range)
    radius = 5

    def local(image: np.ndarray) -> np.ndarray:
        return gaussian_filter(image, 1.5, radius=radius, axes=plane)

    mean_a, mean_b = local(a), local(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    c1, c2 = (0.01 * span) ** 2, (0.03 * span) ** 2
    similarity = (2 * product + c1) * (2 * (local(a * b) - product) + c2)
    similarity /= (squares + c1) * (local(a * a + b * b) - squares + c2)
    inner = tuple(
        slice(radius, -radius) if axis in plane and size > 2 * radius else slice(None)
        for axis, size in enumerate(a.shape)
    )
    return float(np.nanmean(similarity[inner]))
