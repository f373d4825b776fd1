"""Camera RAW: read by LibRaw, and written as DNG or developed."""
