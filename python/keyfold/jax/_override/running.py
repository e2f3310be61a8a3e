"""JAX's running reductions, as `cumulative`."""

from typing import Any

from .operands import handled, operand


def lower(reduce: str, ctx: Any, x: Any, *, axis: int, reverse: bool) -> Any:
    options = {"axis": int(axis), "reverse": bool(reverse), "exclusive": False, "narrows": False}
    operands = {"x": operand(x, *ctx.avals_in)}
    return handled(ctx, "cumulative", operands, {"reduce": reduce, **options})
