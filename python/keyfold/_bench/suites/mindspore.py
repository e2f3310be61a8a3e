"""MindSpore's tensors, against MindSpore's operators. `asnumpy` waits for one, without a copy."""

from collections.abc import Iterator
from typing import Any

from ..._adapters import adapter_named
from ..case import Call, Case, Config
from ..own_tensors import Framework, cases_in

BY_DEFAULT = False  # It cannot be imported after Paddle.
_MOST_COMPARISONS = 1 << 28
"""Its `bincount` holds a comparison of every id with every bin."""


def cases(config: Config) -> Iterator[Case]:
    from mindspore import Parameter, Tensor, ops

    adapter_named("mindspore")  # It absorbs the error of MindSpore's first call beside NumPy 2.

    def sums(x: Any, ids: Any, segments: int, _is_sorted: bool) -> dict[str, Call]:
        shape, tuples = (segments, x.shape[1]), Tensor(ids.asnumpy()[:, None])
        return {
            "unsorted_segment_sum": lambda: ops.unsorted_segment_sum(x, ids, segments).asnumpy(),
            "scatter_nd": lambda: ops.scatter_nd(tuples, x, shape).asnumpy(),
        }

    def scatters(data: Any, *operands: Any) -> dict[str, Call]:
        return {
            "scatter_nd_add": lambda: ops.scatter_nd_add(Parameter(data), *operands).asnumpy(),
            "tensor_scatter_add": lambda: ops.tensor_scatter_add(data, *operands).asnumpy(),
        }

    def counts(ids: Any, bins: int) -> dict[str, Call]:
        ones = ops.ones(ids.shape, ids.dtype)
        calls = {
            "unsorted_segment_sum": lambda: ops.unsorted_segment_sum(ones, ids, bins).asnumpy()
        }
        if len(ids) * bins <= _MOST_COMPARISONS:
            calls["bincount"] = lambda: ops.bincount(ids, minlength=bins).asnumpy()
        return calls

    return cases_in(Framework("mindspore", Tensor, sums, scatters, counts), config)
