"""Small sums of whole slices on the CPU, which skip the kernels' checks in Python."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, to_dlpack

from ... import _core

_MOST_ELEMENTS = 1 << 20  # Beyond this the checks cost little, and are faster on several threads.


def _adding(is_vector: bool, in_place: bool) -> Callable[..., Tensor | None]:
    def add(data: Tensor, dim: int, index: Tensor, values: Tensor, **options: Any) -> Tensor | None:
        if options or max(data.numel(), values.numel()) > _MOST_ELEMENTS:
            return None
        out = data if in_place else data.clone()
        done = _core.add_slices(to_dlpack(out), dim, to_dlpack(index), to_dlpack(values), is_vector)
        return out if done else None

    return add


SHORTCUTS = {
    name + suffix: _adding(is_vector=name == "index_add", in_place=bool(suffix))
    for name in ("index_add", "scatter_add")
    for suffix in ("", "_")
}
"""By the names of KERNELS. Each returns None, having changed nothing, for a call that it leaves."""
