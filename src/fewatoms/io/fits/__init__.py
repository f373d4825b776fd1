"""FITS: images, cubes and tile-compressed images, in any number of extensions."""

from fewatoms.errors import require

require("astropy", "astro")

from fewatoms.io.fits.document import Fits  # noqa: E402  (after the check for the extra)

__all__ = ["Fits"]
