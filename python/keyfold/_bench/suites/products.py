"""`out[i] += w * x[j]` over a graph that is used again, against the kernels made for that job.

Every side prepares the graph outside the timing: edges sorted by target, with their weights.
"""

import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import keyfold as kf

from .. import floors
from ..case import Call, Case, Config, close_to, installed
from ..workloads import KI, MI, make_ids, make_values


class Product(NamedTuple):
    name: str
    sources: int
    targets: int
    edges: int
    width: int
    distribution: str = "uniform"
    """Of the sources; the targets are uniform."""


PRODUCTS = (
    Product("product", 128 * KI, 128 * KI, 2 * MI, 64),
    Product("product-skew", 170_000, 170_000, 1_200_000, 128, "zipf"),
    Product("product-dense", 20_000, 20_000, 2 * MI, 256),
    Product("product-narrow", 128 * KI, 128 * KI, 4 * MI, 16),
    Product("product-vector", 512 * KI, 512 * KI, 8 * MI, 1),
    Product("product-small", 2708, 2708, 10556, 64),
    Product("bags", MI, 4096, 4096 * 40, 128, "zipf"),
)


class Graph(NamedTuple):
    x: np.ndarray
    ids: np.ndarray
    rows: np.ndarray
    weights: np.ndarray
    targets: int

    def by_target(self) -> "Graph":
        order = np.argsort(self.ids, kind="stable")
        return Graph(self.x, self.ids[order], self.rows[order], self.weights[order], self.targets)

    def expected(self) -> np.ndarray:
        columns = self.x.reshape(len(self.x), -1).T.copy()
        sums = [
            np.bincount(self.ids, each[self.rows] * self.weights, self.targets) for each in columns
        ]
        return np.stack(sums, 1).reshape(self.targets, *self.x.shape[1:])


def make_graph(product: Product, config: Config) -> Graph:
    sources, targets, edges = map(config.scaled, product[1:4])
    return Graph(
        make_values(sources, product.width) if product.width > 1 else make_values(sources),
        make_ids("uniform", edges, targets),
        make_ids(product.distribution, edges, sources, seed=1),
        make_values(edges, seed=2),
        targets,
    )


def csr_parts(graph: Graph) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the offsets, rows and weights of a graph whose edges are sorted by target."""
    offsets = np.searchsorted(graph.ids, np.arange(graph.targets + 1)).astype(np.int32)
    return offsets, graph.rows.astype(np.int32), graph.weights


def torch_products(starts: Any, rows: Any, weights: Any, x: Any) -> tuple[Call, Call]:
    """Return PyTorch's CSR product and its embedding_bag, on tensors of `csr_parts` and x."""
    import torch

    targets, table = len(starts) - 1, x.view(len(x), -1)
    with warnings.catch_warnings(action="ignore"):  # PyTorch calls its CSR a beta.
        matrix = torch.sparse_csr_tensor(
            starts, rows, weights, (targets, len(x)), check_invariants=False
        )

    def bag() -> Any:
        return torch.nn.functional.embedding_bag(
            rows, table, starts[:-1], mode="sum", per_sample_weights=weights
        ).view(targets, *x.shape[1:])

    return lambda: matrix @ x, bag


def _specialists(graph: Graph) -> dict[str, Call]:
    """Return the peers' calls for a graph whose edges are sorted by target."""
    x, parts = graph.x, csr_parts(graph)
    calls: dict[str, Call] = {}
    if installed("scipy"):
        from scipy.sparse import csr_array

        matrix = csr_array(parts[::-1], (graph.targets, len(x)))
        calls["scipy csr"] = lambda: matrix @ x
    if installed("torch"):
        import torch

        # A copy has PyTorch's own alignment, as its users' tensors do.
        tensors = (torch.from_numpy(each).clone() for each in (*parts, x))
        calls["torch csr"], calls["torch embedding_bag"] = torch_products(*tensors)
    return calls


def _planned(graph: Graph) -> Call:
    plan = kf.Plan(graph.ids, graph.targets, rows=graph.rows)
    return lambda: kf.segment_reduce(graph.x, plan, weights=graph.weights)


def _unplanned_peers(graph: Graph) -> dict[str, Call]:
    if not installed("scipy"):
        return {}
    from scipy.sparse import coo_array

    x, ids, rows, weights, targets = graph
    narrow = (ids.astype(np.int32), rows.astype(np.int32))
    return {"scipy coo": lambda: coo_array((weights, narrow), (targets, len(x))) @ x}


def _cases(product: Product, config: Config) -> Iterator[Case]:
    graph = make_graph(product, config)
    x, ids, rows, weights, targets = graph
    ordered, check = graph.by_target(), close_to(graph.expected())
    floor = floors.gathered(x, ordered.rows)
    if config.wants(product.name):
        extras = {"edges in no order": _planned(graph)}
        peers = _specialists(ordered)
        yield Case(product.name, "products", _planned(ordered), peers, check, extras, floor)
    if config.wants(name := f"{product.name}-unplanned"):
        yield Case(
            name,
            "products without a Plan",
            lambda: kf.segment_reduce(x, ids, targets, rows=rows, weights=weights),
            _unplanned_peers(graph),
            check,
            floor=floor,
        )


def cases(config: Config) -> Iterator[Case]:
    for product in PRODUCTS:
        if config.wants(product.name) or config.wants(f"{product.name}-unplanned"):
            yield from _cases(product, config)
