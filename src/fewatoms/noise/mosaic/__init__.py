"""Colour filter mosaics: their patterns, how to recognise one, and its noise."""
