"""The print options: the process's, and those that a `with` block overrides."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .. import _core

Options = tuple[int | None, ...]
"""precision, threshold, edgeitems, sci_mode and linewidth; None keeps a value."""

_overrides: ContextVar[Options] = ContextVar("keyfold.printoptions", default=(None,) * 5)


def set_printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> None:
    """Set how tensors print, for the whole process. An omitted option keeps its value.

    Args:
        precision: Digits after the point, at first 8.
        threshold: An array with more elements is summarised; at first 1000.
        edgeitems: How many entries a summary keeps at each end of an axis, at first 3.
        sci_mode: Whether floats are written with an exponent, at first False.
        linewidth: The column at which rows wrap, at first 80.

    Raises:
        TypeError: An option has the wrong type.
        ValueError: An option is out of range.

    Examples:
        >>> kf.set_printoptions(precision=2)
        >>> kf.to_string([1 / 3]).split()[-1]
        '[0.33])'
        >>> kf.set_printoptions(precision=8)
    """
    _core.set_printoptions((precision, threshold, edgeitems, sci_mode, linewidth))


@contextmanager
def printoptions(
    precision: int | None = None,
    threshold: int | None = None,
    edgeitems: int | None = None,
    sci_mode: bool | None = None,
    linewidth: int | None = None,
) -> Iterator[None]:
    """Override the options of `set_printoptions` in a `with` block, for this thread or task only.

    Args:
        precision: Digits after the point, at first 8.
        threshold: An array with more elements is summarised; at first 1000.
        edgeitems: How many entries a summary keeps at each end of an axis, at first 3.
        sci_mode: Whether floats are written with an exponent, at first False.
        linewidth: The column at which rows wrap, at first 80.

    Raises:
        TypeError: An option has the wrong type.
        ValueError: An option is out of range.

    Examples:
        >>> with kf.printoptions(precision=2):
        ...     kf.to_string([1 / 3]).split()[-1]
        '[0.33])'
    """
    given = (precision, threshold, edgeitems, sci_mode, linewidth)
    checked = _core.print_style(given)
    pairs = zip(given, checked, _overrides.get(), strict=True)
    token = _overrides.set(tuple(outer if asked is None else new for asked, new, outer in pairs))
    try:
        yield
    finally:
        _overrides.reset(token)


def current_options() -> Options:
    """Return the value in force for each option."""
    return tuple(_core.print_style(_overrides.get()))
