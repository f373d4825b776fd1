"""Stripes: an offset and a gain for each line of a sensor."""

BLOCK = 8
"""So many pixels along a line are averaged first."""
