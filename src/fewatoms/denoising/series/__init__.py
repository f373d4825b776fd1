"""Series and cubes: finding how frames relate, their stages, their tiles, and merging shots."""
