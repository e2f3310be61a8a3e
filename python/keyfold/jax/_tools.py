"""What the shared rules for derivatives and vmap need of JAX. Their float arrays are Exact."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp

from .._adapters import Array
from .._derivatives.toolkit import Operators, Toolkit
from .._fuse import elementwise as loops
from ._exact import Exact, exact, lifted, unwrapped, wrapped
from ._fused import cast, elementwise
from ._handlers import call
from ._narrowing import held


@contextlib.contextmanager
def usual_promotion() -> Iterator[None]:
    """The rules broadcast and promote as NumPy does, whatever the user allows in a model."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield


class _Functions:
    bool, int8, uint8, float32 = map(jnp.dtype, ("bool", "int8", "uint8", "float32"))
    maximum, minimum = staticmethod(exact("maximum")), staticmethod(exact("minimum"))

    @property
    def int64(self) -> Any:
        return held("int64")

    def clip(self, values: Array, low: float, high: float | None) -> Array:
        array = unwrapped(values)
        array = jnp.where(array < low, low, array)
        return wrapped(array if high is None else jnp.where(array > high, high, array))

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """The others round nothing."""
        return lifted(getattr(jnp, name))


def plan_part(ids: Array, count: int, name: str) -> Array:
    if name == "order":
        return call("order", ids, count)
    counts = call("int_bincount", ids, 0, count, held("int64"))
    return counts if name == "counts" else call("cumulative", jnp.pad(counts, (1, 0)))


_OPERATORS = {name: lifted(functools.partial(call, name)) for name in Operators.__annotations__}


class JaxToolkit(Toolkit):
    xp = _Functions()
    ops: Any = SimpleNamespace(**_OPERATORS | {"plan_part": plan_part})

    def astype(self, values: Array, dtype: Any) -> Array:
        return wrapped(cast(unwrapped(values), dtype))

    def less(self, counts: Array, amount: float, dtype: Any) -> Array:
        return Exact(elementwise(loops.less(counts.dtype.name, amount, dtype.name), counts))

    def is_complex(self, dtype: Any) -> bool:
        return bool(jnp.issubdtype(dtype, jnp.complexfloating))

    def complex(self, real: Array, imaginary: Array) -> Array:
        return lifted(jax.lax.complex)(real, imaginary)

    def constant(self, values: Array) -> Array:
        return lifted(jax.lax.stop_gradient)(values)

    def arange(self, length: int, like: Array) -> Array:
        return jnp.arange(length)

    def zeros(self, shape: Sequence[int], dtype: Any, like: Array) -> Array:
        return wrapped(jnp.zeros(shape, dtype))

    def may_assign(self) -> bool:
        return False


TOOLS = JaxToolkit()
