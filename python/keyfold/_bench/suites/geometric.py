"""Unchanged PyTorch Geometric layers in eager mode, with and without `enable()`."""

from collections.abc import Iterator

import keyfold as kf

from ..case import Case, Config, close_to, installed
from ..geometric import (
    LAYERS,
    make_model,
    random_graph,
    training_step,
    with_keyfold,
    without_keyfold,
)
from ..workloads import KI

DEVICES = ("cpu", "cuda")

# Name, distribution of the targets, edges, nodes.
_GRAPHS = (
    ("tiny", "uniform", 400, 100),
    ("small", "uniform", 10556, 2708),
    ("large", "uniform", 256 * KI, 16 * KI),
    ("large-skew", "zipf", 256 * KI, 16 * KI),
)


def cases(config: Config) -> Iterator[Case]:
    if not installed("torch_geometric"):
        return
    for layer in LAYERS:
        for graph, distribution, edges, nodes in _GRAPHS:
            if not config.wants(name := f"pyg-{layer}-{graph}"):
                continue
            pairs = random_graph(distribution, config.scaled(edges), config.scaled(nodes))
            step = training_step(make_model(layer, config.device), [pairs], config.device)
            group = "eager layers" + (", 400 edges" if graph == "tiny" else "")
            stock = without_keyfold(step)
            try:
                yield Case(name, group, with_keyfold(step), {"torch": stock}, close_to(stock()))
            finally:
                kf.torch.disable()
