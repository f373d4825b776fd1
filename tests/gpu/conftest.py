"""These tests run on the card if there is one, and else under Triton's interpreter."""

import os
from importlib.util import find_spec

import pytest
import torch

from fewatoms.base.devices import chosen
from tests.gpu.interpreter import interpreter
from tests.gpu.strict import LikeACard

collect_ignore_glob = [] if find_spec("triton") else ["test_*.py"]
HAS_CARD = torch.cuda.is_available()
if not HAS_CARD:
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads it when it is first imported


@pytest.fixture
def card():
    with LikeACard() as mode:
        yield mode


@pytest.fixture
def on(card, monkeypatch):
    """The options for a call. A mode holds for one thread only."""
    return {"device": "cuda" if HAS_CARD else interpreter(monkeypatch), "threads": 1}


@pytest.fixture
def put(on):
    return chosen(on["device"]).put
