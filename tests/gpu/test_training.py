"""Training on a card. Without one, graphs are emulated and the card's tensors hold no values."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from fewatoms.errors import DeviceError, InputError
from fewatoms.nn import UnrolledISTA
from fewatoms.training import Paused, Training, guide, step, train
from fewatoms.training.examples import CleanExamples, PairedExamples
from fewatoms.training.simulation import ODDS, noises
from fewatoms.training.simulation.draws import Draws, HostDraws
from fewatoms.weights import Shape, shipped
from tests.gpu.graphs import emulate_graphs
from tests.scenes import noisy, rms, scene

HAS_CARD = torch.cuda.is_available()
DEVICE = torch.device("cuda:0" if HAS_CARD else "cpu")
SCENES = [scene(64, 64, seed=seed) for seed in range(4)]
TINY, QUICK = Shape(1, 4, 16, 2, 8), Training(steps=12, crop=24, rate=0.02, compile=True)


def trained(settings=QUICK, **options):
    return train(SCENES, settings, start=TINY, device=str(DEVICE), **options)


@pytest.fixture
def graphs(monkeypatch):
    if not HAS_CARD:
        emulate_graphs(monkeypatch)
        monkeypatch.setattr(torch, "compile", lambda function, **_: function)
        monkeypatch.setattr(step, "_warmed_up", step._captured)


@pytest.mark.usefixtures("graphs")
def test_a_replayed_graph_learns_as_plain_steps_do_and_resumes_bit_for_bit(tmp_path):
    def pause(progress):
        if progress.steps == 5:
            raise Paused

    losses = {True: [], False: []}
    whole, plain = (
        trained(replace(QUICK, compile=each), callback=lambda p, seen=seen: seen.append(p.loss))
        for each, seen in losses.items()
    )
    assert whole.after > whole.before + 1 and whole.after == pytest.approx(plain.after, abs=0.1)
    np.testing.assert_allclose(losses[True], losses[False], atol=0.03)
    with pytest.raises(Paused):
        trained(checkpoint=tmp_path / "state", callback=pause)
    for name, array in trained(checkpoint=tmp_path / "state").weights.to_arrays().items():
        np.testing.assert_array_equal(array, getattr(whole.weights, name))


@pytest.mark.parametrize("name", ["meta", "card"])
def test_a_device_that_cannot_train_is_one_line(name):
    with pytest.raises(InputError, match=r"^cannot train on [^\n]*$"):
        train(SCENES, QUICK, device=name)


def test_a_compiler_that_fails_is_one_line(monkeypatch):
    from torch._dynamo.exc import TorchDynamoException

    def fail(*_):
        raise TorchDynamoException("no compiler\nand a traceback")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: fail)
    with pytest.raises(DeviceError, match=r"--no-compile \(no compiler\)$"):
        trained()


@pytest.mark.parametrize("channels", [1, 3])
def test_examples_are_made_without_the_host_reading_or_holding_any(channels, monkeypatch):
    """A meta tensor has a device and a shape. It fails on a read, or beside one of the host's."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it knows no meta
    planes = [np.atleast_3d(scene(40, 40, each)).astype(np.uint16) for each in (None, 3)]
    pairs = [np.dstack([noisy(scene(64, 64, channels), seed=seed) for seed in (0, 1)])]
    device, weights = torch.device("cuda:0" if HAS_CARD else "meta"), shipped(channels, True)
    settings = Training(crop=16, noise="all", augment=True, guide=weights)
    sources = [
        CleanExamples(planes, weights.shape, settings, device),
        PairedExamples(pairs, weights.shape, settings, device),
    ]
    for source in sources:
        batch = source.made(Draws(130, device, np.random.default_rng(0), None))
        assert all(each.device == device and len(each) == 130 for each in batch)
        assert all(each.is_contiguous() and each.dtype == torch.float32 for each in batch)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_guide_on_a_device_is_the_cpus(channels):
    clean = torch.tensor(np.float32(scene(24, 24, channels))).permute(2, 0, 1).expand(3, -1, -1, -1)
    weights, results = shipped(channels, True), []
    for device, model in (torch.device("cpu"), None), (DEVICE, UnrolledISTA(weights).to(DEVICE)):
        draws, teacher = (
            HostDraws.of(np.random.default_rng(0), 3, device),
            guide.Guide(weights, device),
        )
        made, teacher.model = noises.correlated(draws, clean.to(device), None), model
        found = teacher(made.noisy, made.truth, torch.arange(3, device=device))
        results.append((found / made.truth.level).cpu().numpy())
    assert rms(results[0] - results[1]) < 0.03


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("kind", ODDS, ids=lambda kind: kind.__name__)
def test_a_card_makes_the_cpus_examples(kind, channels):
    clean = (
        torch.tensor(np.float32(scene(64, 64, channels))).permute(2, 0, 1).expand(64, -1, -1, -1)
    )
    ratios = []
    for seed, device in enumerate([torch.device("cpu"), DEVICE]):
        draws = Draws.seeded(0, 64, device)
        draws.generator.manual_seed(seed)  # the same settings, and other noise in the pixels
        made = kind(draws, clean.to(device), None)
        size = (made.noisy - made.target).square().mean((1, 2, 3)).sqrt()
        ratios.append(torch.stack([size, made.told(4)[0].flatten()]).cpu().numpy())
    assert np.median(abs(np.log(ratios[0] / ratios[1])), 1).max() < 0.1
