"""Plans inside PyTorch graphs.

A graph holds only tensors, so there a Plan is its *keys*: a private copy of the ids, in which any
value out of range counts as dropped. The grouping is cached under that tensor's storage. If a graph
is saved, or copies its keys, they are grouped again, and the results are the same.
"""

import atexit
import functools
import weakref
from typing import Any

import torch
from torch import Tensor

from ... import _core
from ..._adapters import Adapter, Grouping, adapter_named
from ..._errors import errors_named
from . import shapes
from .library import Operator, size_from_data

# The names of a Grouping's stand-ins. Offsets are much smaller, and give the keys when needed.
KEYS, OFFSETS = "torch keys", "torch offsets"

_GROUPED: "weakref.WeakKeyDictionary[Any, Any]" = weakref.WeakKeyDictionary()
# PyTorch keeps this module alive past the interpreter's end, where a Plan would count as a leak.
atexit.register(_GROUPED.clear)


class TracedGrouping(Grouping):
    """One that a graph has made, so that only its keys exist at first."""

    def __init__(self, adapter: Adapter, keys: Tensor, num_segments: int) -> None:
        self.adapter = adapter
        self.num_segments = num_segments
        self.shape = tuple(keys.shape) if isinstance(keys, Tensor) else ()
        self.stand_ins = {KEYS: keys}

    @functools.cached_property
    def native(self) -> Any:
        # Keys that have outlived a transform give up their storage only through an operator.
        return native_plan(self.stand_ins[KEYS].detach(), self.num_segments)


def keys_for(grouping: Grouping) -> Tensor:
    if KEYS in grouping.stand_ins:
        return grouping.stand_ins[KEYS]
    if torch.compiler.is_dynamo_compiling():
        if OFFSETS not in grouping.stand_ins:
            raise TypeError("Plan: to use it under torch.compile, make it from a PyTorch tensor")
        return plan_from_offsets(grouping.stand_ins[OFFSETS], grouping.shape[0])
    keys = keys_of(grouping.native)
    if not torch.compiler.is_compiling() and type(keys) is Tensor:
        grouping.stand_ins[KEYS] = keys
    return keys


def stand_in(ids: Tensor, native: Any) -> Tensor:
    """Return the keys of the extension's Plan, which was made from `ids`."""
    # Autograd refuses to save a tensor that was made in inference mode.
    with torch.inference_mode(False):
        keys = ids.clone(memory_format=torch.contiguous_format)
    _GROUPED[keys.untyped_storage()] = native
    return keys


def native_plan(keys: Tensor, num_segments: int) -> Any:
    native = _GROUPED.get(keys.untyped_storage())
    if native is not None and native.num_segments == num_segments and native.shape == keys.shape:
        return native
    return _core.plan(keys, num_segments, "drop")


def read_part(native: Any, name: str) -> Tensor:
    return adapter_named("torch").read_part(native, name)


def keys_of(native: Any) -> Tensor:
    with torch.inference_mode(False):
        keys = read_part(native, "keys")
    _GROUPED[keys.untyped_storage()] = native
    return keys


def _plan(ids: Tensor, num_segments: int | None, invalid: str, where: str) -> tuple[Tensor, Tensor]:
    with errors_named(where):
        native = _core.plan(ids, num_segments, invalid)
    return stand_in(ids, native), ids.new_empty((native.num_segments, 0))


def _fake_plan(
    ids: Tensor, num_segments: int | None, invalid: str, where: str
) -> tuple[Tensor, Tensor]:
    with errors_named(where):
        shapes.check_ids(ids, num_segments, invalid)
    if num_segments is None:
        num_segments = size_from_data(ids, f"{where}: ids is a meta tensor; pass num_segments")
    return ids.new_empty(ids.shape), ids.new_empty((num_segments, 0))


def _offsets_plan(offsets: Tensor, _length: int | None, batch_dims: int) -> Tensor:
    if batch_dims == 0:
        return keys_of(_core.plan_from_offsets(offsets))
    # Under vmap there is a vector of offsets for each item, and all must end at one length.
    items = offsets.flatten(0, batch_dims - 1)
    length = _core.plan_from_offsets(items[0]).shape[0] if len(items) else 0
    items = items.long()
    wrong = (items[:, 0] != 0) | (items.diff() < 0).any(1) | (items[:, -1] != length)
    if wrong.any():
        (other,) = _core.plan_from_offsets(items[wrong][0]).shape
        raise ValueError(
            f"Plan.from_offsets: under vmap, offsets end at {length} and at {other}; all items"
            " must have one number of positions"
        )
    positions = torch.arange(length, device=items.device).repeat(len(items), 1)
    keys = torch.searchsorted(items.contiguous(), positions, right=True) - 1
    return keys.reshape(*offsets.shape[:batch_dims], length)


def _fake_offsets_plan(offsets: Tensor, length: int | None, batch_dims: int) -> Tensor:
    if length is None:
        length = size_from_data(offsets, "Plan: offsets is a meta tensor; make the Plan from ids")
    return offsets.new_empty((*offsets.shape[:batch_dims], length), dtype=torch.int64)


def _fake_part(keys: Tensor, num_segments: int, name: str) -> Tensor:
    lengths = {"counts": num_segments, "offsets": num_segments + 1, "order": keys.numel()}
    return keys.new_empty((lengths[name],), dtype=torch.int64)


# The second result has no elements; its length is the number of segments.
plan = Operator(
    "plan(Tensor ids, SymInt? num_segments, str invalid, str where) -> (Tensor, Tensor)",
    _plan,
    _fake_plan,
)
plan_from_offsets = Operator(
    "plan_from_offsets(Tensor offsets, SymInt? length, int batch_dims=0) -> Tensor",
    _offsets_plan,
    _fake_offsets_plan,
)
plan_part = Operator(
    "plan_part(Tensor keys, SymInt num_segments, str name) -> Tensor",
    lambda keys, num_segments, name: read_part(native_plan(keys, num_segments), name),
    _fake_part,
)
