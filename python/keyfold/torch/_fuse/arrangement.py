"""PyTorch's functions for shapes and types on nodes, with its names for their arguments."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..._fuse import arithmetic, arrangement
from ..._fuse.arrangement import from_zero, numbers
from ..._fuse.graph import Graph, Node, refuse, type_name
from ..._fuse.stand_in import Function
from .promotion import cast, promote


def _listed(given: Sequence[Any], named: Any = None) -> list[int]:
    """Read lengths or axes that come as one sequence, or as separate arguments."""
    return numbers(named if named is not None else given[0] if len(given) == 1 else given)


def _axis(input: Node, dim: int) -> int:
    """A tensor without axes takes 0 and -1 too."""
    return from_zero(operator.index(dim), max(input.ndim, 1))


def reshape(input: Node, *lengths: Any, shape: Any = None, size: Any = None) -> Node:
    if len(lengths) == 1 and isinstance(lengths[0], torch.dtype):
        refuse("view as another type")
    return arrangement.reshape(input, _listed(lengths, size if shape is None else shape))


def flatten(input: Node, start_dim: int = 0, end_dim: int = -1) -> Node:
    lengths, first, last = input.known_lengths(), _axis(input, start_dim), _axis(input, end_dim)
    if first > last:
        raise ValueError(f"scan: the body flattens from axis {start_dim} back to axis {end_dim}")
    merged = math.prod(lengths[first : last + 1])
    return arrangement.reshape(input, [*lengths[:first], merged, *lengths[last + 1 :]])


def transpose(input: Node, *axes: Any, dim0: Any = None, dim1: Any = None) -> Node:
    axes += tuple(each for each in (dim0, dim1) if each is not None)
    if len(axes) != 2:  # Only NumPy gives these a meaning.
        return arrangement.transpose(input, _listed(axes) or None)
    first, second = (_axis(input, each) for each in axes)
    return input if first == second else arrangement.swapaxes(input, first, second)


def squeeze(input: Node, *dims: Any, dim: Any = None) -> Node:
    if dim is None and dims in ((), (None,)):
        return arrangement.squeeze(input)
    axes = [_axis(input, each) for each in _listed(dims, dim)]
    ones = [axis for axis, length in enumerate(input.known_lengths()) if length == 1]
    return arrangement.squeeze(input, tuple(axis for axis in axes if axis in ones))


def expand(input: Node, *lengths: Any, size: Any = None) -> Node:
    wanted = _listed(lengths, size)
    for axis, length in enumerate(reversed(input.known_lengths()[-len(wanted) :]), 1):
        wanted[-axis] = length if wanted[-axis] == -1 else wanted[-axis]
    return arrangement.broadcast_to(input, wanted)


def flip(input: Node, *axes: Any, dims: Any = None) -> Node:
    chosen = [_axis(input, each) for each in _listed(axes, dims)]
    return arrangement.flip(input, chosen) if input.ndim else input


def narrow(input: Node, dim: int, start: int, length: int) -> Node:
    whole = input.known_lengths()[from_zero(dim, input.ndim)]
    first = operator.index(start) + (whole if start < 0 else 0)
    if not 0 <= first <= first + length <= whole:
        raise IndexError(f"scan: the body takes {length} from {start} in an axis of length {whole}")
    return arrangement.sliced(input, dim, slice(first, first + length))


def select(input: Node, dim: int, index: int) -> Node:
    return arrangement.index(input, (*[slice(None)] * from_zero(dim, input.ndim), index))


def unbind(input: Node, dim: int = 0) -> tuple[Node, ...]:
    length = input.known_lengths()[from_zero(dim, input.ndim)]
    return tuple(select(input, dim, index) for index in range(length))


def split(input: Node, split_size: Any, dim: int = 0) -> tuple[Node, ...]:
    length = input.known_lengths()[from_zero(dim, input.ndim)]
    is_list = isinstance(split_size, list | tuple)
    sizes = numbers(split_size)
    if min(sizes, default=0) < 0 or (
        sum(sizes) != length if is_list else sizes[0] < min(length, 1)
    ):
        raise ValueError(f"scan: the body cannot split a length of {length} by {split_size}")
    cuts = itertools.accumulate(sizes[:-1]) if is_list else range(sizes[0], length, sizes[0] or 1)
    return tuple(arrangement.split(input, list(cuts), dim))


def chunk(input: Node, chunks: int, dim: int = 0) -> tuple[Node, ...]:
    length = input.known_lengths()[from_zero(dim, input.ndim)]
    if chunks < 1:
        raise ValueError(f"scan: the body cannot make {chunks} chunks")
    return split(input, -(-length // chunks) if length else [0] * chunks, dim)


def _check_place(graph: Graph, device: Any) -> None:
    here = torch.device("cpu") if graph.context is None else graph.context.device
    there = here if device is None else torch.device(device)
    if there.type != here.type or there.index not in (None, here.index or 0):
        refuse(f"a move from {here} to {there}", "move the tensors before the scan")


def to(
    input: Node, *targets: Any, dtype: Any = None, device: Any = None, non_blocking: bool = False
) -> Node:
    for target in targets:
        if hasattr(target, "shape") and not isinstance(target, type | np.dtype):
            dtype, device = target.dtype, getattr(target, "device", None)
        elif isinstance(target, torch.device) or str(target).startswith(("cpu", "cuda", "meta")):
            device = target
        elif type(target) is not bool:  # That would be non_blocking or copy.
            dtype = target
    _check_place(input.graph, device)
    return input if dtype is None else arithmetic.astype(input, dtype)


def full(input: Node, size: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Node:
    _check_place(input.graph, device)
    value = cast(input.graph, fill_value, input.kind if dtype is None else type_name(dtype))
    return arrangement.broadcast_to(value, size)


def full_like(input: Node, fill_value: Any, dtype: Any = None, *, device: Any = None) -> Node:
    _check_place(input.graph, device)
    kind = input.kind if dtype is None else type_name(dtype)
    result = arithmetic.full_like(input, cast(input.graph, fill_value, kind), kind)
    return detach(result)


def detach(input: Node) -> Node:
    return input.graph.explain(input, "detach", input)


def _filled_like(value: int) -> Function:
    return lambda input, dtype=None, *, device=None: full_like(input, value, dtype, device=device)


def _new_filled(value: int) -> Function:
    return lambda input, *lengths, size=None, dtype=None, device=None: full(
        input, _listed(lengths, size), value, dtype=dtype, device=device
    )


def _joining(join: Function) -> Function:
    def call(tensors: Sequence[Any], dim: int = 0) -> Any:
        return join(promote(tensors), dim)

    return call


def _as_type(kind: str) -> Function:
    return lambda input: arithmetic.astype(input, kind)


_TYPES = {
    **{"half": "float16", "bfloat16": "bfloat16", "float": "float32", "double": "float64"},
    **{"bool": "bool", "byte": "uint8", "short": "int16", "int": "int32", "long": "int64"},
}

FUNCTIONS: dict[str, Function] = {
    **{each.__name__: each for each in (reshape, flatten, transpose, squeeze, expand, flip)},
    **{each.__name__: each for each in (narrow, select, unbind, split, chunk)},
    **{each.__name__: each for each in (to, full_like, detach)},
    **{name: _as_type(kind) for name, kind in _TYPES.items()},
    **dict.fromkeys(("cat", "concat", "concatenate"), _joining(arrangement.concatenate)),
    **dict.fromkeys(("clone", "contiguous"), lambda input: input),
    **dict.fromkeys(("view_as", "reshape_as"), lambda input, other: reshape(input, other.shape)),
    "stack": _joining(arrangement.stack),
    "view": reshape,
    "ravel": lambda input: arrangement.ravel(input),
    "swapaxes": lambda input, axis0, axis1: transpose(input, axis0, axis1),
    "t": lambda input: arrangement.transpose(input),
    "permute": lambda input, *axes, dims=None: arrangement.transpose(input, _listed(axes, dims)),
    "unsqueeze": lambda input, dim: arrangement.expand_dims(input, dim),
    "broadcast_to": expand,
    "expand_as": lambda input, other: expand(input, other.shape),
    "type_as": lambda input, other: arithmetic.astype(input, other.dtype),
    "zeros_like": _filled_like(0),
    "ones_like": _filled_like(1),
    "new_zeros": _new_filled(0),
    "new_ones": _new_filled(1),
    "new_full": full,
    "dim": lambda input: input.ndim,
    "numel": lambda input: math.prod(input.known_lengths()),
    "is_floating_point": lambda input: "float" in input.kind,
}
