"""Puts keyfold's lowerings in the place of JAX's."""

import contextlib
import functools
from typing import Any

from jax import lax

from .. import _library
from . import choice, gathers, internals, running, scatters, unreduced

_SCATTERS = {
    lax.scatter_add_p: "sum",
    lax.scatter_sub_p: "subtract",
    lax.scatter_mul_p: "prod",
    lax.scatter_min_p: "min",
    lax.scatter_max_p: "max",
}
_RUNNING = {
    lax.cumsum_p: "sum",
    lax.cumprod_p: "prod",
    lax.cummin_p: "min",
    lax.cummax_p: "max",
    lax.cumlogsumexp_p: "logsumexp",
}


def register() -> contextlib.ExitStack:
    """Install the lowerings. Closing the result removes them."""
    _library.register()
    with contextlib.ExitStack() as stack:

        def replace(primitive: Any, platform: str, takes: Any, ours: internals.Rule) -> None:
            stock = internals.stock_rule(primitive, platform)

            def rule(ctx: Any, *values: Any, **params: Any) -> Any:
                return (ours if takes(ctx, **params) else stock)(ctx, *values, **params)

            stack.enter_context(internals.replaced(primitive, platform, rule))

        for platform in {*_library.PLATFORMS, *internals.backends()}:
            for reductions, takes, lower in (
                (_SCATTERS, choice.takes_scatter, scatters.lower),
                (_RUNNING, choice.takes_running, running.lower),
            ):
                for primitive, reduce in reductions.items():
                    asked = functools.partial(takes, platform, reduce)
                    replace(primitive, platform, asked, functools.partial(lower, reduce))
            if internals.reshard_p:
                replace(internals.reshard_p, platform, unreduced.is_relabelled, unreduced.lower)
        replace(lax.gather_p, "cpu", choice.takes_gather, gathers.lower)
        for primitive in _SCATTERS:
            stack.enter_context(internals.lowered_in_place(primitive))
        return stack.pop_all()
