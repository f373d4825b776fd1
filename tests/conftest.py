import pytest

from fewatoms.kernels.dot import Dots


@pytest.fixture
def float32(monkeypatch):
    """Runs the unrolled model as on a processor without narrow products.

    With them, the least change of the input can move the result by 0.01 sigma.
    """
    monkeypatch.setattr("fewatoms.methods.unrolled.stage.DOTS", Dots())
