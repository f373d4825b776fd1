"""GeoTIFF, BigTIFF and COG, read and written a window at a time."""

from fewatoms.errors import require

require("rasterio", "geo")

from fewatoms.io.geotiff.raster import GeoTiff  # noqa: E402  (after the check for the extra)

__all__ = ["GeoTiff"]
