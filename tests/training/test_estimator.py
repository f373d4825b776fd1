from functools import partial

import numpy as np
import pytest
import torch

from fewatoms.noise.estimation import measurement, network
from fewatoms.training.estimator import documents, fitting, instruments, noises
from fewatoms.training.estimator.examples import examples
from tests.scenes import scene


@pytest.mark.parametrize("shot", [noises.shot, instruments.shot, documents.shot])
def test_the_recipe_learns_and_matches_the_shipped_weights(shot):
    made = examples(partial(shot, photos=[scene(256, 256, 3).astype(np.uint8)]), 24, rng=0)
    torch.manual_seed(0)
    model = fitting.new_network()
    before = sum(fitting.score(model, made).values())
    assert list(fitting.fit(model, made, 20))[-1] == 20
    after = sum(fitting.score(model, made).values())
    assert after < before - 0.1

    shipped = measurement.shipped_weights()
    model.load_state_dict({name: torch.from_numpy(array) for name, array in shipped.items()})
    assert sum(fitting.score(model, made).values()) < after
    batch = [made[name].astype(np.float32) for name in network.Features._fields]
    on_arrays = network.judge(shipped, network.Features(*batch))
    on_tensors = network.judge(model.state_dict(), network.Features(*map(torch.from_numpy, batch)))
    np.testing.assert_allclose(on_arrays.log_power, on_tensors.log_power, atol=1e-2)
