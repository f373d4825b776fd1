"""From an image and settings to its result: the analysis, the list of stages, and tiling."""
