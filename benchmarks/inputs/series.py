"""Series with a known truth: calcium imaging, diffusion and functional MRI, bursts and cubes."""

import numpy as np
from scipy import ndimage, signal

from benchmarks.common import read


def smooth_field(rng, shape, blur):
    values = ndimage.gaussian_filter(rng.normal(size=shape), blur)
    return values / values.std()


def calcium(photons, frames=300, side=128, shake=0.0, seed=0):
    """(expected counts, counts, each cell's centre): ring-shaped cells that spike, on neuropil."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:side, :side]
    centres = rng.uniform(0, side, (side**2 // 400, 2))
    shapes = []
    for row, column in centres:
        radius = np.hypot(y - row, (x - column) * rng.uniform(0.8, 1.25)) / rng.uniform(3.5, 5.5)
        shapes.append(np.exp(-(radius**6)) * (1 - 0.6 * np.exp(-((2 * radius) ** 4))))
    spikes = (rng.random((frames, len(shapes))) < 0.02) * rng.uniform(1, 3, (frames, len(shapes)))
    traces = signal.lfilter([1], [1, -0.88], spikes, axis=0) + rng.uniform(0.3, 1, len(shapes))
    neuropil = np.exp(0.25 * smooth_field(rng, y.shape, 12) + 0.15 * smooth_field(rng, y.shape, 1))
    light = np.tensordot(traces, shapes, 1)
    light += 0.6 * neuropil * (1 + 0.1 * smooth_field(rng, frames, 10))[:, None, None]
    if shake:
        moves = shake * (smooth_field(rng, (frames, 2), (2, 0)))
        light = np.stack(
            [ndimage.shift(f, m, mode="reflect") for f, m in zip(light, moves, strict=True)]
        ).clip(min=0)
    light = (light * photons / light.mean()).astype(np.float32)
    return light, rng.poisson(light).astype(np.float32), centres.astype(int)


def real_diffusion(data):
    """(volumes as TZYX, b-values, directions)."""
    import nibabel

    folder = data / "field/diffusion"
    volumes = np.asarray(nibabel.load(folder / "dwi.nii.gz").dataobj, np.float32).T
    return volumes, np.loadtxt(folder / "dwi.bval"), np.loadtxt(folder / "dwi.bvec").T


def diffusion(data, snr=20, directions=60, seed=0):
    """(truth, magnitudes, b-values, sigma): tensors fitted to a real scan, measured anew.

    Averaging the scan over neighbours keeps its own noise out of the truth.
    """
    rng = np.random.default_rng(seed)
    volumes, b, vectors = real_diffusion(data)
    volumes = ndimage.gaussian_filter(volumes, (0, 0.5, 0.6, 0.6)).clip(min=1)

    def design(b, vectors):
        return -b[:, None] * (vectors[:, :, None] * vectors[:, None]).reshape(-1, 9)

    tensors = np.linalg.pinv(design(b, vectors)) @ np.log(volumes / volumes[0]).reshape(len(b), -1)
    vectors = rng.normal(size=(directions + 4, 3))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    b = np.repeat([0.0, 1000, 2000], [4, directions // 2, directions // 2])
    decay = np.exp((design(b, vectors) @ tensors).clip(max=0)).reshape(-1, *volumes.shape[1:])
    head = volumes[0] > volumes[0].mean()
    truth = (volumes[0] * decay).astype(np.float32)
    sigma = float(np.median(volumes[0][head])) / snr
    noisy = np.hypot(rng.normal(truth, sigma), rng.normal(0, sigma, truth.shape))
    return truth, noisy.astype(np.float32), b, sigma


def functional(data, frames=160, seed=0):
    """(truth, noisy, active voxels, design): blocks of 1% on a real EPI volume, at a tSNR of 70."""
    import nibabel

    rng = np.random.default_rng(seed)
    scan = np.asarray(nibabel.load(data / "files/nifti/example4d.nii.gz").dataobj, np.float32).T
    anatomy = scan[0, 8:16, 16:80, 32:96]
    z, y, x = np.indices(anatomy.shape)
    active = np.sqrt((z - 4) ** 2 + (y - 25) ** 2 + (x - 22) ** 2) < 3.5
    design = ndimage.gaussian_filter1d((np.arange(frames) // 10 % 2).astype(float), 1.5)
    truth = anatomy * (1 + 0.01 * design[:, None, None, None] * active)
    truth *= 1 + 0.002 * smooth_field(rng, frames, 20)[:, None, None, None]
    noisy = rng.normal(truth, anatomy[active].mean() / 70)
    return truth.astype(np.float32), noisy.astype(np.float32), active, design


def video(data, name):
    return np.stack([read(path) for path in sorted((data / "field/video" / name).iterdir())])


def burst(photo, shots=8, seed=0):
    """Sub-pixel shifts, up to half a degree of rotation, and a patch that crosses the picture."""
    rng = np.random.default_rng(seed)
    margin, frames = 12, []
    y, x = np.mgrid[margin : photo.shape[0] - margin, margin : photo.shape[1] - margin]
    for shot in range(shots):
        scene = photo.copy()
        scene[100:148, 60 + 9 * shot : 108 + 9 * shot] = photo[-80:-32, -80:-32][::-1]
        angle, (down, across) = np.radians(rng.uniform(-0.5, 0.5)), rng.uniform(-4, 4, 2)
        rows = y + down + angle * (x - x.mean())
        columns = x + across - angle * (y - y.mean())
        planes = np.moveaxis(np.atleast_3d(scene), 2, 0)
        moved = [ndimage.map_coordinates(p, [rows, columns], order=5) for p in planes]
        frames.append(np.stack(moved, -1).reshape(*y.shape, *photo.shape[2:]))
    return np.stack(frames)


def cube(data):
    """Jasper Ridge, as BYX."""
    import tifffile

    path = data / "files/hyperspectral/jasper_ridge_198x100x100.tif"
    return tifffile.imread(path).astype(np.float32)
