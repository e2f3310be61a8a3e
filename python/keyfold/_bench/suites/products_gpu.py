"""The graph products on a GPU, against cuSPARSE, which runs PyTorch's CSR product there."""

from collections.abc import Iterator

import keyfold as kf

from ..case import Case, Config, close_to
from ..gpu_peers import finished
from ..peers import as_torch
from .products import PRODUCTS, Product, csr_parts, make_graph, torch_products

DEVICES = ("cuda",)


def _case(product: Product, config: Config) -> Case:
    graph = make_graph(product, config).by_target()
    x, ids, rows, weights, starts, narrow = (
        as_torch(each).to(config.device) for each in (*graph[:4], *csr_parts(graph)[:2])
    )
    plan = kf.Plan(ids, graph.targets, rows=rows)
    product_of_csr, bag = torch_products(starts, narrow, weights, x)
    peers = {"cusparse": product_of_csr, "torch embedding_bag": bag}
    return Case(
        product.name,
        "products",
        finished(lambda: kf.segment_reduce(x, plan, weights=weights), x),
        {name: finished(call, x) for name, call in peers.items()},
        close_to(graph.expected()),
    )


def cases(config: Config) -> Iterator[Case]:
    return (_case(each, config) for each in PRODUCTS if config.wants(each.name))
