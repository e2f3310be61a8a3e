"""ONNX's scatters and gathers. A negative index wraps once."""

from ._adapters import Array
from ._dispatch import route
from ._types import Invalid, Kind, ScatterReduce, Values


def scatter_nd(
    data: Values[Kind],
    indices: Array,
    updates: Array,
    reduce: ScatterReduce = "none",
    *,
    invalid: Invalid = "raise",
    out: Array | None = None,
) -> Kind:
    """Combine `updates` into the blocks of `data` that the tuples in `indices` name.

    Args:
        data: Where each element of the result starts.
        indices: Tuples of length `k` along the last axis. A negative entry counts from the end.
        updates: Of `data`'s type, shaped `indices.shape[:-1] + data.shape[k:]`.
        reduce: "none", where the last update wins, or "add", "mul", "min" or "max".
        invalid: For an index out of range, "raise" IndexError or "drop" the update.
        out: Where to write the result; `out=data` works in place.

    Returns:
        An array like `data`.

    Raises:
        IndexError: An index is out of range, and `invalid` is "raise".
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.scatter_nd([1, 2, 3], [[2], [0], [-1]], [10, 20, 30], "add")
        array([21,  2, 43])
    """
    return route(data, updates, out).scatter_nd(data, indices, updates, reduce, invalid, out)


def scatter_elements(
    data: Values[Kind],
    indices: Array,
    updates: Array,
    reduce: ScatterReduce = "none",
    *,
    axis: int = 0,
    invalid: Invalid = "raise",
    out: Array | None = None,
) -> Kind:
    """Combine each update into `data` at its own position, but with `axis` set to its index.

    Args:
        data: Where each element of the result starts.
        indices: Integers with the rank of `data`. A negative one counts from the end.
        updates: Of `data`'s type, shaped like `indices`.
        reduce: "none", where the last update wins, or "add", "mul", "min" or "max".
        axis: The axis whose coordinate the indices give.
        invalid: For an index out of range, "raise" IndexError or "drop" the update.
        out: Where to write the result; `out=data` works in place.

    Returns:
        An array like `data`.

    Raises:
        IndexError: An index is out of range, and `invalid` is "raise".
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.scatter_elements([[1, 2, 3]], [[2, 2]], [[7, 5]], "max", axis=1)
        array([[1, 2, 7]])
    """
    return route(data, updates, out).scatter_elements(
        data, indices, updates, reduce, axis, invalid, out
    )


def gather_nd(
    data: Values[Kind], indices: Array, *, batch_dims: int = 0, invalid: Invalid = "raise"
) -> Kind:
    """Read the blocks of `data` that the tuples in `indices` name.

    Args:
        data: The array to read.
        indices: Tuples of length `k` along the last axis. A negative entry counts from the end.
        batch_dims: So many leading axes of both arrays are matched one to one.
        invalid: For an index out of range, "raise" IndexError or "drop" it, which reads 0.

    Returns:
        An array shaped `indices.shape[:-1] + data.shape[batch_dims + k:]`.

    Raises:
        IndexError: An index is out of range, and `invalid` is "raise".
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.gather_nd([[1, 2], [3, 4]], [[1, 0], [0, -1]])
        array([3, 2])
    """
    return route(data).gather_nd(data, indices, batch_dims, invalid)


def gather_elements(
    data: Values[Kind], indices: Array, *, axis: int = 0, invalid: Invalid = "raise"
) -> Kind:
    """Read `data` at each position of `indices`, but with `axis` set to the index there.

    Args:
        data: The array to read.
        indices: Integers with the rank of `data`. A negative one counts from the end.
        axis: The axis whose coordinate the indices give.
        invalid: For an index out of range, "raise" IndexError or "drop" it, which reads 0.

    Returns:
        An array shaped like `indices`, of `data`'s type.

    Raises:
        IndexError: An index is out of range, and `invalid` is "raise".
        TypeError: A type or device is wrong.
        ValueError: A shape or an option is wrong.

    Examples:
        >>> kf.gather_elements([[1, 2, 3]], [[2, 0]], axis=1)
        array([[3, 1]])
    """
    return route(data).gather_elements(data, indices, axis, invalid)
