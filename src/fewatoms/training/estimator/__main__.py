"""python -m fewatoms.training.estimator PHOTOS OUT.npz: train the noise estimator from nothing."""

import argparse
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from fewatoms.base.archive import load_arrays, save_arrays
from fewatoms.noise.estimation.network import ARCHIVE_KIND
from fewatoms.training.estimator import documents, fitting, instruments, noises
from fewatoms.training.estimator.examples import examples
from fewatoms.training.estimator.scenes import read_photos

SHARD = 1000
FAMILIES = {
    "everyday": (noises.shot, 8 / 11),
    "instruments": (instruments.shot, 2 / 11),
    "documents": (documents.shot, 1 / 11),
}
"""How each kind of shot is made, and its share of the examples."""
_SHARD_KIND = "set of examples"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of clean JPEG or PNG photos")
    parser.add_argument("out", type=Path)
    parser.add_argument("--shards", type=int, default=22, help=f"of {SHARD} examples each")
    parser.add_argument("--steps", type=int, default=12_000)
    parser.add_argument("--cache", type=Path, default="examples", help="keeps the shards")
    arguments = parser.parse_args()
    paths = sorted(p for p in arguments.photos.rglob("*") if p.suffix in (".jpg", ".png"))

    @cache
    def photos(held_out: bool) -> list[np.ndarray]:
        return read_photos([p for i, p in enumerate(paths) if (i % 16 == 0) == held_out])

    def shard(family: str, number: int) -> dict[str, np.ndarray]:
        """Shard 0 is made of photos that the others leave out."""
        path = arguments.cache / f"{family}-{number}.npz"
        if not path.exists():
            shot = partial(FAMILIES[family][0], photos=photos(number == 0))
            save_arrays(path, _SHARD_KIND, examples(shot, SHARD, number))
        return load_arrays(path, _SHARD_KIND)

    held_out = shard("everyday", 0)
    shards = [
        shard(family, number + 1)
        for family, (_, share) in FAMILIES.items()
        for number in range(round(share * arguments.shards))
    ]
    training = {name: np.concatenate([part.pop(name) for part in shards]) for name in held_out}
    torch.manual_seed(0)
    network = fitting.new_network()
    for step in fitting.fit(network, training, arguments.steps):
        if step % 2000 == 0 or step == arguments.steps:
            print(step, fitting.score(network, held_out), flush=True)
    weights = {name: p.detach().half().numpy() for name, p in network.named_parameters()}
    save_arrays(arguments.out, ARCHIVE_KIND, weights)


if __name__ == "__main__":
    main()
