"""The values of a program that is being lowered, each with its type."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.interpreters import mlir

from .._handlers import custom_call
from . import internals

_KEEP_ONE_VALUE = ("stablehlo.broadcast_in_dim", "stablehlo.reshape", "stablehlo.transpose")


class Operand(NamedTuple):
    value: Any
    aval: Any
    """Only a shape and a type, since the handlers see whole arrays or one shard of a shard_map."""


def operand(value: Any, aval: Any) -> Operand:
    return Operand(value, jax.core.ShapedArray(aval.shape, aval.dtype))


def filling(array: Operand) -> Operand | None:
    """Return the scalar that fills the array, if there is one, so that XLA need not spread it."""
    value = array.value
    while value.type.rank:
        maker = getattr(value.owner, "operation", None)  # An argument's owner is a block.
        if maker is None or maker.name not in _KEEP_ONE_VALUE:
            return None
        value = maker.operands[0]
    return Operand(value, array.aval.update(shape=()))


def computed(ctx: Any, function: Callable[[Any], Any], argument: Operand) -> Operand:
    """Emit a function that is written in JAX. It may use 64-bit types, whatever the user's mode."""
    avals = []

    def traced(array: Any) -> Any:
        avals.append(result := function(array))
        return result

    with internals.enable_x64(True):
        rule = mlir.lower_fun(traced, multiple_results=False)
        (value,) = rule(ctx.replace(avals_in=[argument.aval], tokens_out=None), argument.value)
        return operand(value, avals[0])


def handled(
    ctx: Any,
    operator: str,
    operands: dict[str, Operand],
    options: dict[str, Any],
    in_place: bool = False,
) -> list[Any]:
    """Emit the call of one of the handlers' operators, as the result of the primitive."""
    values, avals = zip(*operands.values(), strict=True)
    attributes = {name: position for position, name in enumerate(operands)} | options
    attributes |= {"operator": operator, "where": ctx.primitive.name}
    (value,) = custom_call(ctx.replace(avals_in=avals), values, attributes, in_place)
    return [internals.sharded_as(ctx, value, ctx.avals_out[0])]
