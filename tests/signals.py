"""Signals with one axis, like an ECG and like speech."""

import numpy as np
from scipy.signal import lfilter


def heartbeats(length, rng, rate=360):
    """Five Gaussian waves a beat, of uneven rhythm and height, on a wandering baseline."""
    times = np.arange(length) / rate
    signal = 0.1 * np.sin(1.6 * times) + 0.05 * np.sin(0.5 * times)
    waves = (-0.2, 0.15, 0.025), (-0.03, -0.15, 0.01), (0, 1, 0.011), (0.03, -0.25, 0.01)
    for beat in np.cumsum(rng.normal(0.8, 0.07, int(2 * times[-1]) + 2)):
        for delay, height, width in *waves, (0.25, 0.3, 0.05):
            signal += rng.normal(height, 0.02) * np.exp(
                -0.5 * ((times - beat - delay) / width) ** 2
            )
    return signal


def speech(length, rng, rate=8000):
    """Vowels with a gliding pitch, some hisses and pauses: pulses or noise through resonators."""
    pieces = []
    while sum(map(len, pieces)) < length:
        count, kind = int(rate * rng.uniform(0.08, 0.3)), rng.random()
        if kind < 0.65:
            pitch = np.linspace(*rng.uniform(110, 150, 2), count)
            phases, harmonics = np.cumsum(2 * np.pi * pitch / rate), np.arange(1, 26)
            sound = np.cos(np.outer(phases, harmonics)) @ (1 / harmonics)
            formants, width, size = rng.uniform([300, 900, 2200], [800, 2000, 3000]), 100, 1
        else:
            sound, formants = rng.standard_normal(count), rng.uniform(2500, 3600, 1)
            width, size = 600, 0.2 * (kind < 0.8)
        for formant in formants:
            pole = np.exp((2j * formant - width) * np.pi / rate)
            sound = lfilter([1], np.poly([pole, pole.conj()]).real, sound)
        pieces.append(size * rng.uniform(0.5, 1) * sound / sound.std() * np.hanning(count) ** 0.5)
    return np.concatenate(pieces)[:length]
