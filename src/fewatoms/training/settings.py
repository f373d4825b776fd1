"""How to train."""

from dataclasses import dataclass

from fewatoms.base.checks import one_of, positive, whole_number
from fewatoms.base.choices import TRAINING_NOISES
from fewatoms.errors import InputError
from fewatoms.weights import Weights


@dataclass(frozen=True, kw_only=True)
class Training:
    steps: int = 1000
    minutes: float | None = None
    """Train for this long instead. The result then depends on the machine's speed."""
    batch: int = 4
    crop: int = 64
    """The side of an example, in pixels."""
    rate: float | None = None
    """The highest learning rate: by default 5e-4 to fine-tune, and 3e-3 from nothing."""
    noise: str = "mixed"
    """What is added to clean images: "white", "mixed" (also correlated, and varying with the
    place), "camera" (mostly like that of a camera's JPEG) or "all" that the shipped models know.
    The model is often told it with an estimator's errors, but never the Gaussian "exact"."""
    sigma: tuple[float, float] | None = None
    """Its lowest and highest size, in the images' units. By default 0.3% to 43% of their range."""
    augment: bool = False
    """For a general model: also rescale the images, mix their channels and add drawings."""
    guide: Weights | None = None
    """On even Gaussian noise, learn what these weights give when told the truth, rather than the
    clean crop. That target varies far less, so a short run keeps what a long one learned."""
    anchor: float = 30.0
    """How firmly crops that are told that noise exactly are held to the guide."""
    compile: bool | None = None
    """Compile the model and use bfloat16 where it is safe: by default, on a CUDA card only."""

    def __post_init__(self) -> None:
        whole_number("steps", self.steps)
        whole_number("batch", self.batch)
        whole_number("crop", self.crop, 16)
        if self.crop % 2:
            raise InputError(f"crop must be even, not {self.crop}")
        one_of("noise", self.noise, TRAINING_NOISES)
        if self.sigma is not None and not (isinstance(self.sigma, tuple) and len(self.sigma) == 2):
            raise InputError(f"sigma must be a tuple (lowest, highest), not {self.sigma!r}")
        if not isinstance(self.guide, Weights | None):
            raise InputError(f"guide must be Weights or None, not {self.guide!r}")
        optional = [("minutes", self.minutes), ("rate", self.rate), ("anchor", self.anchor)]
        for name, value in optional + [("sigma", end) for end in self.sigma or ()]:
            if value is not None:
                positive(name, value)

    def fraction(self, steps: int, seconds: float) -> float:
        """How much of the training these make."""
        return min(steps / self.steps if self.minutes is None else seconds / 60 / self.minutes, 1)
