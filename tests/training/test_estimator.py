import numpy as np
import pytest
import torch
from PIL import Image

from fewatoms.base.archive import load_arrays
from fewatoms.noise.estimation import network
from fewatoms.training.estimator import __main__ as command
from fewatoms.training.estimator import fitting
from fewatoms.training.estimator.examples import examples
from tests.scenes import scene


@pytest.mark.parametrize("channels", [1, 3])
def test_the_recipe_learns_and_matches_the_shipped_weights(channels):
    pictures = [[Image.fromarray(scene(256, 256, 3).astype(np.uint8))]]
    _, made = examples(pictures, channels, 24, seed=0)
    torch.manual_seed(0)
    model = fitting.new_network()
    before = sum(fitting.score(model, made).values())
    assert list(fitting.fit(model, [made], 10))[-1] == 10
    after = sum(fitting.score(model, made).values())
    assert after < before - 0.1

    shipped = network.shipped_weights()
    model.load_state_dict({name: torch.from_numpy(array) for name, array in shipped.items()})
    assert sum(fitting.score(model, made).values()) < before - 0.1
    *parts, image = (made[name].astype(np.float32) for name in network.Features._fields)
    batch = [*(part[:, None] for part in parts), image]
    on_arrays, _ = network.judge(shipped, network.Features(*batch))
    on_tensors, _ = network.judge(model.state_dict(), network.Features(*map(torch.tensor, batch)))
    np.testing.assert_allclose(on_arrays, on_tensors, atol=2e-2)


def test_the_command_runs_from_end_to_end(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "SHARD", 2)
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)  # it takes a minute
    for seed in range(2):
        Image.fromarray(scene(256, 256, 3, seed).astype(np.uint8)).save(f"{seed}.png")
    monkeypatch.setattr("sys.argv", ["estimator", ".", "out.npz", "--shards", "1", "--steps", "2"])
    command.main()
    found, shipped = load_arrays("out.npz", network.ARCHIVE_KIND), network.shipped_weights()
    assert {name: a.shape for name, a in found.items()} == {
        name: a.shape for name, a in shipped.items()
    }
