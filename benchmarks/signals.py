"""`denoise` on signals with one axis, beside scikit-image's wavelets."""

from functools import partial

import numpy as np

import fewatoms as fa
from benchmarks import THREADS
from benchmarks.common import timed
from tests.signals import heartbeats, speech

WAVELETS = "db1", "db4", "sym8", "coif3"


def signals(seed=0):
    from pywt import data

    rng = np.random.default_rng(seed)
    return {
        "a recorded ECG": data.ecg().astype(float),
        "ECG-like": heartbeats(10_000, rng),
        "speech-like": speech(24_000, rng),
        **{name: data.demo_signal(name, 4096) for name in ("Doppler", "Blocks", "Bumps")},
    }


def quality(data):
    """The ratio of signal to error in dB, under white noise that neither side is told of. The peer
    has the best of four wavelets for each row. Signals of these kinds guided the design."""
    from skimage.restoration import cycle_spin, denoise_wavelet

    yield (
        *("signal", "samples", "input, dB", "fewatoms", "seconds", "best wavelet", "margin"),
        "that wavelet, over 16 shifts",
    )
    for seed, (name, clean) in enumerate(signals().items()):
        for level in 5, 15:
            sigma = clean.std() / 10 ** (level / 20)
            noisy = clean + sigma * np.random.default_rng(seed).standard_normal(len(clean))

            def snr(result, clean=clean):
                return 10 * np.log10(clean.var() / np.mean((result - clean) ** 2))

            seconds, result = timed(partial(fa.denoise, noisy, threads=THREADS), 1)
            peers = (partial(denoise_wavelet, wavelet=wavelet) for wavelet in WAVELETS)
            peer = max(peers, key=lambda peer, noisy=noisy, snr=snr: snr(peer(noisy)))
            ours, theirs = snr(result), snr(peer(noisy))
            yield (
                *(name, f"{len(clean):,}", level, f"{ours:.1f}", f"{seconds:.2f}", f"{theirs:.1f}"),
                f"{ours - theirs:.1f}",
                f"{snr(cycle_spin(noisy, peer, 15, workers=1)):.1f}",
            )


TABLES = [quality]
