"""Learning atoms along a series: the courses that the pixels of one window are mixtures of."""

from typing import NamedTuple, Self

import numpy as np

_EDGE_MARGIN = 2.5
"""In Tracy-Widom deviations of the noise's largest singular value."""
_DOUBT = 1.04
"""The share by which the noise's size may be misjudged."""
_GROUP = 12
_TURNS = 8
_NOISY_ENERGY = 1.3
_CHANCE_RISK = 0.004
"""What pure noise seems to hold."""
_VISIBLE_ENERGY, _LEAST_RISK = 2.0, 0.005
"""Fitted to the unrolled method's errors: the energy below which a group is lost in the noise, and
the share of the noise's variance that is left even of a flat image."""


class Coefficients(NamedTuple):
    """A window's Haar coefficients, from coarse to fine, in which the noise is of unit variance."""

    values: np.ndarray
    """(T, groups * _GROUP): neighbours, which are large or small together, lie in one group."""
    ends: list[int]
    """The columns up to each of these are the window at one resolution."""

    @classmethod
    def of(cls, details: list[np.ndarray]) -> Self:
        parts = [_grouped(part) for part in details[::-1]]
        ends = np.cumsum([part.shape[1] for part in parts]).tolist()
        values = np.concatenate(parts, 1)
        # A strong signal would drown the noise in the rounding of float32's products.
        return cls(values.astype(np.float64) if abs(values).max() > 100 else values, ends[1:])


def _grouped(part: np.ndarray) -> np.ndarray:
    frames, ways, depth, rows, columns, channels = part.shape
    if rows % 2 or columns % 2:
        part = np.pad(part, [(0, 0)] * 3 + [(0, rows % 2), (0, columns % 2), (0, 0)])
    # Two columns move as one element, or the copy's innermost loop would be that short.
    pairs = np.ascontiguousarray(np.moveaxis(part, 5, 1)).view(f"V{2 * part.itemsize}")
    cells = pairs.reshape(frames, channels, ways, depth, (rows + 1) // 2, 2, -1)
    flat = cells.transpose(0, 1, 3, 4, 6, 2, 5).copy().view(part.dtype).reshape(frames, -1)
    return np.pad(flat, [(0, 0), (0, -flat.shape[1] % _GROUP)]) if flat.shape[1] % _GROUP else flat


def _noise_edge(rows: int, columns: int) -> float:
    """No singular value of unit noise of this shape is larger (Marchenko and Pastur)."""
    spread = (rows**-0.5 + columns**-0.5) ** (1 / 3) / 2
    return _DOUBT * (rows**0.5 + columns**0.5 + _EDGE_MARGIN * spread)


def _above_noise(values: np.ndarray, edge: float) -> np.ndarray:
    """(rows, rank): the left singular vectors whose values pass the edge, strongest first."""
    wide = values.shape[1] >= len(values)
    gram = (values @ values.T if wide else values.T @ values).astype(np.float64)
    try:  # many times quicker than finding out that no value is large enough
        np.linalg.cholesky(edge**2 * np.eye(len(gram)) - gram)
        return np.zeros((len(values), 0))
    except np.linalg.LinAlgError:
        powers, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(powers > edge**2)[::-1]
    return vectors[:, kept] if wide else values @ vectors[:, kept] / np.sqrt(powers[kept])


def _energies(codes: np.ndarray) -> np.ndarray:
    groups = codes.reshape(len(codes), codes.shape[1] // _GROUP, _GROUP)
    return np.einsum("kgn,kgn->kg", groups, groups) / _GROUP


def _gains(codes: np.ndarray, least: float) -> np.ndarray:
    """A Wiener filter's for each group, which are also the share of the noise that it leaves."""
    return 1 - least / _energies(codes).clip(min=least)


def _refitted(atoms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """To their codes after a Wiener filter, which mutes the places that hold only noise."""
    codes = atoms.T @ values
    shrunk = codes * _gains(codes, _NOISY_ENERGY).repeat(_GROUP, 1)
    products = shrunk @ codes.T + np.eye(len(codes), dtype=codes.dtype)
    change = np.linalg.solve(products, shrunk @ (values - atoms @ codes).T).T
    left, _, right = np.linalg.svd(atoms + change, full_matrices=False)
    return left @ right


def _principal(coefficients: Coefficients) -> np.ndarray:
    """(T, rank), orthonormal. A smooth signal stands out best at a low resolution."""
    values = coefficients.values
    live = np.cumsum(np.einsum("tn,tn->n", values, values) > 0.1 * len(values))
    atoms = np.zeros((len(values), 0), values.dtype)
    for end in coefficients.ends:
        if (free := len(values) - atoms.shape[1]) and live[end - 1]:
            part = values[:, :end]
            if atoms.size:
                atoms = _refitted(atoms, part)
                part = part - atoms @ (atoms.T @ part)
            more = _above_noise(part, _noise_edge(free, int(live[end - 1])))[:, :free]
            atoms = np.linalg.qr(np.concatenate([atoms, more], 1, dtype=values.dtype))[0]
    return atoms


def _turned(atoms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The same span, in a basis whose codes are sparser: Pham's joint diagonalisation."""
    eye = np.eye(atoms.shape[1], dtype=atoms.dtype)
    codes = atoms.T @ values
    for _ in range(_TURNS):
        energies = _energies(codes) + 1
        slope = (codes / energies.repeat(_GROUP, 1)) @ codes.T / _GROUP
        ratios = (1 / energies) @ energies.T
        bend = ratios + ratios.T - 2 * energies.shape[1]
        angles = (slope.T - slope) / (bend + 0.003 * energies.shape[1] + 0.1)
        if (largest := abs(angles).max()) < 0.01:
            break
        angles *= min(0.5 / largest, 1)
        step = np.linalg.solve(eye - angles / 2, eye + angles / 2)
        codes, atoms = step @ codes, atoms @ step.T
    return atoms


def _own_risks(left: np.ndarray, atoms: np.ndarray) -> np.ndarray:
    """Of denoising, frame by frame, what the atoms leave, whose groups have these energies."""
    freedom = (1 - (atoms**2).sum(1)).clip(min=1e-3)
    least = _VISIBLE_ENERGY * freedom[:, None]
    return freedom * (1 - least / np.maximum(left, least)).mean(1)


def _pruned(atoms: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Where each frame has spots of its own, their chance sums pass the edge too. But a spot is
    sparser in its frame than spread over such atoms, so only the strongest may be worth keeping."""
    if 8 * (rank := atoms.shape[1]) <= len(values) or rank < 3:
        return atoms
    codes = atoms.T @ values
    order = np.argsort(-_energies(codes).sum(1))
    atoms, codes = atoms[:, order], codes[order]
    totals = np.cumsum(risks(codes))

    def risk(count: int) -> float:
        left = _energies(values - atoms[:, :count] @ codes[:count])
        return float(totals[count - 1] + _own_risks(left, atoms[:, :count]).sum())

    return atoms[:, : min([rank, *(2**n for n in range((rank // 2).bit_length()))], key=risk)]


def learned(coefficients: Coefficients, steady: np.ndarray) -> np.ndarray:
    """(T, rank), orthonormal. `steady` is the course of what does not change: it is never left
    out, since a picture may show what is too faint to tell from noise without a denoiser."""
    atoms, values = _principal(coefficients), coefficients.values
    if atoms.shape[1] > 1:
        atoms = _turned(atoms, values)
    if 0 < atoms.shape[1] < len(values):
        atoms = _refitted(atoms, values)
    atoms = _pruned(atoms, values)
    missed = steady - atoms @ (atoms.T @ steady)
    if missed @ missed > steady @ steady / 2:
        atoms = np.column_stack([atoms, missed / np.linalg.norm(missed)])
    return (atoms * np.where(steady @ atoms < 0, -1, 1)).astype(values.dtype)


def risks(values: np.ndarray, variances: np.ndarray | None = None) -> np.ndarray:
    """Of each row: about the mean squared error that denoising it as an image will leave.

    `variances` are those that the noise had in each column before it was scaled to 1.
    """
    left = _gains(values, _VISIBLE_ENERGY) + _LEAST_RISK
    return (left if variances is None else left * _energies(np.sqrt(variances))).mean(1)


def risks_with(values: np.ndarray, atoms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same, knowing of the faint detail that the atoms bring out; and the errors if their codes
    are denoised instead, and of the rest only what stands out is kept."""
    (frames, rank), codes = atoms.shape, atoms.T @ values
    gains = _gains(codes, _VISIBLE_ENERGY)
    signal = _energies(atoms @ (codes * gains.repeat(_GROUP, 1)))
    # Many atoms mean a scene that moves, whose edges a single frame shows better than this says.
    signal *= max(1 - 4 * (rank - 1) / frames, 0)
    alone = np.maximum(_gains(values, _VISIBLE_ENERGY), signal / (1 + signal)).mean(1)
    mixed = atoms**2 @ risks(codes) + (rank + 1) / values.shape[1]  # the atoms hold noise too
    if rank < frames:
        energies = _energies(values - atoms @ codes)
        left = energies.sum(0) / (frames - rank)
        chance = _DOUBT**2 + 3 * (2 / (_GROUP * (frames - rank))) ** 0.5
        dropped = (1 - (atoms**2).sum(1)) * (left - chance).clip(min=0).mean()
        mixed += np.maximum(dropped, _own_risks(energies, atoms) - _CHANCE_RISK)
    return alone + _LEAST_RISK, mixed
