"""Dictionaries that are not dense matrices: sparse ones, linear operators and convolutions."""
