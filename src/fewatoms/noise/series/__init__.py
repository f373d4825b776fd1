"""Noise measured across frames or bands, which tells it from texture."""
