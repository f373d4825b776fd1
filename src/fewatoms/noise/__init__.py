"""Noise models, their estimation, and simulated noise."""

from fewatoms.noise.estimation.estimate import estimate
from fewatoms.noise.gaussian import GaussianNoise
from fewatoms.noise.model import NoiseModel

__all__ = ["GaussianNoise", "NoiseModel", "estimate"]
