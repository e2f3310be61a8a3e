"""PyTorch's kinds of tensor: dense, sparse, without storage, and distributed."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import torch

from .. import _core
from .._adapters import is_instance
from .._printing.printer import NO_STORAGE, Excerpt, Printer, end_slices
from . import _private

_DTENSOR = "torch.distributed.tensor"


def to_string(x: Any, printer: Printer) -> str:
    if is_instance(x, _DTENSOR, "DTensor"):
        with torch.no_grad():
            return _distributed(x, printer)
    if _private.are_transforms_active():
        # Under vmap this is the whole batch. Detaching applies what functionalize has put off.
        whole = torch.func.debug_unwrap(x.detach())
        with _private.without_transforms():
            return _local(whole, printer)
    return _local(torch.func.debug_unwrap(x), printer)


def _local(x: Any, printer: Printer) -> str:
    if not _has_storage(x):
        return printer.dense(NO_STORAGE)
    x = x.detach()
    if x.layout in (torch.sparse_csc, torch.sparse_bsr, torch.sparse_bsc):
        x = x.to_sparse_coo()
    if x.layout == torch.sparse_coo:
        return printer.coo(x.shape, (_private.sparse_indices(x), None), _private.sparse_values(x))
    if x.layout == torch.sparse_csr:
        return printer.csr(x.shape, x.crow_indices(), x.col_indices(), x.values())
    return printer.dense(printer.excerpt(x))


def _has_storage(x: Any) -> bool:
    if x.is_meta or torch.nn.parameter.is_lazy(x):
        return False
    if x.layout != torch.strided or x.numel() == 0:
        return True
    # Fake tensors are on "meta" underneath, and FSDP frees a tensor by emptying its storage.
    storage = x.untyped_storage()
    return bool(storage.device.type != "meta" and storage.nbytes() > 0)


def _distributed(x: Any, printer: Printer) -> str:
    mesh = x.device_mesh
    is_here = mesh.get_coordinate() is not None and _has_storage(x.to_local())
    names = mesh.mesh_dim_names or [f"d{axis}" for axis in range(mesh.ndim)]
    text = _core.print_distributed(
        printer,
        _gather(x, printer) if is_here else (None, x.shape),
        torch.empty(0, dtype=x.dtype, device=mesh.device_type),
        mesh.shape,
        mesh.mesh.flatten().tolist(),
        names,
        [_placement_text(placement) for placement in x.placements],
    )
    return str(text)


def _placement_text(placement: Any) -> str:
    if placement.is_partial():
        return f"Partial(reduce_type={str(placement.reduce_op).upper()})"
    if type(placement) is sys.modules[_DTENSOR].Shard:
        return f"Shard(dim={placement.dim})"
    return "Replicate()" if placement.is_replicate() else repr(placement)


def _gather(x: Any, printer: Printer) -> Excerpt:
    """Bring the shown elements to every rank, sending no others where the placements allow."""
    dtensor = sys.modules[_DTENSOR]
    shown = printer.shown_shape(x.shape)
    plain = (dtensor.Shard, dtensor.Replicate, dtensor.Partial)
    if shown == x.shape or any(type(placement) not in plain for placement in x.placements):
        return _reduced(x), None
    if 0 in shown:
        return x.to_local().new_empty(shown), x.shape
    unsharded = [dtensor.Replicate() if p.is_shard() else p for p in x.placements]
    ends = _reduced(dtensor.DTensor.from_local(_own_ends(x, shown), x.device_mesh, unsharded))
    # One shard holds each element and the others zeros, so a sum of bytes keeps -0 and any type.
    for axis, placement in enumerate(x.placements):
        if placement.is_shard():
            torch.distributed.all_reduce(
                ends.view(torch.uint8), group=x.device_mesh.get_group(axis)
            )
    return ends, x.shape


def _reduced(x: Any) -> Any:
    whole = x.full_tensor()
    return whole.wait() if hasattr(whole, "wait") else whole


def _own_ends(x: Any, shown: Sequence[int]) -> Any:
    """Return the shown elements that this rank holds, among zeros."""
    held = [range(length) for length in x.shape]
    mesh = x.device_mesh
    for placement, ranks, rank in zip(x.placements, mesh.shape, mesh.get_coordinate(), strict=True):
        if placement.is_shard():
            chunk = -(-len(held[placement.dim]) // ranks)
            held[placement.dim] = held[placement.dim][rank * chunk : (rank + 1) * chunk]
    local = x.to_local()
    ends = local.new_zeros(shown)
    for block in itertools.product(*map(_overlaps, held, x.shape, shown)):
        source, target = zip(*block, strict=True)
        ends[target] = local[source]
    return ends


def _overlaps(held: range, length: int, shown: int) -> list[tuple[slice, slice]]:
    """Return where each held part of an axis's ends lies in the shard and among the shown."""
    overlaps = []
    for end, skipped in zip(end_slices(length, shown), (0, length - shown), strict=False):
        start, stop = max(end.start, held.start), min(end.stop, held.stop)
        if start < stop:
            source = slice(start - held.start, stop - held.start)
            overlaps.append((source, slice(start - skipped, stop - skipped)))
    return overlaps
