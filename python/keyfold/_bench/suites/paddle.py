"""Paddle's tensors, against Paddle's operators."""

from collections.abc import Iterator
from typing import Any

import keyfold as kf

from ..case import Call, Case, Config
from ..own_tensors import Framework, cases_in

BY_DEFAULT = False  # MindSpore cannot be imported after it.


def cases(config: Config) -> Iterator[Case]:
    import paddle

    paddle.base.core.set_num_threads(kf.get_num_threads())

    def sums(x: Any, ids: Any, segments: int, is_sorted: bool) -> dict[str, Call]:
        shape, positions = (segments, x.shape[1]), paddle.arange(len(ids), dtype=ids.dtype)
        return {
            **({"segment_sum": lambda: paddle.geometric.segment_sum(x, ids)} if is_sorted else {}),
            "send_u_recv": lambda: paddle.geometric.send_u_recv(x, positions, ids, "sum", segments),
            "index_add_": lambda: paddle.zeros(shape).index_add_(ids, 0, x),
            "scatter_": lambda: paddle.zeros(shape).scatter_(ids, x, overwrite=False),
            "scatter_nd": lambda: paddle.scatter_nd(ids[:, None], x, shape),
        }

    def scatters(*operands: Any) -> dict[str, Call]:
        return {"scatter_nd_add": lambda: paddle.scatter_nd_add(*operands)}

    def counts(ids: Any, bins: int) -> dict[str, Call]:
        return {"bincount": lambda: paddle.bincount(ids, minlength=bins)}

    return cases_in(Framework("paddle", paddle.to_tensor, sums, scatters, counts), config)
