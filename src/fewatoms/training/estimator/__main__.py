"""python -m fewatoms.training.estimator PHOTOS [MORE...] OUT.npz: train the noise estimator."""

import argparse
from functools import cache
from pathlib import Path

import torch

from fewatoms.base.archive import load_arrays, save_arrays
from fewatoms.noise.estimation.network import ARCHIVE_KIND
from fewatoms.training.estimator import fitting
from fewatoms.training.estimator.examples import Examples, examples
from fewatoms.training.estimator.scenes import Pictures, read_pictures

SHARD = 500
_SHARD_KIND = "set of examples"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folders", type=Path, nargs="+", help="of clean JPEGs or PNGs, photos first"
    )
    parser.add_argument("out", type=Path)
    parser.add_argument("--shards", type=int, default=60, help=f"of {SHARD} shots each")
    parser.add_argument("--steps", type=int, default=12_000)
    parser.add_argument("--rate", type=float, default=3e-3)
    parser.add_argument("--start", type=Path, help="weights to go on from")
    parser.add_argument("--cache", type=Path, default="examples", help="keeps the shards")
    arguments = parser.parse_args()

    @cache
    def pictures(held_out: bool) -> Pictures:
        return read_pictures(arguments.folders, held_out)

    def shard(number: int) -> list[Examples]:
        """A third are in colour. The first two are made of pictures that the others leave out."""
        paths = [arguments.cache / f"{number}-{size}.npz" for size in ("large", "small")]
        if not paths[0].exists():
            made = examples(pictures(number < 2), 3 if number % 3 == 1 else 1, SHARD, number)
            for path, each in reversed(list(zip(paths, made, strict=True))):
                save_arrays(path, _SHARD_KIND, each)
        return [load_arrays(path, _SHARD_KIND) for path in paths]

    held_out = shard(0) + shard(1)
    shards = [each for number in range(arguments.shards) for each in shard(number + 2)]
    torch.manual_seed(0)
    network = fitting.new_network()
    if arguments.start:
        start = load_arrays(arguments.start, ARCHIVE_KIND)
        network.load_state_dict({name: torch.tensor(array) for name, array in start.items()})
    for step in fitting.fit(network, shards, arguments.steps, arguments.rate, compiled=True):
        if step % 1000 == 0 or step == arguments.steps:
            print(step, *(fitting.score(network, each) for each in held_out), flush=True)
            weights = {name: p.detach().half().numpy() for name, p in network.named_parameters()}
            save_arrays(arguments.out, ARCHIVE_KIND, weights)


if __name__ == "__main__":
    main()
