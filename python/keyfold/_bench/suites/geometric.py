"""Unchanged PyTorch Geometric models, forward and backward, with and without `enable()`."""

from collections.abc import Callable, Iterator
from typing import Any

import keyfold as kf

from ..case import Call, Case, Config, close_to, installed
from ..workloads import KI, make_ids, make_values

DEVICES = ("cpu", "cuda")

_WIDTH, _CLASSES = 64, 8
_MODELS = {"gcn": ("GCN", {}), "gat": ("GAT", {"heads": 8}), "sage": ("GraphSAGE", {})}
# Name, distribution of the targets, edges, nodes.
_GRAPHS = (
    ("small", "uniform", 10556, 2708),
    ("large", "uniform", 256 * KI, 16 * KI),
    ("large-skew", "zipf", 256 * KI, 16 * KI),
)


def _training_step(name: str, distribution: str, edges: int, nodes: int, device: str) -> Call:
    import torch

    # PyTorch 2.16 has no torch.jit.script, which PyTorch Geometric 2.8 calls on import.
    vars(torch.jit).setdefault("script", lambda definition: definition)
    from torch_geometric.nn import models

    def tensor(array: Any) -> Any:
        return torch.from_numpy(array).to(device)

    torch.manual_seed(0)
    kind, options = _MODELS[name]
    model = getattr(models, kind)(_WIDTH, _WIDTH, 2, _CLASSES, **options).to(device)
    ends = make_ids("uniform", edges, nodes, seed=1), make_ids(distribution, edges, nodes)
    edge_index = torch.stack([tensor(each) for each in ends])
    x, labels = tensor(make_values(nodes, _WIDTH)), tensor(make_ids("uniform", nodes, _CLASSES))

    def step() -> Any:
        loss = torch.nn.functional.cross_entropy(model(x, edge_index), labels)
        gradients = torch.autograd.grad(loss, list(model.parameters()))
        return torch.cat([each.reshape(-1) for each in gradients]).cpu()

    return step


def _after(switch: Callable[[], None], step: Call) -> Call:
    def call() -> Any:
        switch()  # It does nothing but on the first call of a turn.
        return step()

    return call


def cases(config: Config) -> Iterator[Case]:
    if not installed("torch_geometric"):
        return
    for model in _MODELS:
        for graph, distribution, edges, nodes in _GRAPHS:
            if not config.wants(name := f"pyg-{model}-{graph}"):
                continue
            sizes = config.scaled(edges), config.scaled(nodes)
            step = _training_step(model, distribution, *sizes, config.device)
            plain = _after(kf.torch.disable, step)
            try:
                yield Case(
                    name,
                    "PyTorch Geometric after enable()",
                    _after(kf.torch.enable, step),
                    {"torch": plain},
                    close_to(plain()),
                )
            finally:
                kf.torch.disable()
