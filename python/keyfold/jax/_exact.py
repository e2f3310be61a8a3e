"""Float arrays whose arithmetic is keyfold's, for the derivative rules.

XLA fuses multiplications with additions, divides by way of reciprocals, and flushes subnormals on
the CPU. So it only moves and selects these values, and fused loops do the rest.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from .._adapters import Array
from .._fuse.elementwise import binary
from ._fused import cast, elementwise
from ._linear import is_inexact


def wrapped(value: Any) -> Any:
    """Return a float array as an Exact one, and anything else as it is."""
    return Exact(value) if isinstance(value, jax.Array) and is_inexact(value) else value


def unwrapped(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(unwrapped, value)]
    return value.array if isinstance(value, Exact) else value


def lifted(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function of JAX's arrays take and give Exact ones."""
    return lambda *arguments: wrapped(function(*map(unwrapped, arguments)))


def _apply(op: str, a: Array, b: Array) -> Array:
    dtype = jnp.result_type(a, b)
    a, b = (cast(x, dtype) if isinstance(x, jax.Array) else jnp.asarray(x, dtype) for x in (a, b))
    return elementwise(binary(op, dtype.name), a, b)


def exact(op: str) -> Callable[..., Any]:
    return lifted(functools.partial(_apply, op))


class Exact:
    def __init__(self, array: Array) -> None:
        self.array = array
        self.shape, self.ndim, self.dtype = array.shape, array.ndim, array.dtype

    def reshape(self, shape: Sequence[int]) -> "Exact":
        return Exact(self.array.reshape(shape))

    def __getitem__(self, key: Any) -> "Exact":
        return Exact(self.array[key])

    def __iter__(self) -> Iterator["Exact"]:
        return map(Exact, self.array)

    __add__ = exact("add")
    __sub__ = exact("subtract")
    __mul__ = __rmul__ = exact("multiply")
    __truediv__ = exact("divide")
    __eq__ = exact("equal")
    __ne__ = exact("not_equal")
    __le__ = exact("less_equal")
    __neg__ = lifted(jnp.negative)
