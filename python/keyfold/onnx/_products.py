"""Whether a body's matrix products are small enough for fusing to pay."""

import math

from onnx import NodeProto

from ._einsum import labels_of
from ._graphs import attributes_of
from ._scope import Scope
from ._site import Site

# Fusing saves about a microsecond for each node of each step. ONNX Runtime's products use fused
# multiply-adds, which keyfold's promise rules out, and win that back in about this many.
# What one release takes, every later one must take, since that decides the bits.
_PRODUCTS_PER_NODE = 8192
_ASSUMED_LENGTH = 4


def require_small_products(site: Site, body: Scope) -> None:
    products = sum(_products(node, body) for node in body.nodes)
    if products > _PRODUCTS_PER_NODE * len(body.nodes):
        site.leave_for_speed(
            f"ONNX Runtime is faster at its matrix products, about {products} terms a step"
        )


def _products(node: NodeProto, body: Scope) -> int:
    """Estimate how many terms a node adds up."""

    def lengths(name: str) -> list[int]:
        shape = body.shape(name) or (None,)
        return [_ASSUMED_LENGTH if length is None else length for length in shape]

    if node.op_type in ("MatMul", "Gemm"):
        left, right, result = map(lengths, (*node.input[:2], node.output[0]))
        depth = left[-2 if attributes_of(node).get("transA") and len(left) > 1 else -1]
        return max(depth * math.prod(result), math.prod(left), math.prod(right))
    if node.op_type == "Einsum" and len(node.input) > 1:
        terms, _ = labels_of(attributes_of(node)["equation"], list(map(body.shape, node.input)))
        sizes: dict[str, int] = {}
        for labels, name in zip(terms, node.input, strict=True):
            for label, length in zip(labels, lengths(name), strict=False):
                sizes[label] = max(length, sizes.get(label, 0))
        return math.prod(sizes.values())
    return 0
