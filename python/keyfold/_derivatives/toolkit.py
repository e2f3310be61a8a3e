"""What a framework gives the derivative rules, and what it gets from them."""

import abc
import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

from .._adapters import Array

DType = Any
Function = Callable[..., Any]
Kept = SimpleNamespace
Gradients = dict[str, Array]
Tangents = dict[str, Array]


class Operators(Protocol):
    """keyfold's operators on a framework's arrays, with derivatives.

    Every argument is passed by position; `skipna` and `mask`, which is the user's `where`, may
    be left off the end. Where `planned` is set, `ids` came from a Plan or from
    `Toolkit.grouped`. The names are those under which a rule's `keep` finds the arguments.
    """

    segment_reduce: Function
    """x, ids, num_segments, planned, reduce, axis, rows, weights, fill, dtype, invalid,
    skipna, mask"""
    unsorted_segment: Function
    """x, ids, num_segments, planned, reduce"""
    segment_softmax: Function
    """x, ids, num_segments, planned, axis, invalid"""
    segment_var: Function
    """x, ids, num_segments, planned, axis, correction, invalid, skipna, mask"""
    segment_std: Function
    """x, ids, num_segments, planned, axis, correction, invalid, skipna, mask"""
    sampled_dot: Function
    """a, b, a_rows, b_rows, invalid, planned"""
    scatter_nd: Function
    """data, indices, updates, reduce, invalid"""
    scatter_elements: Function
    """data, indices, updates, reduce, axis, invalid"""
    gather_nd: Function
    """data, indices, batch_dims, invalid"""
    gather_elements: Function
    """data, indices, axis, invalid"""
    int_bincount: Function
    """x, low, high, dtype, invalid"""
    bincount: Function
    """x, weights, minlength, axis"""
    cumulative: Function
    """x, reduce, axis, exclusive, reverse, segments, decay, dtype, initial, skipna"""
    plan_part: Function
    """ids, num_segments, name: the "counts" or "order" of a Plan that drops bad ids"""
    # src/ops/primitives.h describes these three.
    take: Function
    """values, ids, axis"""
    dot: Function
    """a, a_ids, b, b_ids, dtype"""
    locate: Function
    """indices, limits, scales, position_scales"""


class Toolkit(abc.ABC):
    """A framework's arithmetic. Its arrays have NumPy's operators, indexing and `reshape`."""

    xp: Any
    """Has NumPy's clip, conj, finfo, imag, maximum, minimum, moveaxis, promote_types, real, roll,
    stack and where, and its types."""
    ops: Operators

    tile_elements = 1 << 20
    """A temporary of this size stays in the cache, and is worth the Python around it."""

    @abc.abstractmethod
    def astype(self, values: Array, dtype: DType) -> Array: ...

    @abc.abstractmethod
    def is_complex(self, dtype: DType) -> bool: ...

    @abc.abstractmethod
    def complex(self, real: Array, imaginary: Array) -> Array: ...

    @abc.abstractmethod
    def constant(self, values: Array) -> Array:
        """Return the values, with no derivative."""

    @abc.abstractmethod
    def arange(self, length: int, like: Array) -> Array:
        """Count up from 0, on the device of `like`."""

    @abc.abstractmethod
    def zeros(self, shape: Sequence[int], dtype: DType, like: Array) -> Array: ...

    def ones(self, shape: Sequence[int], dtype: DType, like: Array) -> Array:
        return self.zeros(shape, dtype, like) + 1

    def divide(self, values: Array, divisors: Array) -> Array:
        """Round once. XLA would multiply by the reciprocal of divisors that broadcast."""
        return values / divisors

    def less(self, counts: Array, amount: float, dtype: DType) -> Array:
        """Subtract in float64, and round to that type."""
        return self.astype(self.astype(counts, self.xp.float64) - amount, dtype)

    def assign(self, target: Array, index: Any, values: Array) -> Array:
        """Return `target` with those values at `index`. It may be overwritten."""
        target[index] = values
        return target

    def moveaxis(self, values: Array, sources: Sequence[int], targets: Sequence[int]) -> Array:
        return self.xp.moveaxis(values, sources, targets)

    def may_assign(self) -> bool:
        """Tell whether `assign` can put a result together from tiles."""
        return True

    def run_opaque(self, step: Function, *arguments: Any) -> Any:
        """Call step(self, *arguments) where no compiler can fuse or approximate its arithmetic."""
        return step(self, *arguments)

    # Overriding the rest only saves time and memory.

    def empty_like(self, values: Array) -> Array:
        return self.zeros(values.shape, values.dtype, values)

    def contiguous(self, values: Array) -> Array:
        return values

    def may_overwrite(self) -> bool:
        """Tell whether a temporary may be changed in place."""
        return False

    def zero_where(self, mask: Array, values: Array, overwrite: bool = False) -> Array:
        return self.xp.where(mask, self.zeros((), values.dtype, values), values)

    def ties(self, extremes: Array, values: Array, overwrite: bool = False) -> Array:
        """Return 1 where a value ties for its minimum or maximum, else 0. A NaN is the extreme."""
        return self.astype((extremes == values) | (values != values), extremes.dtype)

    def grouped(self, ids: Array, count: int) -> Array:
        """Return ids that stand for a Plan of these, for many folds."""
        return ids

    def position_tiles(self, values: Array) -> list[tuple[slice, slice]]:
        """Cut values shaped (outer, positions, inner) along their positions."""
        outer, positions, inner = values.shape
        step = max(self.tile_elements // max(outer * inner, 1), 1)
        return [(slice(None), slice(first, first + step)) for first in range(0, positions, step)]


class Rule(NamedTuple):
    """`wanted` names the arguments that need a gradient."""

    keep: Callable[[SimpleNamespace, Array, set[str]], dict[str, Any]]
    """(the call's arguments by name, its result, wanted) to what must be saved."""
    backward: Callable[[Toolkit, Kept, Array, set[str]], Gradients]
    """(tools, what was saved, the result's gradient, wanted) to at least those gradients."""
    tangent: Callable[[Toolkit, SimpleNamespace, Array, Tangents], Array] | None = None
    """(tools, the call's arguments, its result, the tangents of one or more) to the result's."""


OPAQUE_STEPS: dict[str, Function] = {}
"""The functions that are passed to `Toolkit.run_opaque`, by name."""


def opaque(step: Function) -> Function:
    """Mark a step whose bits a compiler might change."""
    OPAQUE_STEPS[step.__name__] = step
    return functools.wraps(step)(lambda tools, *arguments: tools.run_opaque(step, *arguments))
