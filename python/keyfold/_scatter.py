"""ONNX's scatters and gathers. A negative index wraps once."""

from ._adapters import Array
from ._dispatch import route


def scatter_nd(
    data: Array,
    indices: Array,
    updates: Array,
    reduce: str = "none",
    *,
    invalid: str = "raise",
    out: Array | None = None,
) -> Array:
    """Return `data` with the blocks that the tuples in `indices` name combined with `updates`.

    Args:
        data: Where each element's fold starts.
        indices: Tuples of length `k` along the last axis; `k` may be 0.
        updates: Of `data`'s type, shaped `indices.shape[:-1] + data.shape[k:]`.
        reduce: "none" (the last update wins), "add", "mul", "min" or "max".
        invalid: For an index out of range, "raise" IndexError or "drop" the update.
        out: Where to write the result; `out=data` works in place.
    """
    return route(data, updates, out).scatter_nd(data, indices, updates, reduce, invalid, out)


def scatter_elements(
    data: Array,
    indices: Array,
    updates: Array,
    reduce: str = "none",
    *,
    axis: int = 0,
    invalid: str = "raise",
    out: Array | None = None,
) -> Array:
    """Like `scatter_nd`, but each update goes to its own position with `axis` set to its index.

    `indices` and `updates` have one shape, and `data`'s rank.
    """
    return route(data, updates, out).scatter_elements(
        data, indices, updates, reduce, axis, invalid, out
    )


def gather_nd(data: Array, indices: Array, *, batch_dims: int = 0, invalid: str = "raise") -> Array:
    """Return the blocks of `data` that the tuples in `indices` name. A dropped tuple reads 0.

    The first `batch_dims` axes of both arrays are matched one to one.
    """
    return route(data).gather_nd(data, indices, batch_dims, invalid)


def gather_elements(data: Array, indices: Array, *, axis: int = 0, invalid: str = "raise") -> Array:
    """Read `data` at each position of `indices`, with `axis` set to the index there."""
    return route(data).gather_elements(data, indices, axis, invalid)
