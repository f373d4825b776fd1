"""What mixing would gain, in dB, as foreseen from stabilised samples without denoising them."""

from collections.abc import Sequence

import numpy as np

from fewatoms.base.tile import Tile
from fewatoms.noise import GaussianNoise
from fewatoms.noise.series.scales import Scales, at_level
from fewatoms.stages.series.atoms import Coefficients, risks
from fewatoms.stages.series.dictionary import side_for, windows
from fewatoms.stages.series.shake import on_canvas, shifts_of
from fewatoms.stages.series.stack import Stack
from fewatoms.stages.series.window import Learner

_MOST_WINDOWS = 8


def _decibels(both: Sequence[np.ndarray]) -> float:
    """In the mean frame."""
    before, after = np.sum(both, 0)
    return float(10 * np.log10(before / after).mean())


def of_dictionary(runs: Sequence[Tile], learner: Learner, may_shake: bool) -> float:
    parts = []
    for run in runs:
        stack = Stack.of(run)
        if may_shake and (shifts := shifts_of(stack, learner.noise)).any():
            stack = Stack.of(on_canvas(stack, shifts)[0])
        whole, plane = Tile.whole(stack.pixels[0, :1]), stack.pixels.shape[2:4]
        parts += [(stack, box) for box, _ in windows(whole, plane, side_for(len(stack.pixels)))]
    chosen = np.linspace(0, len(parts) - 1, min(len(parts), _MOST_WINDOWS)).round().astype(int)
    found = [
        learner.examine(
            stack.pixels[:, *box], None if stack.level is None else stack.level[:, *box]
        )
        for stack, box in (parts[number] for number in chosen)
    ]
    return _decibels([window.risks for window in found])


def of_motion(runs: Sequence[Tile], noise: GaussianNoise) -> float:
    from fewatoms.stages.series.motion import Merger

    merger, scales = Merger(noise), Scales(noise)

    def risk(frame: np.ndarray, level: np.ndarray) -> float:
        details = scales.details(frame[None, None] - frame.mean((0, 1)))
        plain = Coefficients.of(details).values
        scaled = Coefficients.of([*at_level(details, np.ones(1, np.float32), level[None])]).values
        return float(risks(scaled, (plain**2 + 1e-9) / (scaled**2 + 1e-9))[0])

    def at(run: Tile, number: int) -> np.ndarray:
        level = np.ones_like(run.pixels[0, ..., 0]) if run.level is None else run.level[number]
        ((mean, lower),) = merger.merged(run.pixels, run.level, range(number, number + 1))
        return np.array([risk(run.pixels[number], level), risk(mean, lower)])

    count = len(runs[0].pixels)
    found = _decibels([at(run, count // 2) for run in runs])
    # That frame may be a stranger.
    return found if found > 0.1 or count < 3 else _decibels([at(run, count // 4) for run in runs])
