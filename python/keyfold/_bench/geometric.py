"""Two unchanged layers of PyTorch Geometric, graphs for them, and their training step."""

import itertools
import re
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import keyfold as kf

from .case import Call
from .workloads import make_ids, make_values

_WIDTH, _HEADS = 64, 8
LAYERS = ("gcn", "sage", "gat", "gin", "graphconv")


def make_model(layer: str, device: str) -> Any:
    import torch
    from torch import nn

    # PyTorch 2.16 has no torch.jit.script, which PyTorch Geometric 2.8 calls on import.
    vars(torch.jit).setdefault("script", lambda definition: definition)
    from torch_geometric import nn as geometric

    def perceptron() -> Any:
        return nn.Sequential(nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH))

    make: Call = {
        "gcn": lambda: geometric.GCNConv(_WIDTH, _WIDTH),
        "sage": lambda: geometric.SAGEConv(_WIDTH, _WIDTH),
        "gat": lambda: geometric.GATConv(_WIDTH, _WIDTH // _HEADS, heads=_HEADS),
        "gin": lambda: geometric.GINConv(perceptron()),
        "graphconv": lambda: geometric.GraphConv(_WIDTH, _WIDTH),
    }[layer]

    class TwoLayers(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.first, self.second = make(), make()

        def forward(self, x: Any, edges: Any) -> Any:
            return self.second(self.first(x, edges).relu(), edges)

    torch.manual_seed(0)
    return TwoLayers().to(device)


def random_graph(distribution: str, edges: int, nodes: int) -> np.ndarray:
    return np.stack(
        [make_ids("uniform", edges, nodes, seed=1), make_ids(distribution, edges, nodes)]
    )


def word_graph(share: float) -> np.ndarray:
    """Join the words that stand side by side in that share of Python's standard library."""
    root = Path(sysconfig.get_path("stdlib"))
    skipped = {"site-packages", "dist-packages", "test", "tests"}
    paths = sorted(p for p in root.rglob("*.py") if skipped.isdisjoint(p.relative_to(root).parts))
    text = b" ".join(path.read_bytes() for path in paths).lower()
    numbers: dict[bytes, int] = {}
    words = re.findall(rb"[a-z]{2,}", text[: int(share * len(text))])
    ids, size = np.array([numbers.setdefault(each, len(numbers)) for each in words]), len(numbers)
    pairs = np.union1d(ids[:-1] * size + ids[1:], ids[1:] * size + ids[:-1])
    return np.stack(np.divmod(pairs, size))


def training_step(model: Any, graphs: Sequence[np.ndarray], device: str) -> Call:
    """Each call takes the next of the graphs, and returns the gradient of the parameters."""
    import torch

    nodes = int(graphs[0].max()) + 1
    arrays = (make_values(nodes, _WIDTH), make_ids("uniform", nodes, _WIDTH), *graphs)
    x, labels, *edges = (torch.from_numpy(each).to(device) for each in arrays)
    turns, parameters = itertools.cycle(edges), list(model.parameters())

    def step() -> Any:
        loss = torch.nn.functional.cross_entropy(model(x, next(turns)), labels)
        gradients = torch.autograd.grad(loss, parameters)
        return torch.cat([each.reshape(-1) for each in gradients]).cpu()

    return step


def with_keyfold(step: Call) -> Call:
    return _after(kf.torch.enable, step)


def without_keyfold(step: Call) -> Call:
    return _after(kf.torch.disable, step)


def _after(switch: Callable[[], None], step: Call) -> Call:
    def call() -> Any:
        switch()  # It does nothing but on the first call of a turn.
        return step()

    return call
