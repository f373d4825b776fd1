"""Fits the noise estimator's network to examples."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewatoms.noise import spectrum
from fewatoms.noise.estimation.network import (
    BLOCK_FEATURES,
    HEADS,
    IMAGE_FEATURES,
    POWERS,
    ROUNDS,
    Features,
    Verdict,
    judge,
)

WIDTH, CONTEXT, HIDDEN = 48, 96, 160
BATCH, BLOCKS_A_STEP = 32, 144
_NEGLIGIBLE_VARIANCE = 0.3
"""On the scenes' scale of 0 to 255."""


def new_network() -> nn.ModuleDict:
    sizes = {
        "image": (IMAGE_FEATURES, CONTEXT),
        "block": (BLOCK_FEATURES, WIDTH),
        "outputs": (WIDTH, 2 + 3 * spectrum.RINGS),
        "compare": (CONTEXT + POWERS + IMAGE_FEATURES, HIDDEN),
        "weigh": (HIDDEN, HIDDEN),
        "final": (HIDDEN, POWERS + 2),
    }
    for turn in range(ROUNDS):
        sizes |= {
            f"widen{turn}": (WIDTH, 64),
            f"tell{turn}": (CONTEXT, 64),
            f"narrow{turn}": (64, WIDTH),
            f"attend{turn}": (WIDTH, HEADS),
            f"pool{turn}": (HEADS * WIDTH + 64 + CONTEXT, CONTEXT),
            f"update{turn}": (CONTEXT, CONTEXT),
        }
    layers = {name: nn.Linear(*size) for name, size in sizes.items()}
    for name in ("outputs", "final"):
        nn.init.zeros_(layers[name].weight)
    return nn.ModuleDict(layers)


def losses(verdict: Verdict, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Errors in logarithms. Power far under the image's own need not be told from none."""
    colour = batch["image"][:, POWERS, None]
    channel_weights = torch.cat([2 - colour, colour / 2, colour / 2], 1)[..., None] / 2
    areas = torch.from_numpy(spectrum.areas()).float()
    truth, quiet = (batch[name].unflatten(1, (3, -1)) for name in ("power", "quiet"))
    total = truth @ areas
    noisy = (total[:, 0] > _NEGLIGIBLE_VARIANCE).float()
    # The photos have a little noise of their own, and finding it is no error.
    leeway = (8 - 7 * noisy)[:, None, None]
    floor = leeway * (0.05 * quiet.exp()).clamp(max=_NEGLIGIBLE_VARIANCE)
    floor = floor + 0.01 * total[..., None] + 1e-3

    # Levels and spectrum share one factor, so both are compared where the network is sure.
    error, certainty = verdict.log_level - batch["log_level"], verdict.doubt.detach() ** -2
    shift = ((error * certainty).sum(1) / certainty.sum(1))[:, None]
    level = ((error - shift).abs() / verdict.doubt + verdict.doubt.log()).mean(1)
    power = (verdict.log_power + 2 * shift).clamp(max=30).exp().unflatten(1, (3, -1)) + floor
    truth = truth + floor
    ring_weights = torch.from_numpy(np.where(spectrum.RING_OF_BAND < 2, 2, 1) / 32).float()
    shape = (channel_weights * (power / truth).log().abs()).sum(1) @ ring_weights
    variance = (channel_weights[..., 0] * ((power @ areas) / (truth @ areas)).log().abs()).sum(1)
    flags = sum(
        F.binary_cross_entropy_with_logits(getattr(verdict, name), batch[name], reduction="none")
        for name in ("white", "uniform")
    )
    # Finding no noise is easy to get roughly right, and must not drown out the rest.
    weight = 0.4 + 0.6 * noisy
    return {
        "spectrum": (shape * weight).mean(),
        "variance": (variance * weight).mean(),
        "level": 0.15 * (level * (0.1 + 0.9 * noisy)).mean(),
        "flags": 0.15 * (flags * noisy).mean(),
    }


def _batch(examples: Mapping[str, np.ndarray], rows: np.ndarray, kept: slice) -> dict[str, Tensor]:
    per_block = ("blocks", "log_level")
    chosen = {n: a[rows, kept] if n in per_block else a[rows] for n, a in examples.items()}
    return {name: torch.from_numpy(array).float() for name, array in chosen.items()}


def _losses_of(network: nn.Module, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    features = Features(batch["blocks"], batch["image"], batch["quiet"])
    return losses(judge(dict(network.named_parameters()), features), batch)


def score(network: nn.Module, examples: Mapping[str, np.ndarray]) -> dict[str, float]:
    with torch.no_grad():
        batch = _batch(examples, np.arange(len(examples["image"])), slice(None))
        return {name: round(float(v), 4) for name, v in _losses_of(network, batch).items()}


def fit(network: nn.Module, examples: Mapping[str, np.ndarray], steps: int) -> Iterator[int]:
    """Trains in place, and yields after each step."""
    rng = np.random.default_rng(0)
    count, blocks, _ = examples["blocks"].shape
    named = dict(network.named_parameters())
    matrices = {n for n in named if n.endswith("weight") and not n.startswith(("outputs", "final"))}
    optimisers = [
        torch.optim.Muon(
            [named[n] for n in sorted(matrices)], 3e-3, 0.05, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.Adam([p for n, p in named.items() if n not in matrices], 2e-3, fused=True),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda step: min((step + 1) / 50, 1 - step / steps))
        for o in optimisers
    ]
    for step in range(steps):
        first = int(rng.integers(blocks - BLOCKS_A_STEP + 1))
        batch = _batch(
            examples, rng.integers(count, size=BATCH), slice(first, first + BLOCKS_A_STEP)
        )
        network.zero_grad()
        torch.stack(list(_losses_of(network, batch).values())).sum().backward()
        if math.isfinite(nn.utils.clip_grad_norm_(network.parameters(), 1.0)):
            for optimiser, schedule in zip(optimisers, schedules, strict=True):
                optimiser.step()
                schedule.step()
        yield step + 1
