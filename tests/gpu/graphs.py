"""CUDA graphs for CPU tensors. A replay runs the operations that were captured, and no Python."""

from contextlib import nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

HOST_TRAFFIC = {"_local_scalar_dense", "lift_fresh", "nonzero", "masked_select", "equal"}


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation.overloadpacket.__name__ in HOST_TRAFFIC:
            raise AssertionError(f"a card cannot capture {operation}")
        result = operation(*arguments, **(options or {}))
        if not operation.is_view:
            self.calls.append((operation, arguments, options or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        """On the same memory, with the same numbers as arguments."""
        for operation, arguments, options, result in self.calls:
            fresh = operation(*arguments, **options)
            for held, new in zip(tree_leaves(result), tree_leaves(fresh), strict=True):
                if held is not None and held.data_ptr() != new.data_ptr():
                    held.data.copy_(new)


def emulate_graphs(monkeypatch):
    stream = SimpleNamespace(wait_stream=lambda _: None)
    monkeypatch.setattr(torch.cuda, "Stream", lambda: stream)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, stream: graph)
