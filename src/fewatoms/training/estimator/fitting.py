"""Fits the noise estimator's network to examples."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewatoms.noise.estimation.cells.quiet import QUIET, transposed
from fewatoms.noise.estimation.network import (
    GROUPS,
    IMAGE_FEATURES,
    MIXTURE,
    OTHER_FEATURES,
    ROUNDS,
    Features,
    judge,
)
from fewatoms.noise.spectrum import BINS, RING_OF_BIN, RINGS, areas

WIDTH = 96
CELLS_A_BATCH = 2700
_HARM = 4
"""The further cost of a result that is worse than its input."""
_SPARSITY = 0.3
"""A sparse model keeps more of the signal than a Wiener filter, as if there were less of it."""
_TOO_HIGH = 1.25
"""How much more an estimate that is too high costs than one that is too low."""
_AREAS = torch.tensor(areas()).float()

Examples = Mapping[str, np.ndarray]


def new_network() -> nn.ModuleDict:
    sizes = {
        "cell": (OTHER_FEATURES + 3 * (BINS + QUIET), WIDTH),
        "image": (IMAGE_FEATURES, WIDTH),
        "first": (WIDTH, WIDTH),
        "guess": (WIDTH, MIXTURE + 3 * BINS),
        "copy": (WIDTH, 3 * 3 * RINGS),
    }
    for turn in range(ROUNDS):
        sizes |= {f"{name}{turn}": (WIDTH, WIDTH) for name in ("key", "far", "own", "update")}
        sizes |= {
            f"speak{turn}": (WIDTH, GROUPS),
            f"whole{turn}": (GROUPS * WIDTH, WIDTH),
            f"near{turn}": (WIDTH // 2, WIDTH),
        }
    network = nn.ModuleDict({name: nn.Linear(*size) for name, size in sizes.items()})
    with torch.no_grad():
        network.get_parameter("guess.weight")[MIXTURE - 1 :] = 0
        network.get_parameter("copy.weight")[:] = 0
    return network


def losses(estimate: Tensor, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """For each image: the error that believing the estimate adds, and how far off it is."""
    signal, truth, area = batch["signal"].exp(), batch["noise"].exp(), _AREAS
    share = batch["active"] / batch["active"].sum((1, 2, 3), keepdim=True)
    # Power that is far under the cell's own noise, or was in the scene already, is of no account.
    total = (truth @ area).mean(-1)[..., None, None]
    floor = batch["own"].view(-1, 1, 1, 1, 1, 1) + 0.004 * total + 1e-5 * signal + 1e-9
    noise, guess = truth + floor, estimate.clamp(max=40).exp() + floor

    signal = _SPARSITY * signal + 0.03 * noise
    kept = signal / (signal + guess)
    error = (((1 - kept) ** 2 * signal + kept**2 * noise) @ area).sum(-1)
    best = ((noise * (signal / (signal + noise))) @ area).sum(-1)
    whole = (error * share).sum((1, 2, 3)) / (best * share).sum((1, 2, 3))
    given = ((noise @ area).sum(-1) * share).sum((1, 2, 3))
    harm = ((error * share).sum((1, 2, 3)) / given).log().clamp(min=0)
    regret = whole.log() + ((error / best).log() * share).sum((1, 2, 3))

    ratio = (guess / noise).log()
    miss = F.smooth_l1_loss(ratio, torch.zeros_like(ratio), reduction="none", beta=0.08)
    # Half of the weight follows the noise's power, and half is spread over the bins.
    weight = (noise * area).sqrt()
    weight = weight / weight.sum((-1, -2), keepdim=True) + 1 / (BINS * noise.shape[-2])
    miss = (miss * (weight * (1 + (_TOO_HIGH - 1) * (ratio > 0)))).sum((-1, -2))
    # The root keeps images that allow no good estimate from drowning out those that do.
    return {
        "regret": regret,
        "harm": _HARM * harm,
        "miss": 0.6 * ((miss * share).sum((1, 2, 3)) + 0.1).sqrt(),
    }


def _turned_bins(turn: int) -> np.ndarray:
    """The order of the bins in an image that is as it was, flipped, rotated or transposed."""
    first, count = np.searchsorted(RING_OF_BIN, RING_OF_BIN), np.bincount(RING_OF_BIN)[RING_OF_BIN]
    return first + ((np.arange(BINS) - first) * (-1) ** turn + turn // 2 * (count // 2)) % count


def _reordered(features: np.ndarray, start: int, order: np.ndarray) -> np.ndarray:
    """With this order for each colour axis, from `start` on."""
    rest = np.arange(start, features.shape[-1], len(order))[:, None] + order
    return features.take(np.append(np.arange(start), rest), -1)


def _batch(examples: Examples, rows: np.ndarray, turn: int = 0) -> dict[str, Tensor]:
    chosen, bins = {name: array[rows] for name, array in examples.items()}, _turned_bins(turn)
    quiet = transposed() if turn >= 2 else np.arange(QUIET)
    chosen["cells"] = _reordered(chosen["cells"], OTHER_FEATURES, np.append(bins, BINS + quiet))
    for name, start in [("image", 5), ("noise", 0), ("signal", 0)]:
        chosen[name] = _reordered(chosen[name], start, bins)
    return {n: torch.from_numpy(a[:, None] if a.ndim > 2 else a) for n, a in chosen.items()}


def _losses_of(weights: Mapping[str, Tensor], batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
    batch = {name: each.float() for name, each in batch.items()}
    features = Features(
        batch["cells"].bfloat16(), batch["fine"], batch["active"], batch["image"].bfloat16()
    )
    weights = {name: each.bfloat16() for name, each in weights.items()}
    return losses(judge(weights, features)[0], batch)


@torch.no_grad()
def score(network: nn.Module, examples: Examples) -> dict[str, float]:
    count = len(examples["image"])
    weights = dict(network.named_parameters())
    found = [
        _losses_of(weights, _batch(examples, rows))
        for rows in np.array_split(range(count), -(-count // 32))
    ]
    return {name: round(float(torch.cat([f[name] for f in found]).mean()), 4) for name in found[0]}


def fit(
    network: nn.Module,
    shards: Sequence[Examples],
    steps: int,
    rate: float = 3e-3,
    compiled: bool = False,
) -> Iterator[int]:
    """Trains in place, and yields after each step. A step takes a batch from each of two shards."""
    torch.set_flush_denormal(True)
    rng, named = np.random.default_rng(0), dict(network.named_parameters())
    outputs = "guess", "copy", "speak"
    matrices = {n for n in named if n.endswith("weight") and not n.startswith(outputs)}
    optimisers = [
        torch.optim.Muon(
            [named[n] for n in sorted(matrices)], rate, 0.05, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.Adam(
            [p for n, p in named.items() if n not in matrices], rate / 1.5, fused=True
        ),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda step: min((step + 1) / 50, 1 - step / steps))
        for o in optimisers
    ]
    losses_of = torch.compile(_losses_of, dynamic=False) if compiled else _losses_of
    for step in range(steps):
        network.zero_grad()
        for shard in (shards[index] for index in rng.integers(len(shards), size=2)):
            rows = rng.integers(len(shard["image"]), size=CELLS_A_BATCH // shard["active"][0].size)
            found = losses_of(named, _batch(shard, rows, int(rng.integers(4))))
            torch.stack(list(found.values())).sum(0).mean().backward()
        if math.isfinite(nn.utils.clip_grad_norm_(network.parameters(), 1.0)):
            for optimiser, schedule in zip(optimisers, schedules, strict=True):
                optimiser.step()
                schedule.step()
        yield step + 1
