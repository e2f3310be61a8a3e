"""A traced call's arguments, in the types that the handlers take."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from .. import _arrays, _core
from .._adapters import Array
from .._spec import Spec
from ._narrowing import narrowed


def is_traced(value: object) -> bool:
    """Tell whether it is one of JAX's tracers, or a list that holds one."""
    if isinstance(value, list | tuple):
        return any(map(is_traced, value))
    return isinstance(value, jax.core.Tracer)


def as_array(value: Any, where: str, name: str, holds_indices: bool = False) -> Array:
    """Return a JAX array, or for other values a NumPy copy in a type that JAX holds."""
    if isinstance(value, jax.Array):
        return value
    if is_traced(value):
        return jnp.asarray(value)
    lent = _arrays.borrow(value, None, holds_indices, where, name)
    if not isinstance(lent, np.ndarray):
        lent = _core.Tensor(value).to(device="cpu").numpy()
    return narrowed(lent)


def as_updates(updates: Any, dtype: Any, where: str) -> Array:
    """Python's numbers have no width, so updates given as such take the type of `data`."""
    if type(updates) not in (list, tuple, int, float, complex, bool) or is_traced(updates):
        return as_array(updates, where, "updates")
    shape = np.shape(_arrays.borrow(updates, None, False, where, "updates"))
    # One empty tuple of indices names all of the data, so the extension only converts.
    return _core.scatter_nd(np.empty(shape, dtype), (), updates, "none", "raise", None)


def _number(value: Any) -> complex:
    number = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(number, int) and -(2**63) <= number < 2**64:
        return int(number)
    return number if isinstance(number, complex) else float(number)


_INTEGERS = ("num_segments", "axis", "batch_dims", "low", "high", "minlength")
_OPTIONS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_INTEGERS, operator.index),
    **{"exclusive": bool, "reverse": bool, "skipna": bool, "reduce": str, "invalid": str},
    **{"correction": float, "fill": _number, "dtype": lambda each: Spec(None, each).dtype},
}


def as_option(where: str, name: str, value: Any) -> Any:
    """Take a value that the operator's shape rule has accepted, to which -1 is an unknown size."""
    if name == "num_segments" and value == -1:
        raise ValueError(f"{where}: num_segments is -1; it must be 0 or more")
    return None if value is None else _OPTIONS[name](value)


def refuse_traced(where: str, name: str, value: object) -> None:
    if is_traced(value):
        raise TypeError(
            f"{where}: {name} is traced by JAX; pass a Python value, which under jit is a static"
            " argument"
        )


def refuse_unknown_size(where: str, argument: str) -> NoReturn:
    raise TypeError(
        f"{where}: the size of the result depends on values that JAX is tracing; pass {argument}"
    )
