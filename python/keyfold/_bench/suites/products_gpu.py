"""The graph products on a GPU, against cuSPARSE, which runs PyTorch's CSR product there."""

import warnings
from collections.abc import Iterator

import numpy as np

import keyfold as kf

from ..case import Case, Config, close_to
from ..gpu_peers import finished
from ..peers import as_torch
from .products import PRODUCTS, Product, make_graph

DEVICES = ("cuda",)


def _case(product: Product, config: Config) -> Case:
    import torch

    graph = make_graph(product, config).by_target()
    offsets = np.searchsorted(graph.ids, np.arange(graph.targets + 1))
    x, ids, rows, weights, starts = (
        as_torch(each).to(config.device) for each in (*graph[:4], offsets)
    )
    starts, narrow, table = starts.int(), rows.int(), x.view(len(x), -1)
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls its CSR a beta.
        matrix = torch.sparse_csr_tensor(
            starts, narrow, weights, (graph.targets, len(x)), check_invariants=False
        )
    plan = kf.Plan(ids, graph.targets, rows=rows)
    peers = {
        "cusparse": lambda: matrix @ x,
        "torch embedding_bag": lambda: torch.nn.functional.embedding_bag(
            narrow, table, starts[:-1], mode="sum", per_sample_weights=weights
        ).view(graph.targets, *x.shape[1:]),
    }
    return Case(
        product.name,
        "products",
        finished(lambda: kf.segment_reduce(x, plan, weights=weights), x),
        {name: finished(call, x) for name, call in peers.items()},
        close_to(graph.expected()),
    )


def cases(config: Config) -> Iterator[Case]:
    return (_case(each, config) for each in PRODUCTS if config.wants(each.name))
