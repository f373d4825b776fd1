"""Stages that mix the frames of a series, or the bands of a cube.

Their arrays are (T, Z, Y, X, C), in NumPy. A tile holds them with T and Z folded into one axis.
"""
