"""How each shipped model is trained, in stages that build on each other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fewatoms.errors import InputError
from fewatoms.training.checkpoint import fingerprint
from fewatoms.training.loop import Progress, Trained, train
from fewatoms.training.settings import Training
from fewatoms.weights import Shape, Weights


class Stage(NamedTuple):
    start: Shape | str
    """A shape to train from nothing, or the stage to go on from."""
    settings: Training
    guide: str | None = None
    """A stage with a guide learns from all images, and one without from the photos."""


def _first(start: Shape | str, steps: int, batch: int, crop: int, **rest: Any) -> Stage:
    """Learns what images look like, from noise that it is told exactly."""
    rest = {"noise": "exact", **rest}
    return Stage(start, Training(steps=steps, batch=batch, crop=crop, augment=True, **rest))


def _second(start: str, guide: str, steps: int, crop: int, **rest: Any) -> Stage:
    """Learns the other kinds of noise, and to forgive an estimator's errors."""
    return Stage(start, Training(steps=steps, crop=crop, noise="all", augment=True, **rest), guide)


STAGES = {
    "grey-1": _first(Shape(1, 6, 96, 12, 48), 76_000, 32, 124),
    "grey-2": _second("grey-1", "grey-1", 1500, 80, rate=3e-4),
    "grey": _second("grey-2", "grey-1", 4700, 80, rate=2.5e-4, anchor=100),
    "colour-0": _first(Shape(3, 6, 128, 10, 48), 64_000, 32, 124),
    "colour-1": _first("colour-0", 2500, 4, 124, rate=7e-4, noise="camera"),
    "colour-2": _second("colour-1", "colour-1", 1400, 72, rate=4e-4),
    "colour": _second("colour-2", "colour-1", 500, 72, rate=2.5e-4, anchor=100),
    "grey-fast-1": _first(Shape(1, 6, 48, 5, 16), 11_000, 4, 56, rate=5e-3),
    "grey-fast": _second("grey-fast-1", "grey-1", 6000, 72, anchor=40),
    "colour-fast-1": _first(Shape(3, 4, 48, 6, 16), 11_000, 4, 56, rate=5e-3),
    "colour-fast": _second("colour-fast-1", "colour-1", 1500, 64),
    # No weights of these two ship. They are as wide as a card's fused kernels allow.
    "grey-best-1": _first(Shape(1, 6, 192, 24, 128), 200_000, 32, 124, rate=2e-3),
    "grey-best": _second(
        "grey-best-1", "grey-best-1", 10_000, 124, batch=32, rate=2.5e-4, anchor=100
    ),
    "colour-best-1": _first(Shape(3, 6, 256, 20, 128), 200_000, 32, 124, rate=2e-3),
    "colour-best": _second(
        "colour-best-1", "colour-best-1", 10_000, 124, batch=32, rate=2.5e-4, anchor=100
    ),
}


def stages_of(name: str) -> list[str]:
    """All that it needs, in an order in which they can be trained."""
    start, _, guide = STAGES[name]
    earlier = [each for need in (start, guide) if isinstance(need, str) for each in stages_of(need)]
    return list(dict.fromkeys([*earlier, name]))


@dataclass(frozen=True)
class Recipes:
    photos: Sequence[np.ndarray]
    others: Sequence[np.ndarray]
    folder: Path
    """Keeps each stage under a name that follows from all that went into it."""
    changes: Mapping[str, Any] = field(default_factory=dict)
    """To the settings of every stage."""
    device: str = "cpu"
    seed: int = 0
    _done: dict[str, Weights] = field(default_factory=dict, init=False)

    def finish(
        self, name: str, callback: Callable[[Progress], object] | None = None
    ) -> tuple[Path, Trained | None]:
        """Train a stage from where it was left, after the others of `stages_of(name)`.

        Gives the file of its weights, which is as the package holds them, and the result unless an
        earlier run left that file.
        """
        (start, settings, guide), done = STAGES[name], self._done
        settings = replace(settings, **self.changes, guide=done[guide] if guide else None)
        # The last images are held out, and should be photos.
        images = [*(self.others if guide else ()), *self.photos]
        images = [image for image in images if min(image.shape[:2]) >= settings.crop]
        if not images:
            raise InputError(f"{name} needs photos of at least {settings.crop} pixels a side")
        first = start if isinstance(start, Shape) else done[start]
        job = fingerprint(images, first, settings, self.seed)
        path, trained = self.folder / f"{name}-{job[:8]}.npz", None
        if not path.exists():
            trained = train(
                images,
                settings,
                start=first,
                checkpoint=path.with_suffix(".checkpoint"),
                callback=callback,
                device=self.device,
                rng=self.seed,
                keep_better=False,  # a stage may give up some of the score for the anchor
            )
            trained.weights.save(path)
        done[name] = Weights.load(path)
        return path, trained
