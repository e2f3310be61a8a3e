"""Plans with rows inside PyTorch graphs.

There such a Plan is two private tensors: keys, which also drop the positions of dropped rows, and
the rows. The extension's Plan is cached under their storages. A graph that has copied them gives
the same results from the tensors alone.
"""

import atexit
import functools
import weakref
from typing import Any

import torch
from torch import Tensor

from ..._adapters import Adapter, Grouping, adapter_named
from ..._errors import errors_named
from . import plans, shapes
from .library import Operator

ROWS = "torch rows"

# From the rows' storage to a weak reference to the keys' storage, and the extension's Plan.
_PRODUCTS: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()
atexit.register(_PRODUCTS.clear)


class TracedProduct(Grouping):
    """One that a graph has made, so that only its tensors exist at first."""

    def __init__(self, adapter: Adapter, ids: Grouping, keys: Tensor, rows: Tensor) -> None:
        self.adapter = adapter
        self.num_segments = ids.num_segments
        self.shape = ids.shape
        self.stand_ins = {plans.KEYS: keys, ROWS: rows}
        self._ids = ids

    @functools.cached_property
    def native(self) -> Any:
        keys, rows = self.stand_ins[plans.KEYS].detach(), self.stand_ins[ROWS].detach()
        return _find(keys, rows) or self._ids.native.with_rows(rows, "drop")


def tensors_for(product: Grouping) -> tuple[Tensor, Tensor]:
    """Return its keys and rows."""
    if ROWS in product.stand_ins:
        return product.stand_ins[plans.KEYS], product.stand_ins[ROWS]
    if torch.compiler.is_dynamo_compiling():
        raise TypeError("Plan: to use it under torch.compile, make it from a PyTorch tensor")
    keys, rows = _tensors_of(product.native)
    if not torch.compiler.is_compiling() and type(keys) is Tensor:
        product.stand_ins.update({plans.KEYS: keys, ROWS: rows})
    return keys, rows


def find(ids: Tensor, num_segments: int | None, rows: Tensor, invalid: str) -> Any:
    """Return the extension's Plan for a call with those arguments, or None if there is none."""
    native = _find(ids, rows)
    if native is not None:
        fits = native.shape == ids.shape == rows.shape and native.num_segments == num_segments
        return native if fits else None
    # A backward pass sends each contribution back, with the two tensors exchanged.
    native = _find(rows, ids) if invalid == "drop" and ids.dim() == rows.dim() == 1 else None
    if native is None or num_segments is None:
        return None
    stream = None if native.gpu is None else adapter_named("torch").stream_on(native.gpu)
    return native.transposed(num_segments, stream)


def _find(keys: Tensor, rows: Tensor) -> Any:
    own_keys, native = _PRODUCTS.get(rows.untyped_storage(), (None, None))
    if native is None or own_keys() is not keys.untyped_storage():
        return None
    size = torch.Size(native.shape).numel()
    are_whole = all(each.numel() == size and each.is_contiguous() for each in (keys, rows))
    return native if are_whole else None


def _tensors_of(native: Any) -> tuple[Tensor, Tensor]:
    keys = plans.keys_of(native.kept)
    with torch.inference_mode(False):
        rows = plans.read_part(native, "rows")
    _PRODUCTS[rows.untyped_storage()] = weakref.ref(keys.untyped_storage()), native
    return keys, rows


def _fake_rows(
    keys: Tensor, num_segments: int, rows: Tensor, invalid: str
) -> tuple[Tensor, Tensor]:
    with errors_named("Plan"):
        shapes.check_ids(keys, num_segments, invalid, rows)
    return tuple(keys.new_empty(keys.shape, dtype=torch.int64) for _ in range(2))


plan_rows = Operator(
    "plan_rows(Tensor keys, SymInt num_segments, Tensor rows, str invalid) -> (Tensor, Tensor)",
    lambda keys, num_segments, rows, invalid: _tensors_of(
        plans.native_plan(keys, num_segments).with_rows(rows, invalid)
    ),
    _fake_rows,
)
