"""Which calls keyfold takes. The rest stay XLA's, with a warning if bits depend on that."""

import warnings
from typing import Any

import jax.numpy as jnp

from ... import _core
from .. import _library, _placement
from . import gathers, internals, scatters

_REAL_TYPES = {"float16", "bfloat16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_COMPLEX_TYPES = {"complex64", "complex128"}

# Integers are exact in any order. On two cores, XLA's loops were faster for fewer than these.
FEWEST_SCATTERED_INTEGERS = 1 << 17
FEWEST_RUNNING_INTEGERS = 1 << 9


def takes_scatter(platform: str, reduce: str, ctx: Any, **params: Any) -> bool:
    has_order = not scatters.is_one_window(ctx, **params)
    return has_order and _takes_fold(platform, reduce, ctx, FEWEST_SCATTERED_INTEGERS)


def takes_running(platform: str, reduce: str, ctx: Any, **_: Any) -> bool:
    return _takes_fold(platform, reduce, ctx, FEWEST_RUNNING_INTEGERS)


def takes_gather(ctx: Any, **params: Any) -> bool:
    return (
        internals.is_on_one_device(ctx)
        and _obstacle("cpu", "gather", ctx) is None
        and gathers.is_of_many_rows(ctx, **params)
    )


def _takes_fold(platform: str, reduce: str, ctx: Any, fewest_integers: int) -> bool:
    data, values = ctx.avals_in[0], ctx.avals_in[-1]
    if 0 in (*data.shape, *values.shape):
        return False
    obstacle = _obstacle(platform, reduce, ctx)
    if not jnp.issubdtype(data.dtype, jnp.inexact):
        # XLA can also leave them sharded.
        return not obstacle and internals.is_on_one_device(ctx) and values.size >= fewest_integers
    if obstacle and reduce not in ("min", "max"):
        warnings.warn(
            f"keyfold.jax.enable: a {ctx.primitive.name} of {data.str_short()} stays XLA's, and may"
            f" not have keyfold's bits: {obstacle}",
            RuntimeWarning,
            stacklevel=1,
        )
    return not obstacle


def _obstacle(platform: str, reduce: str, ctx: Any) -> str | None:
    """Say why keyfold cannot take a call, if it cannot."""
    dtype = str(ctx.avals_in[0].dtype)
    takes_complex = reduce in ("sum", "subtract", "prod")
    if dtype not in _REAL_TYPES and not (takes_complex and dtype in _COMPLEX_TYPES):
        return f"keyfold has no {reduce} of {dtype}"
    if internals.is_for_export(ctx):
        return "an exported program must open without keyfold"
    if any(map(internals.unreduced_axes, (*ctx.avals_in, *ctx.avals_out))):
        return "its sum over devices is left unreduced"
    if misplaced := _placement.obstacle(ctx):
        return misplaced
    if platform not in _library.PLATFORMS:
        return f"keyfold has no kernels for {platform}"
    if platform == "cuda":
        try:
            _core.require_gpu(0)
        except (RuntimeError, TypeError) as error:
            return str(error)
    return None
