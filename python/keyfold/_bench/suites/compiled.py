"""Unchanged PyTorch Geometric layers under `torch.compile`, with and without `enable()`."""

import functools
from collections.abc import Iterator

import numpy as np

import keyfold as kf

from ..case import Case, Config, close_to, installed
from ..geometric import (
    LAYERS,
    make_model,
    random_graph,
    training_step,
    with_keyfold,
    without_keyfold,
    word_graph,
)

DEVICES = ("cpu", "cuda")

_EDGES, _NODES = 500_000, 25_000
_ORDERS = 10  # More than keyfold keeps Plans for.


def _graphs(kind: str, config: Config) -> list[np.ndarray]:
    if kind == "words":
        return [word_graph(config.scale)]
    edges = random_graph("uniform", config.scaled(_EDGES), config.scaled(_NODES))
    shuffle = functools.partial(np.random.default_rng(0).permutation, edges, axis=1)
    return [np.ascontiguousarray(shuffle()) for _ in range(_ORDERS if kind == "fresh" else 1)]


def cases(config: Config) -> Iterator[Case]:
    if not installed("torch_geometric"):
        return
    import torch

    for kind, group in (("random", "one graph"), ("words", "word graph"), ("fresh", "new edges")):
        wanted = [layer for layer in LAYERS if config.wants(f"compiled-{layer}-{kind}")]
        graphs = _graphs(kind, config) if wanted else []
        for layer in wanted:
            torch.compiler.reset()
            model = make_model(layer, config.device)
            eager, compiled = (
                training_step(each, graphs, config.device) for each in (model, torch.compile(model))
            )
            peers = {"eager": without_keyfold(eager), "inductor": without_keyfold(compiled)}
            try:
                yield Case(
                    f"compiled-{layer}-{kind}",
                    f"compiled layers, {group}",
                    with_keyfold(compiled),
                    peers,
                    close_to(peers["eager"]()),
                    release=kf.torch.disable if config.device == "cpu" else None,
                )
            finally:
                kf.torch.disable()
